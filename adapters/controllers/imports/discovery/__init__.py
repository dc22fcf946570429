"""Step 1: reads each registry, and converts its listing into `DiscoveredService`s."""
