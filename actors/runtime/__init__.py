"""How actors run: one dispatcher, supervision, each target's workers, and the log stream."""
