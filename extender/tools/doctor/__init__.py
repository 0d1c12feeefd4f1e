"""Checks of the live wiring, each with a way to mend what it finds."""
