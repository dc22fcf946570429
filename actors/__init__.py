"""The actor tree, its runtime, and the commands that wire adapters into it."""

PROGRAM = "svcmirror"
VERSION = "0.1.0"
