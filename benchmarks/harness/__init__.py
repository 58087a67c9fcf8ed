"""What the benchmarks against stock Feast share. A `run.py` puts this on its path, and on its processes'."""
