"""The commands, and the flags of the tools that svcmirror replaces."""
