"""Where the cache gets its records: the API server, or a snapshot file."""
