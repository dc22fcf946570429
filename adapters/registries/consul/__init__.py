"""Consul: its catalog, and the services of one agent."""
