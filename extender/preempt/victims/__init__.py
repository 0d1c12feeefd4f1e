"""Choosing victims: the candidate nodes, the harm of each pod, and the search."""
