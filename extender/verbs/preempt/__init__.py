"""The preempt verb: from the scheduler's offer to the least harmful victims."""
