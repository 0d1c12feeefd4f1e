"""The scheduler's config: reading it, and wiring the extender into it."""
