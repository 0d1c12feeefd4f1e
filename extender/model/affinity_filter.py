"""InterPodAffinity's filter, which the filter verbs stand in for."""

from collections.abc import Collection, Iterable
from enum import IntEnum

import numpy as np

from extender.cache import affinity
from extender.cache.cluster import Cluster
from extender.kube.pod import Pod
from extender.model.nominated import ahead_of
from scoring.arrays import NONE, Ints
from scoring.topology import mark_domains


class Verdict(IntEnum):
    """The filter's answer for one node. Of several failures, the one with the highest number is given."""

    PASSES = 0
    LEFT_OUT = 1  # it passes, but offload chose another
    ASSUMED_POD = 2
    EXISTING_ANTI_AFFINITY = 3
    ANTI_AFFINITY = 4
    AFFINITY = 5
    FILTER_PLUGIN = 6  # only offload's filter asks them
    UNKNOWN_NODE = 7


# The scheduler counts nodes per message in the pod's events, which its owner can read. So the messages are
# few and name nothing. The three on affinity are InterPodAffinity's own.
MESSAGES = {
    Verdict.ASSUMED_POD: "node(s) may be taking a pod that conflicts with this one",
    Verdict.EXISTING_ANTI_AFFINITY: "node(s) didn't satisfy existing pods anti-affinity rules",
    Verdict.ANTI_AFFINITY: "node(s) didn't match pod anti-affinity rules",
    Verdict.AFFINITY: "node(s) didn't match pod affinity rules",
    Verdict.FILTER_PLUGIN: "node(s) were rejected by a filter of kube-reprieve's policy",
    Verdict.UNKNOWN_NODE: "node(s) were unknown to kube-reprieve",
}
UNRESOLVABLE = (Verdict.AFFINITY, Verdict.FILTER_PLUGIN, Verdict.UNKNOWN_NODE)  # no eviction would help


def filter_nodes(cluster: Cluster, pod: Pod, nodes: Ints, *, is_live: bool = True) -> Ints:
    """Return a Verdict for each node row. No scheduler acts on a snapshot's replies, so they do not count."""
    nominated = cluster.nominated() if is_live else cluster.pending.nominated.values()
    return _filter(nominated, cluster, pod, nodes)


def _filter(nominated: Collection[Pod], cluster: Cluster, pod: Pod, nodes: Ints) -> Ints:
    if len(nodes) and nodes[nodes.argmin()] == NONE:
        verdicts = np.full(len(nodes), Verdict.UNKNOWN_NODE.value)
        verdicts[nodes != NONE] = _filter(nominated, cluster, pod, nodes[nodes != NONE])
        return verdicts

    verdicts = np.zeros(len(nodes), np.int64)
    blockers = list(affinity.matching(cluster, cluster.pods.terms.blocking, pod))
    _mark(cluster, blockers, nodes, verdicts, Verdict.EXISTING_ANTI_AFFINITY)
    _mark(
        cluster,
        affinity.matched_by(cluster, pod.affinity.required_anti),
        nodes,
        verdicts,
        Verdict.ANTI_AFFINITY,
    )
    if pod.affinity.required:
        verdicts[~affinity.required_affinity_holds(cluster, pod, nodes)] = Verdict.AFFINITY

    if nominated and _applies(cluster, pod, blockers):
        by_node: dict[int, list[Pod]] = {}
        for i, other in ahead_of(cluster, pod, nominated, nodes):
            by_node.setdefault(i, []).append(other)
        for i, others in by_node.items():
            verdicts[i] = _with_nominated(cluster, pod, nodes[i : i + 1], others, Verdict(verdicts[i]))
    return verdicts


def _mark(
    cluster: Cluster, groups: Iterable[affinity.Matched], nodes: Ints, verdicts: Ints, verdict: Verdict
) -> None:
    for key, rows, weights in groups:
        mark_domains(
            cluster.nodes.placed(key, cluster.pods.nodes_of(rows), weights), nodes, verdicts, verdict.value
        )


def _applies(cluster: Cluster, pod: Pod, blockers: list[affinity.Matched]) -> bool:
    """True if InterPodAffinity filters this pod at all. If not, it misses the terms of nominated pods too."""
    return bool(pod.affinity.required or pod.affinity.required_anti) or any(
        affinity.has_keys(cluster, [key], cluster.pods.nodes_of(rows)).any() for key, rows, _ in blockers
    )


def _with_nominated(cluster: Cluster, pod: Pod, node: Ints, others: list[Pod], without: Verdict) -> Verdict:
    """The scheduler filters with the node's nominated pods, then without. The first failure counts."""
    verdict, terms = without, pod.affinity.required
    if without is Verdict.AFFINITY:
        attracted = any(
            all(affinity.term_matches(cluster, term, other) for term in terms) for other in others
        )
        if not (attracted and affinity.has_keys(cluster, [term.topology_key for term in terms], node)[0]):
            return without
        plain = pod._replace(affinity=pod.affinity._replace(required=()))
        verdict = Verdict(_filter((), cluster, plain, node)[0])
    if any(affinity.repels(cluster, pod, other, node[0]) for other in others):
        return Verdict.ANTI_AFFINITY
    if any(affinity.repels(cluster, other, pod, node[0]) for other in others):
        return max(verdict, Verdict.EXISTING_ANTI_AFFINITY)
    return verdict or without
