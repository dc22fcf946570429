"""Brings the services of registries into the cluster, as ServiceEntries or as Services."""
