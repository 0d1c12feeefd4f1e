"""Time: the clock, deadlines, and waiting for the cache."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from typing import NamedTuple

from extender.cache.cluster import Cluster

log = logging.getLogger(__name__)

SKEW_WARNING = 5  # seconds; well above what the Date header's whole seconds and a slow reply can explain


class Clock:
    """The server's source of time. Tests replace it with one that they move."""

    _offset: float | None = None  # the API server's time, less `monotonic`

    def monotonic(self) -> float:
        """For durations and deadlines, which a step of the wall clock must not change."""
        return time.monotonic()

    def local(self) -> float:
        return time.time()

    def wall(self) -> float:
        """The API server's time, or ours until it has told us. Only for the API's timestamps."""
        return self.local() if self._offset is None else self.monotonic() + self._offset

    def skew(self) -> float:
        """Seconds by which this machine's clock is ahead of the API server's."""
        return self.local() - self.wall()

    def observe(self, date: float, round_trip: float) -> None:
        """Take in the Date of a response that has just arrived. It is rounded down to a whole second.

        `wall` keeps to the earliest time that agrees with the responses, so that no protection ends early.
        """
        least, was_skewed = date - self.monotonic(), abs(self.skew()) > SKEW_WARNING
        if self._offset is None or not least <= self._offset <= least + 1 + round_trip:
            self._offset = least
        if abs(self.skew()) > SKEW_WARNING and not was_skewed:
            log.warning("this machine's clock is %+.0f s from the API server's, which is used", self.skew())

    def timeout_at(self, when: float) -> AbstractAsyncContextManager[object]:
        return asyncio.timeout(when - self.monotonic())

    def idle_until(self, when: float) -> AbstractAsyncContextManager[object]:
        """As `timeout_at`, for a block that only waits for the watch. A replay has none, and skips ahead."""
        return self.timeout_at(when)


class HungUpError(Exception):
    """The caller will never see the reply, so nothing may be done or recorded for it."""


class Deadline(NamedTuple):
    """When a request must be answered. Each wait within the request takes an earlier one from it."""

    clock: Clock
    at: float = math.inf  # monotonic
    hung_up: Callable[[], bool] = lambda: False
    on_decide: Callable[[], object] = lambda: (
        None
    )  # for a request that may wait again after it has its answer

    def within(self, seconds: float) -> "Deadline":
        return self.no_later_than(self.clock.monotonic() + seconds)

    def no_later_than(self, when: float) -> "Deadline":
        return self._replace(at=min(self.at, when))

    def has_passed(self) -> bool:
        return self.clock.monotonic() >= self.at

    def check_caller(self) -> None:
        if self.hung_up():
            raise HungUpError("the caller hung up before it was answered")

    def enforced(self) -> AbstractAsyncContextManager[object]:
        """Cancel the block at the deadline, and raise TimeoutError."""
        return self.clock.timeout_at(self.at)


async def wait_for_cache(cluster: Cluster, condition: Callable[[], bool], deadline: Deadline) -> bool:
    """Wait until a change to the cache makes the condition true. Return false if the deadline comes first."""
    changed = asyncio.Event()
    cluster.listeners.append(changed.set)
    try:
        with suppress(TimeoutError):
            async with deadline.clock.idle_until(deadline.at):
                while not condition():
                    changed.clear()
                    await changed.wait()
    finally:
        cluster.listeners.remove(changed.set)
    return condition()
