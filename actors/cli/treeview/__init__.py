"""Rebuilds the supervision tree from a log, and shows it."""
