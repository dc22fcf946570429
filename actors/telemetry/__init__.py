"""What an operator sees: the log, snapshots, metrics and probes."""
