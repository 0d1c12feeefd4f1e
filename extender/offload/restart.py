"""Restart recovery. An earlier process may have passed any pod that is pending when this one is ready."""

from extender.cache.cluster import Cluster
from extender.offload.assumed import AssumedPod, AssumedPods
from extender.sources.clock import Clock

# Seconds without one of those pods being bound, after which the scheduler's queue of bindings must be empty.
# It is the default timeout of an admission webhook.
QUIET = 10


class RestartRecovery:
    """Assumes each of those pods, on an unknown node, until their bindings have stopped arriving."""

    def __init__(self, cluster: Cluster, clock: Clock, assumed: AssumedPods) -> None:
        self._cluster = cluster
        self._now = clock.monotonic
        self._assumed = assumed
        self._open: list[AssumedPod] | None = None  # None until it has begun
        self._last_bound = 0.0

    def begin(self) -> None:
        if self._open is None:
            pending = [pod for pod in self._cluster.pending.records.values() if not pod.gated]
            self._last_bound, self._open = self._now(), list(map(self._assumed.assume, pending))
            for assumed in self._open:
                assumed.recovered = True

    def settle(self) -> None:
        """Forget the pods once it is quiet. One whose claim names its node stays assumed."""
        self.begin()
        if not self._open:
            return
        uids = (each.pod.uid for each in self._open)
        if any(uid in self._cluster.pods.rows and not self._cluster.is_assumed(uid) for uid in uids):
            self._last_bound = self._now()
        self._open = list(filter(self._assumed.is_unknown, self._open))
        if self._now() - self._last_bound >= QUIET:
            hides_claims = "PersistentVolumeClaim" in self._cluster.unavailable
            for each in self._open:
                if not (hides_claims and each.pod.claims):  # it may be waiting for a volume, for minutes
                    self._assumed.forget(each.pod.uid)
            self._open = []
