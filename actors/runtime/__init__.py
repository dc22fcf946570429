"""The actor kernel: one dispatcher, pooled mailboxes, supervision, and snapshots of the tree."""
