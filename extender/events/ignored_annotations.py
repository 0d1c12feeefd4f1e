"""Pods that ask for protection where that does not count. Their owners would take them to be safe."""

from extender.cache.cluster import Cluster
from extender.pending.events import Events
from extender.policy.namespace_policy import PROTECT
from extender.policy.reload import PolicyFile
from extender.sources.clock import Clock

REASON = "ProtectionIgnored"
MESSAGE = (
    f"The annotation {PROTECT} is ignored, since this namespace is not among the trustedNamespaces of "
    "kube-reprieve's policy. This pod can be preempted"
)
LOOK_EVERY = 2  # seconds
PER_LOOK = 20  # so that one tenant's pods cannot fill the queue of Events


class IgnoredAnnotations:
    """Gives each such pod one Event, once it is bound."""

    def __init__(self, cluster: Cluster, policy: PolicyFile, clock: Clock, events: Events) -> None:
        self._cluster = cluster
        self._policy = policy
        self._clock = clock
        self._events = events
        self._told: set[str] = set()  # UIDs
        self._next_look = 0.0  # monotonic

    async def tell_some(self) -> None:
        """The periodic task."""
        if self._clock.monotonic() < self._next_look or self._events.is_busy:
            return
        self._next_look = self._clock.monotonic() + LOOK_EVERY
        records = self._cluster.pods.records
        pods = [records[row] for row in self._policy.protections.asking_in_vain().tolist()]
        self._told &= {pod.uid for pod in pods}
        for pod in [pod for pod in pods if pod.uid not in self._told][:PER_LOOK]:
            self._told.add(pod.uid)
            self._events.once(pod, REASON, MESSAGE)
