"""Waits that double."""

from typing import NamedTuple


class Backoff(NamedTuple):
    """Seconds: the first wait, and the longest."""

    first: float
    longest: float

    def after(self, attempts: int) -> float:
        """Return the wait that follows this many earlier ones."""
        return min(self.first * 2.0 ** min(attempts, 64), self.longest)  # a larger power would overflow
