"""Keeps each name in a registry to one namespace. The decision itself is in rules.py."""
