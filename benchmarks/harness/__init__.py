"""What the benchmarks share. The peers' environments import it too, so only `sites` may import nextwatch."""
