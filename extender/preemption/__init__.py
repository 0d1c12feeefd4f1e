"""What surrounds a preempt decision: confirming it, shadow mode, its record, Events and nominations."""
