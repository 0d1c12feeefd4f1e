"""What a running server needs besides HTTP: the clock, policy reload, metrics and writes to pods."""
