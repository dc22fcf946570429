"""Step 4: turns one host's endpoints into ServiceEntries, or a Service and EndpointSlices."""
