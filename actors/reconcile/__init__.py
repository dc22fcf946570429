"""What should change: the work queue, the planner and the resync. No I/O."""
