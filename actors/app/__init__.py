"""The parts of the daemon: its tree, its owner, and which flows this replica drives."""
