"""A folder for each service registry."""
