"""Assumed pods: those that offload's filter has passed, and whose binding the watch has yet to show.

The scheduler starts on the next pod at once, and tells no extender which node it chose. So an assumed pod
may be on any node that the filter passed for it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from extender.cache.cluster import Cluster
from extender.kube.affinity import NO_AFFINITY, Affinity
from extender.kube.pod import SCHEDULER_ERROR, Failure, Pod
from extender.kube.schema import Labels
from extender.verbs.preempt.assumed import BIND_TIMEOUT
from scoring.arrays import Ints

# Seconds after our answer by which the watch has shown the pod's earlier failures. It is the scheduler's
# shortest backoff, and a healthy watch trails by milliseconds.
WATCH_LAG = 1


@dataclass(eq=False, slots=True)
class AssumedPod:
    """A pod that the scheduler may be binding to any of these nodes."""

    pod: Pod
    nodes: Ints  # rows
    since: float  # monotonic
    failures: set[Failure | None] = field(default_factory=set)  # of earlier attempts
    knows_failures: bool = False  # all earlier ones have shown, so any other is this attempt's
    recovered: bool = False  # it was pending when we started, and an earlier process may have passed it
    blocked: bool = False  # it has kept some pod off every node
    claims_read: float = 0  # its age when its claims were last read

    def is_over(self, cluster: Cluster) -> bool:
        """True if the pod is bound or deleted, or if this attempt to place it has failed."""
        current = cluster.pending.records.get(self.pod.uid)
        if current is None:
            return cluster.is_settled(self.pod.uid)
        if current.failure is None or current.failure in self.failures:
            return False
        # After an error the scheduler backs off for a second, so an earlier one would have shown by now.
        return self.knows_failures or current.failure.reason == SCHEDULER_ERROR


_Class = tuple[str, Labels, Affinity]


class AssumedPods:
    """The assumed pods, grouped by namespace, labels and terms, so that replicas are matched once for all."""

    def __init__(self, cluster: Cluster) -> None:
        self.by_uid: dict[str, AssumedPod] = {}  # oldest first
        self._cluster = cluster
        self._classes: tuple[dict[_Class, dict[str, AssumedPod]], ...] = ({}, {})  # without terms, and with

    def assume(self, pod: Pod, nodes: Ints, now: float) -> AssumedPod:
        self.forget(pod.uid)
        while self.by_uid and (oldest := next(iter(self.by_uid.values()))).is_over(self._cluster):
            self.forget(oldest.pod.uid)
        cached = self._cluster.pending.records.get(pod.uid, pod)
        assumed = self.by_uid[pod.uid] = AssumedPod(pod, nodes, now, {pod.failure, cached.failure})
        self._classes[pod.affinity != NO_AFFINITY].setdefault(_class(pod), {})[pod.uid] = assumed
        return assumed

    def forget(self, uid: str) -> AssumedPod | None:
        if assumed := self.by_uid.pop(uid, None):
            classes, key = self._classes[assumed.pod.affinity != NO_AFFINITY], _class(assumed.pod)
            del classes[key][uid]
            if not classes[key]:
                del classes[key]
        return assumed

    def related_to(self, pod: Pod) -> Iterator[list[AssumedPod]]:
        """Yield each group that could affect this pod. Two pods with no affinity terms cannot."""
        for classes in self._classes[pod.affinity == NO_AFFINITY :]:
            yield from (list(members.values()) for members in classes.values())

    def expire(self, now: float) -> None:
        for assumed in list(self.by_uid.values()):
            age, current = now - assumed.since, self._cluster.pending.records.get(assumed.pod.uid)
            if assumed.is_over(self._cluster) or age > BIND_TIMEOUT:
                self.forget(assumed.pod.uid)
            elif current and age > WATCH_LAG:
                assumed.failures.add(current.failure)
                assumed.knows_failures = True


def _class(pod: Pod) -> _Class:
    return pod.namespace, pod.labels, pod.affinity
