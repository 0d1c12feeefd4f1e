"""Waiting for siblings: the other unbound pods that a preemptor's spread or affinity ties it to."""

from typing import NamedTuple

from extender.cache.affinity import term_matches
from extender.cache.cluster import Cluster
from extender.kube.pod import Pod
from extender.model.nominated import anywhere_ahead_of
from extender.preempt.room import spreads_over

# Seconds.
STALLED_AFTER = 15  # the scheduler's longest backoff is 10, so by now each sibling has been tried
MAX_WAIT = 300  # for siblings with slow victims. It is the scheduler's own period for trying a pod again


class SiblingWait(NamedTuple):
    """The time for which a preemptor has gone without victims for the sake of its siblings. Monotonic."""

    since: float
    progress: float  # when a sibling was last seen to be nominated, to be bound, or to await its victims
    siblings: frozenset[tuple[str, str]]  # their UIDs and nodes

    def is_over(self, now: float) -> bool:
        return now - self.progress >= STALLED_AFTER or now - self.since >= MAX_WAIT


def continued(wait: SiblingWait | None, cluster: Cluster, pod: Pod, now: float) -> SiblingWait:
    """Return the wait as it stands now. Without one, it begins."""
    ahead, _ = anywhere_ahead_of(cluster, pod, cluster.nominated())
    others = [other for other in ahead if _are_tied(cluster, pod, other)]
    siblings = frozenset((other.uid, other.nominated_node) for other in others)
    if wait is None:
        return SiblingWait(now, now, siblings)
    if siblings != wait.siblings or any(map(cluster.awaits_victims, others)):
        return SiblingWait(wait.since, now, siblings)
    return wait


def _are_tied(cluster: Cluster, pod: Pod, other: Pod) -> bool:
    # A pod with required affinity may depend on the preemptor's victims, whatever the preemptor's labels.
    return bool(other.affinity.required) or _counts(cluster, pod, other) or _counts(cluster, other, pod)


def _counts(cluster: Cluster, owner: Pod, target: Pod) -> bool:
    """True if one of the owner's hard spread constraints or required terms counts the target."""
    terms = owner.affinity.required + owner.affinity.required_anti
    return spreads_over(owner, target) or any(term_matches(cluster, term, target) for term in terms)
