"""Reaching the sidecars, and their files, with only a kubeconfig."""
