"""What is kept of each decision and eviction: log lines, metrics and /decisions."""
