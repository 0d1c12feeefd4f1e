"""Restart recovery. An earlier process may have passed any pod that is pending when this one is ready."""

from extender.offload.assumed import AssumedPod, AssumedPods
from extender.offload.claims import read_claims
from extender.runtime.clock import Deadline
from extender.runtime.handle import Handle
from extender.sources.api import Api

# Seconds without one of those pods being bound, after which the scheduler's queue of bindings must be empty.
# It is the default timeout of an admission webhook.
QUIET = 10


class RestartRecovery:
    """Assumes each of those pods on every node, until their bindings have stopped arriving."""

    def __init__(self, handle: Handle, api: Api, assumed: AssumedPods) -> None:
        self._cluster, self._clock, self._api, self._assumed = handle.cluster, handle.clock, api, assumed
        self._open: list[AssumedPod] | None = None  # None until it has begun
        self._last_bound = 0.0

    def begin(self) -> None:
        if self._open is None:
            self._last_bound, anywhere = self._clock.monotonic(), self._cluster.nodes.all_rows()
            pending = (pod for pod in self._cluster.pending.records.values() if not pod.gated)
            self._open = [self._assumed.assume(pod, anywhere, self._last_bound) for pod in pending]
            for assumed in self._open:
                assumed.recovered = assumed.knows_failures = True

    async def settle(self, in_use: bool) -> None:
        """Forget the pods once it is quiet. PVCs are read only when the offload filter is `in_use`."""
        self.begin()
        if not self._open:
            return
        if any(each.pod.uid in self._cluster.pods.rows for each in self._open):
            self._last_bound = self._clock.monotonic()
        self._open = list(filter(self._is_open, self._open))
        if self._clock.monotonic() - self._last_bound < QUIET:
            return
        # A pod with claims can wait for minutes, so it stays assumed if a claim names its node.
        remaining, self._open, deadline = self._open, [], Deadline(self._clock)
        for each in remaining:
            if each.pod.has_claims and not (
                in_use and await read_claims(self._api, self._cluster, each, deadline)
            ):
                self._open.append(each)
            elif (len(each.nodes) > 1 or not each.pod.has_claims) and self._is_open(each):
                self._assumed.forget(each.pod.uid)
        if in_use:  # what could not be read is tried again after another quiet time
            self._last_bound = self._clock.monotonic()

    def _is_open(self, assumed: AssumedPod) -> bool:
        return self._assumed.by_uid.get(assumed.pod.uid) is assumed and not assumed.is_over(self._cluster)
