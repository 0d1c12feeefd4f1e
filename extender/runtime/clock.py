"""Time: the clock, deadlines, and waiting for the cache."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from typing import NamedTuple

from extender.cache.cluster import Cluster


class Clock:
    """The server's source of time. Tests replace it with one that they move."""

    def monotonic(self) -> float:
        """For durations and deadlines, which a step of the wall clock must not change."""
        return time.monotonic()

    def wall(self) -> float:
        """Seconds since the epoch. Only for comparing with, and writing, the API's timestamps."""
        return time.time()

    def timeout_at(self, when: float) -> AbstractAsyncContextManager[object]:
        return asyncio.timeout(when - self.monotonic())


class Deadline(NamedTuple):
    """When a request must be answered. Each wait within the request takes an earlier one from it."""

    clock: Clock
    at: float = math.inf  # monotonic

    def within(self, seconds: float) -> "Deadline":
        return self.no_later_than(self.clock.monotonic() + seconds)

    def no_later_than(self, when: float) -> "Deadline":
        return Deadline(self.clock, min(self.at, when))

    def has_passed(self) -> bool:
        return self.clock.monotonic() >= self.at

    def enforced(self) -> AbstractAsyncContextManager[object]:
        """Cancel the block at the deadline, and raise TimeoutError."""
        return self.clock.timeout_at(self.at)


async def wait_for_cache(cluster: Cluster, condition: Callable[[], bool], deadline: Deadline) -> bool:
    """Wait until a change to the cache makes the condition true. Return false if the deadline comes first."""
    changed = asyncio.Event()
    cluster.listeners.append(changed.set)
    try:
        with suppress(TimeoutError):
            async with deadline.enforced():
                while not condition():
                    changed.clear()
                    await changed.wait()
    finally:
        cluster.listeners.remove(changed.set)
    return condition()
