"""The only wiring: each module turns its options into a source and a target."""
