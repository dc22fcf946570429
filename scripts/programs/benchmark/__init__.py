"""The program behind `scripts/benchmark`."""
