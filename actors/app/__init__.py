"""The daemon: its settings, the wiring of its flows, and the process around the tree."""
