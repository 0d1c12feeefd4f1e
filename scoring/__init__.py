"""Kernels and scorers: arrays and integers in, arrays out. Internal: none of this is a public API."""
