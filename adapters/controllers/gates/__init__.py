"""Pod readiness gates: a Pod becomes Ready only once the registries hold its records."""
