"""Everything that speaks to an outside system, and the model that they share."""
