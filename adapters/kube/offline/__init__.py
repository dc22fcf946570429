"""Reads manifests in place of a cluster, for `plan -f`."""
