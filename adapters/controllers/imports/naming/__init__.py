"""Step 3: gives each service its object name, its host and its addresses."""
