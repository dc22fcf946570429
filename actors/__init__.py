"""The actor tree, its runtime, and the commands that wire adapters into it."""

VERSION = "0.1.0"
