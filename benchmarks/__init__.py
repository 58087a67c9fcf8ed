"""A folder for each page of docs/benchmarks/. Run from the checkout: `python -m benchmarks.FOLDER.SCRIPT --help`."""
