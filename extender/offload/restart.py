"""Pods that an earlier process may have passed: all those that are pending when this one is first ready."""

from collections.abc import Callable

from extender.cache.cluster import Cluster
from extender.offload.assumed import AssumedPod, AssumedPods
from extender.offload.claims import ClaimReader

# Seconds without one of them being bound, after which the scheduler's queue of bindings must be empty.
# It is the default timeout of an admission webhook.
QUIET = 10


class RestartRecovery:
    def __init__(
        self, cluster: Cluster, flights: AssumedPods, locator: ClaimReader, clock: Callable[[], float]
    ) -> None:
        self._cluster, self._flights, self._locator, self._clock = cluster, flights, locator, clock
        self._open: list[AssumedPod] | None = None
        self._last_bound = 0.0

    def begin(self) -> None:
        if self._open is None:
            self._last_bound, anywhere = self._clock(), self._cluster.nodes.all_rows()
            pending = (pod for pod in self._cluster.pending.records.values() if not pod.gated)
            self._open = [self._flights.start(pod, anywhere, self._last_bound) for pod in pending]
            for flight in self._open:
                flight.inherited = flight.knows_failures = True

    async def settle(self, in_use: bool) -> None:
        """in_use: whether offload's filter is being called. If not, no claim is worth a read."""
        self.begin()
        if not self._open:
            return
        if any(flight.pod.uid in self._cluster.pods.rows for flight in self._open):
            self._last_bound = self._clock()
        self._open = list(filter(self._is_open, self._open))
        if abs(self._clock() - self._last_bound) < QUIET:
            return
        # One with claims can wait for minutes, so it keeps its flight if a claim names its node.
        flights, self._open = self._open, []
        for flight in flights:
            if flight.pod.has_claims and not (in_use and await self._locator.locate(flight)):
                self._open.append(flight)
            elif (len(flight.nodes) > 1 or not flight.pod.has_claims) and self._is_open(flight):
                self._flights.end(flight.pod.uid)
        if in_use:  # what could not be read is tried again after another quiet time
            self._last_bound = self._clock()

    def _is_open(self, flight: AssumedPod) -> bool:
        return self._flights.by_uid.get(flight.pod.uid) is flight and not flight.is_over(self._cluster)
