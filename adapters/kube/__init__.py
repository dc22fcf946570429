"""Kubernetes: the client, watches, the Lease, Events and server-side apply."""
