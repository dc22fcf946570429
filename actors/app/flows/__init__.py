"""Turns options into flows, each a source and a target. Start with wiring.py and catalog.py."""
