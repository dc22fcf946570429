"""The model, the interfaces and the few mechanisms that every adapter shares."""
