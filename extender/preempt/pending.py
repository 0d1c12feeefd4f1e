"""Our recent preempt replies. The scheduler acts on a reply at once, but the watch shows that later."""

import time
from collections.abc import Callable
from typing import NamedTuple

from extender.cache.cluster import Cluster
from extender.kube.pod import Pod
from extender.preempt.decision import Decision
from extender.preempt.disruptions import STATUS_TIMEOUT, PendingDisruption, uncounted
from extender.preempt.siblings import SiblingWaits
from scoring.arrays import Ints

# Seconds that a reply counts for. It is the scheduler's own timeout for a call: by then the watch shows the
# nomination and the evictions, or the scheduler never got the reply.
HOLD = 5.0


class PendingPreemption(NamedTuple):
    """A reply that named victims, and whose effects the cache may not show yet."""

    preemptor: Pod  # with its node as `nominated_node`
    victims: tuple[Pod, ...]
    made: float  # monotonic
    overriding: bool  # some victim is protected
    uncounted: frozenset[str]  # as in the decision


class PendingPreemptions:
    """Remembers recent replies, so that the next decision does not count on the same room or PDB."""

    def __init__(self, cluster: Cluster, monotonic: Callable[[], float] = time.monotonic) -> None:
        self._cluster, self._monotonic = cluster, monotonic
        self.sibling_waits = SiblingWaits(cluster, monotonic)
        self._replies: dict[str, PendingPreemption] = {}  # by the preemptor's UID
        self._woken: dict[str, tuple[Pod, float]] = {}  # by UID, with the time
        self._disruptions: dict[str, PendingDisruption] = {}  # by the victim's UID, so none counts twice

    def __len__(self) -> int:
        return len(self._replies) + len(self._disruptions)

    def record(self, preemptor: Pod, decision: Decision) -> None:
        now, nominated = self._monotonic(), preemptor._replace(nominated_node=decision.node)
        reply = PendingPreemption(
            nominated, decision.victims, now, bool(decision.overridden), decision.uncounted
        )
        self._replies = self.current() | {preemptor.uid: reply}
        charged = {uid: PendingDisruption(preemptor.uid, now, pdbs) for uid, pdbs in decision.budgets.items()}
        self._disruptions = self._unfinished() | charged
        self.sibling_waits.end(preemptor.uid)

    def keep_nominated(self, *pods: Pod) -> None:
        """Count nominations that we are about to put back, which the watch shows later."""
        self._woken = {uid: each for uid, each in self._woken.items() if self._counts(uid, each[1])}
        self._woken |= {pod.uid: (pod, self._monotonic()) for pod in pods}

    def age(self, reply: PendingPreemption) -> float:
        return self._monotonic() - reply.made

    def current(self) -> dict[str, PendingPreemption]:
        """Return the replies that still count, by the preemptor's UID."""
        return {uid: each for uid, each in self._replies.items() if self._counts(uid, each.made)}

    def nominated(self) -> list[Pod]:
        """Return the cluster's nominated pods, with those whose nomination the watch has yet to show."""
        unseen = {uid: each.preemptor for uid, each in self.current().items()}
        woken = {uid: pod for uid, (pod, when) in self._woken.items() if self._counts(uid, when)}
        pods = self._cluster.pending.nominated | woken | unseen
        return [pod for uid, pod in pods.items() if uid not in self._cluster.assumed]

    def named(self) -> set[str]:
        """Return the UIDs of the victims of the replies that still count."""
        return {victim.uid for each in self.current().values() for victim in each.victims}

    def uncounted(self) -> Ints:
        """Return, by PDB number, how many evictions its status does not show yet."""
        return uncounted(self._cluster, self._unfinished(), self.named())

    def paid_by(self, preemptor: str) -> list[str]:
        """Return the UIDs of the victims that this preemptor can name again without spending a PDB."""
        own = {uid: each for uid, each in self._unfinished().items() if each.preemptor == preemptor}
        if not own:
            return []
        spent, budgets = self.uncounted(), self._cluster.budgets

        def is_covered(key: str) -> bool:
            budget = budgets.records.get(key)
            return not budget or bool(not budget.outdated and spent[budgets.numbers[key]] <= budget.allowed)

        return [uid for uid, each in own.items() if all(is_covered(budget.key) for budget in each.budgets)]

    def _unfinished(self) -> dict[str, PendingDisruption]:
        since = self._monotonic() - STATUS_TIMEOUT
        self._disruptions = {uid: each for uid, each in self._disruptions.items() if each.made > since}
        return self._disruptions

    def _counts(self, preemptor: str, made: float) -> bool:
        return self._monotonic() - made < HOLD and not self._cluster.is_settled(preemptor)
