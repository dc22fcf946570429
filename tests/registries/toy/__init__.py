"""A toy registry: a directory with a JSON file for each instance. It has no leases."""
