"""The filter verb: required pod affinity and anti-affinity."""

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from extender.cluster.mirror import Cluster
from extender.kube.pod import Pod
from extender.verbs import affinity, nominated
from scoring.arrays import NONE, Bools, Ints

# The scheduler counts nodes per message in the pod's events, which its owner can read. So the messages are
# few and name nothing. The first three are InterPodAffinity's own.
AFFINITY = "node(s) didn't match pod affinity rules"
ANTI_AFFINITY = "node(s) didn't match pod anti-affinity rules"
EXISTING_ANTI_AFFINITY = "node(s) didn't satisfy existing pods anti-affinity rules"
UNKNOWN_NODE = "node(s) were unknown to kube-reprieve"


class Filtered(NamedTuple):
    feasible: list[str]
    failed: dict[str, str]  # evictions could help
    unresolvable: dict[str, str]


def filter_nodes(cluster: Cluster, pod: Pod, names: Sequence[str]) -> Filtered:
    rows = cluster.nodes.rows(names)
    if NONE in rows:
        unknown = rows == NONE
        result = filter_nodes(cluster, pod, list(compress(names, ~unknown)))
        result.unresolvable.update(dict.fromkeys(compress(names, unknown), UNKNOWN_NODE))
        return result

    lonely = ~affinity.required_affinity_holds(cluster, pod, rows)
    repelling = _near_any(cluster, affinity.matched_by(cluster, pod.affinity.required_anti), rows)
    blockers = list(affinity.matching(cluster, cluster.pods.terms.blocking, pod))
    repelled = _near_any(cluster, blockers, rows)

    # The scheduler filters with the node's nominated pods, then without. The first failure gives the reason.
    lonely_with_nominated = lonely.copy()
    keys = [term.topology_key for term in pod.affinity.required]
    ahead = nominated.ahead_of(pod, cluster.pending.nominated.values(), names)
    for i, other in ahead if ahead and _applies(cluster, pod, blockers) else ():
        repelling[i] |= affinity.repels(cluster, pod, other, rows[i])
        repelled[i] |= affinity.repels(cluster, other, pod, rows[i])
        if lonely[i] and all(affinity.term_matches(cluster, term, other) for term in pod.affinity.required):
            lonely_with_nominated[i] = not affinity.has_keys(cluster, keys, rows[i : i + 1])[0]
    repelling &= ~lonely_with_nominated
    repelled &= ~lonely_with_nominated & ~repelling
    lonely &= ~repelling & ~repelled

    def rejected(mask: Bools, reason: str) -> dict[str, str]:
        return {names[i]: reason for i in np.flatnonzero(mask).tolist()}

    return Filtered(
        list(compress(names, (~(lonely | repelling | repelled)).tolist())),
        rejected(repelling, ANTI_AFFINITY) | rejected(repelled, EXISTING_ANTI_AFFINITY),
        rejected(lonely, AFFINITY),
    )


def _applies(cluster: Cluster, pod: Pod, blockers: list[affinity.Matched]) -> bool:
    """InterPodAffinity skips any other pod before it looks at nominated pods, so their terms go unseen."""
    return bool(pod.affinity.required or pod.affinity.required_anti) or any(
        affinity.has_keys(cluster, [key], cluster.pods.nodes_of(rows)).any() for key, rows, _ in blockers
    )


def _near_any(cluster: Cluster, groups: Iterable[affinity.Matched], nodes: Ints) -> Bools:
    near = np.zeros(len(nodes), np.bool_)
    for key, rows, _ in groups:
        near |= affinity.pods_in_domain(cluster, key, rows, nodes) > 0
    return near
