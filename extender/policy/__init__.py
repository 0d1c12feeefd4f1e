"""The policy file, and who is protected under it."""
