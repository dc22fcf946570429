"""Step 5: writes one host's objects to the cluster, in an order that loses no endpoint."""
