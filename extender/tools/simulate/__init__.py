"""Replaying a workload through the verbs, and reporting on it."""
