"""Our recent replies. The scheduler acts on a reply at once, but the watch shows that later."""

from collections import OrderedDict
from typing import NamedTuple

from extender.cache.cluster import Cluster
from extender.kube.pod import Pod
from extender.verbs.preempt import disruptions
from extender.verbs.preempt.decision import Decision
from extender.verbs.preempt.disruptions import PendingDisruption

# Seconds. By then the watch shows the nomination and the evictions, or the scheduler never acted.
HOLD = 5.0


class PendingPreemption(NamedTuple):
    preemptor: Pod  # with its node as `nominated_node`
    victims: tuple[Pod, ...]
    made: float
    overriding: bool


def is_settled(cluster: Cluster, uid: str) -> bool:
    """Whether the cache has seen this pod bound or gone."""
    return uid in cluster.pods.rows or uid in cluster.departed


class PendingPreemptions:
    def __init__(self) -> None:
        self._promises: OrderedDict[str, PendingPreemption] = (
            OrderedDict()
        )  # by the preemptor's UID, oldest first
        self._charges: dict[str, PendingDisruption] = {}  # by the victim's UID, so that none is charged twice

    def __len__(self) -> int:
        return len(self._promises) + len(self._charges)

    def record(self, cluster: Cluster, preemptor: Pod, decision: Decision, now: float) -> None:
        self._promises.pop(preemptor.uid, None)
        while self._promises and _expired(next(iter(self._promises.values())).made, now):
            self._promises.popitem(last=False)
        nominated = preemptor._replace(nominated_node=decision.node)
        self._promises[preemptor.uid] = PendingPreemption(
            nominated, decision.victims, now, bool(decision.overridden)
        )
        self._charges = {
            uid: charge
            for uid, charge in self._charges.items()
            if not disruptions.is_over(cluster, uid, charge, now)
        } | {uid: PendingDisruption(preemptor.uid, now, budgets) for uid, budgets in decision.charges.items()}

    def open(self, cluster: Cluster, now: float) -> dict[str, PendingPreemption]:
        """The promises that still hold, by the preemptor's UID."""
        return {uid: each for uid, each in self._promises.items() if _holds(cluster, uid, each.made, now)}

    def nominated(self, cluster: Cluster, now: float) -> list[Pod]:
        """The cluster's nominated pods, with those that the watch has yet to show."""
        promised = {uid: promise.preemptor for uid, promise in self.open(cluster, now).items()}
        return list((cluster.pending.nominated | promised).values())

    def charged(self, cluster: Cluster, now: float) -> dict[str, PendingDisruption]:
        """By the victim's UID. A reply that the scheduler did not act on gives its charges back."""
        return {
            uid: charge
            for uid, charge in self._charges.items()
            if cluster.is_going(uid) or _holds(cluster, charge.preemptor, charge.made, now)
        }


def _holds(cluster: Cluster, preemptor: str, made: float, now: float) -> bool:
    return not _expired(made, now) and not is_settled(cluster, preemptor)


def _expired(made: float, now: float) -> bool:
    return abs(now - made) >= HOLD  # the wall clock can be set back
