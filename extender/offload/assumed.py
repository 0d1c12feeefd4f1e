"""Placements in flight: pods that offload's filter has passed, and whose binding the watch has yet to show.

The scheduler starts on the next pod at once, and tells no extender which node it chose. So such a pod may
be on any node of its answer.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from extender.cache.cluster import Cluster
from extender.kube.affinity import NO_AFFINITY, Affinity
from extender.kube.pod import SCHEDULER_ERROR, Failure, Pod
from extender.kube.schema import Labels
from extender.verbs.preempt.pending import is_settled
from scoring.arrays import Ints

# Seconds.
BIND_TIMEOUT = 600  # the scheduler's own, for a pod that waits on its volumes
WATCH_LAG = 1  # by then the watch has shown the failures from before an answer


@dataclass(eq=False, slots=True)
class AssumedPod:
    pod: Pod
    nodes: Ints  # rows
    started: float
    failures: set[Failure | None] = field(default_factory=set)  # of earlier attempts
    knows_failures: bool = False  # so any other one is this attempt's
    inherited: bool = False  # it was pending when we started, and an earlier process may have passed it
    blocked: bool = False  # it has kept some pod off every node
    located: float = 0  # its age when its claims were last read

    def is_over(self, cluster: Cluster) -> bool:
        current = cluster.pending.records.get(self.pod.uid)
        if current is None:
            return is_settled(cluster, self.pod.uid)
        if current.failure is None or current.failure in self.failures:
            return False
        # After an error the scheduler backs off for a second, so an earlier one would have shown by now.
        return self.knows_failures or current.failure.reason == SCHEDULER_ERROR


_Class = tuple[str, Labels, Affinity]


class AssumedPods:
    def __init__(self, cluster: Cluster) -> None:
        self.by_uid: dict[str, AssumedPod] = {}  # oldest first
        self._cluster = cluster
        # Replicas are matched once for all. The first holds pods with no terms.
        self._classes: tuple[dict[_Class, dict[str, AssumedPod]], ...] = ({}, {})

    def start(self, pod: Pod, nodes: Ints, now: float) -> AssumedPod:
        self.end(pod.uid)
        while self.by_uid and (oldest := next(iter(self.by_uid.values()))).is_over(self._cluster):
            self.end(oldest.pod.uid)
        cached = self._cluster.pending.records.get(pod.uid, pod)
        flight = self.by_uid[pod.uid] = AssumedPod(pod, nodes, now, {pod.failure, cached.failure})
        self._classes[pod.affinity != NO_AFFINITY].setdefault(_class(pod), {})[pod.uid] = flight
        return flight

    def end(self, uid: str) -> AssumedPod | None:
        flight = self.by_uid.pop(uid, None)
        if flight:
            classes, key = self._classes[flight.pod.affinity != NO_AFFINITY], _class(flight.pod)
            members = classes[key]
            del members[uid]
            if not members:
                del classes[key]
        return flight

    def near(self, pod: Pod) -> Iterator[tuple[Pod, list[AssumedPod]]]:
        """By class, with one pod of it: the flights that could have anything to do with this pod."""
        for classes in self._classes[pod.affinity == NO_AFFINITY :]:
            for members in classes.values():
                flights = list(members.values())
                yield flights[0].pod, flights

    def tidy(self, now: float) -> None:
        for flight in list(self.by_uid.values()):
            age, current = abs(now - flight.started), self._cluster.pending.records.get(flight.pod.uid)
            if flight.is_over(self._cluster) or age > BIND_TIMEOUT:
                self.end(flight.pod.uid)
            elif current and age > WATCH_LAG:
                flight.failures.add(current.failure)
                flight.knows_failures = True


def _class(pod: Pod) -> _Class:
    return pod.namespace, pod.labels, pod.affinity
