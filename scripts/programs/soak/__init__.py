"""The program behind `scripts/soak`."""
