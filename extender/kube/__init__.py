"""Kubernetes JSON to small typed records."""
