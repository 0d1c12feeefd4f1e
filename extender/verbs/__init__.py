"""filter, prioritize and preempt. Each is a synchronous function that changes nothing."""
