"""A registry that is added from outside, as docs/development.md describes."""
