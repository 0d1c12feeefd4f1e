"""Where the mirror gets its records: the API server, or a snapshot file."""
