"""InterPodAffinity's required terms, of the incoming pod and of the running ones."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from extender.cache import affinity
from extender.cache.cluster import Cluster
from extender.kube.pod import Pod
from extender.model.affinity_filter import MESSAGES, Verdict, filter_nodes
from extender.model.fit.need import ANTI_AFFINITY, Attempt, Need
from extender.model.nominated import anywhere_ahead_of
from scoring.arrays import Bools, Ints


def pod_affinity(attempt: Attempt) -> Iterator[Need]:
    cluster, pod, nodes = attempt.cluster, attempt.incoming.pod, attempt.nodes
    if not attempt.preempting:  # the filter verb is exact, down to which failure the scheduler reports
        verdicts = filter_nodes(cluster, pod, nodes)
        for verdict in sorted(set(verdicts[verdicts != Verdict.PASSES.value].tolist())):
            yield Need("affinity", MESSAGES[verdict], verdicts == verdict)
        return
    holds = affinity.required_affinity_holds(cluster, pod, nodes, preempting=True)
    yield Need("affinity", MESSAGES[Verdict.AFFINITY], ~holds)

    # A conflict with a nominated pod, or with a pod on another node, is one that no victim here can end.
    conflicts, by_row = np.zeros(len(nodes), np.int64), np.zeros(len(cluster.pods.serials), np.int64)
    for key, rows, _ in affinity.repelling(cluster, pod):
        conflicts += affinity.pods_in_domain(cluster, key, rows, nodes)
        np.add.at(by_row, rows[affinity.has_keys(cluster, [key], cluster.pods.nodes_of(rows))], 1)
    for i, other in attempt.ahead:
        conflicts[i] += affinity.repels(cluster, pod, other, nodes[i])
        conflicts[i] += affinity.repels(cluster, other, pod, nodes[i])
    yield Need(ANTI_AFFINITY, MESSAGES[Verdict.ANTI_AFFINITY], conflicts, by_row.take)


def affinity_once_bound(attempt: Attempt) -> Iterator[Bools]:
    """Yield the nodes where the pod would break its own required term, or that of a nominated pod."""
    cluster, pod, nodes = attempt.cluster, attempt.incoming.pod, attempt.nodes
    nominees, all_hosts = anywhere_ahead_of(cluster, pod, attempt.nominated)
    replicas: defaultdict[object, list[int]] = defaultdict(list)
    for i, other in enumerate(nominees):
        if any(each.affinity.required or each.affinity.required_anti for each in (pod, other)):
            replicas[other.namespace, other.labels, other.affinity].append(i)

    for positions in replicas.values():
        other, hosts = nominees[positions[0]], all_hosts[positions]
        for owner, target in ((pod, other), (other, pod)):
            for term in owner.affinity.required_anti:
                if affinity.term_matches(cluster, term, target):
                    yield affinity.sharing_a_domain(cluster, term.topology_key, hosts, nodes) > 0
            # Whichever is bound first, the owner can then go only where the target is.
            if _requires(cluster, owner, target) and affinity.would_be_first(cluster, owner):
                for term in owner.affinity.required:
                    yield affinity.sharing_a_domain(cluster, term.topology_key, hosts, nodes) == 0
        if attempt.preempting and other.affinity.required and not _requires(cluster, other, pod):
            yield from _holding_all_that_is_required(attempt, other, hosts)


def _requires(cluster: Cluster, owner: Pod, target: Pod) -> bool:
    terms = owner.affinity.required
    return bool(terms) and all(affinity.term_matches(cluster, term, target) for term in terms)


def _holding_all_that_is_required(attempt: Attempt, owner: Pod, hosts: Ints) -> Iterator[Bools]:
    """Yield the nodes whose lower-priority pods are all that meets the owner's term in one of its domains."""
    cluster, nodes = attempt.cluster, attempt.nodes
    rows = affinity.matching_all(cluster, owner.affinity.required)
    lower = rows[cluster.pods.facts["priority"][rows] < attempt.incoming.pod.priority]
    here = np.bincount(cluster.pods.nodes_of(lower), minlength=cluster.nodes.names.limit)[nodes]
    for key in {term.topology_key for term in owner.affinity.required}:
        is_all = (here > 0) & (here == affinity.pods_in_domain(cluster, key, rows, nodes))
        yield is_all & (affinity.sharing_a_domain(cluster, key, hosts, nodes) > 0)
