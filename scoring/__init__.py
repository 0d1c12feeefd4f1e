"""Numeric kernels: arrays and integers in, arrays out. Only what scoring.plugins exports is public."""
