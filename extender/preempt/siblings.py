"""Waiting for siblings: the other unbound pods that a preemptor's spread or affinity ties it to."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from extender.cache.affinity import term_matches
from extender.cache.cluster import Cluster
from extender.kube.pod import Pod
from extender.model.nominated import anywhere_ahead_of

# Seconds.
STALLED_AFTER = 15  # the scheduler's longest backoff is 10, so by now each sibling has been tried
MAX_WAIT = 300  # for siblings with slow victims. It is the scheduler's own period for trying a pod again


@dataclass(slots=True)
class _Wait:
    since: float
    progress: float  # when a sibling was last seen to be nominated, to be bound, or to await its victims
    siblings: frozenset[tuple[str, str]]  # their UIDs and nodes


class SiblingWaits:
    """Bounds the time for which a preemptor goes without victims for the sake of its siblings."""

    def __init__(self, cluster: Cluster, monotonic: Callable[[], float]) -> None:
        self._cluster, self._monotonic = cluster, monotonic
        self._waits: dict[str, _Wait] = {}  # by UID

    def may_go_on(self, pod: Pod, nominated: Collection[Pod]) -> bool:
        """Note that the pod would wait. Return false if it has waited long enough."""
        cluster, now = self._cluster, self._monotonic()
        others = [
            other for other in anywhere_ahead_of(cluster, pod, nominated)[0] if _tied(cluster, pod, other)
        ]
        siblings = frozenset((other.uid, other.nominated_node) for other in others)
        if pod.uid not in self._waits:
            self._waits = {uid: each for uid, each in self._waits.items() if uid in cluster.pending.records}
        wait = self._waits.setdefault(pod.uid, _Wait(now, now, siblings))
        if siblings != wait.siblings or any(map(cluster.awaits_victims, others)):
            wait.siblings, wait.progress = siblings, now
        return now - wait.progress < STALLED_AFTER and now - wait.since < MAX_WAIT

    def end(self, uid: str) -> None:
        self._waits.pop(uid, None)


def spreads_over(pod: Pod, other: Pod) -> bool:
    """True if one of the pod's hard spread constraints counts the other."""
    spread = pod.constraints.spread if pod.constraints else ()
    return any(each.counts(other.namespace, other.labels) for each in spread)


def _tied(cluster: Cluster, pod: Pod, other: Pod) -> bool:
    # A pod with required affinity may depend on the preemptor's victims, whatever the preemptor's labels.
    return bool(other.affinity.required) or any(
        spreads_over(owner, target)
        or any(
            term_matches(cluster, t, target) for t in owner.affinity.required + owner.affinity.required_anti
        )
        for owner, target in ((pod, other), (other, pod))
    )
