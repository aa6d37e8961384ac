"""Measures a real hub from outside, on loopback. Run `python -m benchmarks --help`."""
