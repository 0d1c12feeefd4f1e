"""Backing off for a preemptor that is given victims again and again, and is never bound."""

from typing import NamedTuple

from extender.cache.cluster import Cluster
from extender.kube.pod import Pod
from extender.sources.backoff import Backoff

FREE_ROUNDS = 3  # losing its room once or twice, to a higher priority or a stuck victim, is ordinary
# It starts above the scheduler's longest backoff, which does not stop other pods from taking the room. It
# ends at the scheduler's own period for trying a pod again.
BACKOFF = Backoff(15, 300)


class EvictionRounds(NamedTuple):
    """The replies that have evicted pods for one preemptor."""

    earlier: int = 0
    victims: tuple[str, ...] = ()  # the UIDs in the last reply that were not terminating already
    last: float = 0  # monotonic

    def after_reply(self, cluster: Cluster, victims: tuple[Pod, ...], now: float) -> "EvictionRounds":
        running = tuple(victim.uid for victim in victims if victim.due is None)
        return EvictionRounds(self.total(cluster), running, now) if running else self

    def total(self, cluster: Cluster) -> int:
        """A reply that the scheduler did not act on is no round."""
        return self.earlier + any(map(cluster.is_going, self.victims))

    def seconds_left(self, cluster: Cluster, now: float) -> float:
        """Return for how long the pod gets no more victims."""
        beyond = self.total(cluster) - FREE_ROUNDS
        return max(0, self.last + BACKOFF.after(beyond) - now) if beyond >= 0 else 0
