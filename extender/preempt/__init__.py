"""The preempt verb: the decision, its confirmation with the API server, and its record."""
