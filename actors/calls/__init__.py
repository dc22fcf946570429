"""Getting calls to a target: priorities, the circuit breaker and the workers."""
