"""`reprieve loadtest`. locust imports `locustfile` and all that it needs, so those modules use no kernels."""
