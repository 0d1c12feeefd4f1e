"""Preempting for a gang as a whole. `answer` is the way in, and docs/design.md has the reasons."""
