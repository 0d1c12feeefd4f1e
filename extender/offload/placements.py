"""Choosing a pod's node, and remembering why."""

import zlib
from collections import deque
from typing import NamedTuple

import numpy as np
from typing_extensions import TypedDict

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming
from extender.kube.schema import List, Map, timestamp
from extender.model.total_score import Scores, all_scores, best_of, total_of
from extender.offload.query import FilterQuery
from extender.policy.reload import PolicyFile
from extender.sources.clock import Clock
from scoring.arrays import Ints

FORMAT = "kube-reprieve/placements/v1"
KEPT = 10_000  # placements, each of about a kilobyte
SHOWN = 3  # nodes of each


class Scored(TypedDict):
    """A node, with its weighted score from each plugin and scorer."""

    node: str
    total: float
    scores: Map[float]


class Placement(TypedDict):
    """Why a pod was given its node."""

    time: str
    pod: str
    uid: str
    node: str
    feasible: int  # nodes of the scheduler's sample
    best: List[Scored]  # its node first. Empty if there was no other
    failedBefore: List[str]  # nodes that were passed over, since it was given them and was not bound


class _Kept(NamedTuple):
    """A placement as it is kept: few are ever asked for."""

    time: float
    pod: str
    uid: str
    feasible: int
    nodes: list[str]
    scores: dict[str, list[float]]  # by plugin, then for each of `nodes`
    failed_before: list[str]


class Placements:
    """Scores the feasible nodes as the scheduler would, and keeps the last choices."""

    def __init__(self, cluster: Cluster, policy: PolicyFile, clock: Clock) -> None:
        self.query = FilterQuery()  # of the last call
        self._cluster = cluster
        self._policy = policy
        self._clock = clock
        self._kept: deque[_Kept] = deque(maxlen=KEPT)

    def choose(self, incoming: Incoming, nodes: Ints, failed: list[str]) -> int:
        """Return the position of the best of these node rows, other than those that failed, if any is."""
        pod, names = incoming.pod, self._cluster.nodes.names
        best, scores = [0], {}
        if len(nodes) > 1:
            parts = self._scores(incoming, nodes)
            total = total_of(parts, len(nodes))
            # The longer ago that a node failed, the better.
            for age, row in enumerate(self._cluster.nodes.rows(failed).tolist() if failed else ()):
                total[nodes == row] = -1 - age
            best = [best_of(total, zlib.crc32(pod.uid.encode()))]
            while len(best) < min(SHOWN, len(nodes)):
                total[best[-1]] = -np.inf
                best.append(int(total.argmax()))
            shown = np.array(best)
            scores = {name: part[shown].tolist() for name, part in parts.items()}
        hosts = [names.key(nodes[i]) for i in best]
        self._kept.append(
            _Kept(self._clock.wall(), pod.full_name, pod.uid, len(nodes), hosts, scores, failed)
        )
        return best[0]

    def favourite(self, incoming: Incoming, nodes: Ints) -> int:
        """As `choose`, for a node that the scheduler has yet to be asked to try."""
        total = total_of(self._scores(incoming, nodes), len(nodes))
        return best_of(total, zlib.crc32(incoming.pod.uid.encode()))

    def of_pod(self, name: str) -> list[Placement]:
        """name: NAMESPACE/NAME. Oldest first."""
        return [_in_full(each) for each in self._kept if each.pod == name]

    def _scores(self, incoming: Incoming, nodes: Ints) -> Scores:
        config = self.query.config_of(incoming.pod.scheduler, self._cluster.minor_version)
        scorers = self._policy.loaded.policy.scoring
        return all_scores(self._cluster, incoming, nodes, scorers, config, self.query.weight)


def _in_full(kept: _Kept) -> Placement:
    best = [
        Scored(
            node=node,
            total=round(sum(each[i] for each in kept.scores.values()), 2),
            scores={name: round(each[i], 2) for name, each in kept.scores.items()},
        )
        for i, node in enumerate(kept.nodes if kept.feasible > 1 else ())
    ]
    return Placement(
        time=timestamp(kept.time, "milliseconds"),
        pod=kept.pod,
        uid=kept.uid,
        node=kept.nodes[0],
        feasible=kept.feasible,
        best=best,
        failedBefore=kept.failed_before,
    )
