"""Benchmarks. Run the suites with pytest, and a script from the repository's root with `python -m`."""
