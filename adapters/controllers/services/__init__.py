"""Turns Services and their ready endpoints into the records of any registry."""
