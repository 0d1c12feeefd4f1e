"""What `reprieve explain` works out and shows. Nothing here writes to a cluster."""
