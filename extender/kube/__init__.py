"""Reading Kubernetes JSON into small typed records."""
