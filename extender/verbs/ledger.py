"""Our recent replies. The scheduler acts on a reply at once, but the watch shows that later."""

from collections import OrderedDict
from typing import NamedTuple

from extender.cluster.mirror import Cluster
from extender.kube.pod import Pod

# Seconds. By then the watch shows the nomination and the evictions, or the scheduler never acted.
HOLD = 5.0


class Promise(NamedTuple):
    preemptor: Pod  # with its node as `nominated_node`
    victims: tuple[Pod, ...]
    made: float

    def victims_going(self, cluster: Cluster) -> bool:
        current = (cluster.pod(victim.uid) for victim in self.victims)
        return all(pod is None or pod.due is not None for pod in current)


def is_settled(cluster: Cluster, uid: str) -> bool:
    """Whether the mirror has seen this pod bound or gone."""
    return uid in cluster.pods.rows or uid in cluster.departed


class Ledger:
    def __init__(self) -> None:
        self._promises: OrderedDict[str, Promise] = OrderedDict()  # by the preemptor's UID, oldest first

    def __len__(self) -> int:
        return len(self._promises)

    def record(self, preemptor: Pod, node: str, victims: tuple[Pod, ...], now: float) -> None:
        self._promises.pop(preemptor.uid, None)
        while self._promises and _expired(next(iter(self._promises.values())), now):
            self._promises.popitem(last=False)
        self._promises[preemptor.uid] = Promise(preemptor._replace(nominated_node=node), victims, now)

    def open(self, cluster: Cluster, now: float) -> dict[str, Promise]:
        """The promises that still hold, by the preemptor's UID."""
        return {
            uid: promise
            for uid, promise in self._promises.items()
            if not _expired(promise, now) and not is_settled(cluster, uid)
        }


def _expired(promise: Promise, now: float) -> bool:
    return abs(now - promise.made) >= HOLD  # the wall clock can be set back
