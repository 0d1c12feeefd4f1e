"""Backing off for a preemptor that is given victims again and again, and is never bound."""

from collections.abc import Callable
from typing import NamedTuple

from extender.cache.cluster import Cluster
from extender.kube.pod import Pod

FREE_ROUNDS = 3  # losing its room once or twice, to a higher priority or a stuck victim, is ordinary
# Seconds.
FIRST_BACKOFF = 15  # above the scheduler's longest backoff, which does not stop the refills
LAST_BACKOFF = 300  # the scheduler's own period for trying a pod again


class _Rounds(NamedTuple):
    earlier: int
    victims: tuple[str, ...]  # the UIDs in the last reply that were not going already
    made: float  # monotonic


class Brake:
    """Counts each unbound pod's rounds of evictions."""

    def __init__(self, cluster: Cluster, monotonic: Callable[[], float]) -> None:
        self._cluster, self._monotonic = cluster, monotonic
        self._rounds: dict[str, _Rounds] = {}  # by UID

    def note(self, pod: Pod, victims: tuple[Pod, ...]) -> None:
        if running := tuple(victim.uid for victim in victims if victim.due is None):
            self._rounds[pod.uid] = _Rounds(self.rounds(pod), running, self._monotonic())

    def forget(self, uid: str) -> None:
        self._rounds.pop(uid, None)

    def rounds(self, pod: Pod) -> int:
        """A reply that the scheduler did not act on is no round."""
        last = self._rounds.get(pod.uid)
        return last.earlier + any(map(self._cluster.is_going, last.victims)) if last else 0

    def seconds_left(self, pod: Pod) -> float:
        """Return for how long the pod gets no more victims."""
        if (beyond := self.rounds(pod) - FREE_ROUNDS) < 0:
            return 0
        backoff: float = min(FIRST_BACKOFF * 2**beyond, LAST_BACKOFF)
        return max(0, self._rounds[pod.uid].made + backoff - self._monotonic())
