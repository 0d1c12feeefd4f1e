"""InterPodAffinity's questions about one incoming pod, answered from the cache's indexes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.labels import in_namespaces
from extender.cache.storage import ints
from extender.cache.term_selectors import TermSelectors
from extender.cache.terms import Owned
from extender.kube.affinity import HARD_AFFINITY_WEIGHT, Term
from extender.kube.pod import Pod
from extender.kube.selectors import EVERYTHING, Selector, matches
from scoring.arrays import NONE, Bools, Floats, Ints
from scoring.topology import domain_totals


class Matched(NamedTuple):
    """Bound pods that count under a topology key. A pod appears once for each term that it counts for."""

    key: str
    rows: Ints
    weights: Ints


def term_matches(cluster: Cluster, term: Term, pod: Pod) -> bool:
    return term.matches(pod.labels, pod.namespace, cluster.namespace(pod.namespace).labels)


def matched_by(cluster: Cluster, terms: Iterable[Term]) -> Iterator[Matched]:
    """The pods that each of the incoming pod's terms matches."""
    for term in terms:
        rows = cluster.pods.labels.select(_with_namespaces(cluster, term))
        if len(rows):
            yield Matched(term.topology_key, rows, np.full(len(rows), term.weight))


def matching(
    cluster: Cluster, index: TermSelectors[Owned], pod: Pod, weigh: Callable[[Owned], int] = lambda _: 1
) -> Iterator[Matched]:
    """The pods that have a term, in this index, which matches the incoming pod."""
    by_key: defaultdict[str, list[Owned]] = defaultdict(list)
    for owned in index.matching(pod.labels, cluster.namespace(pod.namespace)):
        if cluster.nodes.has_label(owned.term.topology_key):  # else it counts in no domain
            by_key[owned.term.topology_key].append(owned)
    for key, terms in by_key.items():
        rows, bounds = cluster.pods.terms.owners(ints(owned.affinity_class for owned in terms))
        yield Matched(key, rows, np.repeat(ints(map(weigh, terms)), np.diff(bounds)))


def repelling(cluster: Cluster, pod: Pod) -> Iterator[Matched]:
    """The pods that required anti-affinity keeps this one away from, by its terms or by theirs."""
    yield from matched_by(cluster, pod.affinity.required_anti)
    yield from matching(cluster, cluster.pods.terms.blocking, pod)


def attraction(cluster: Cluster, pod: Pod, nodes: Ints, hard_weight: int = HARD_AFFINITY_WEIGHT) -> Floats:
    """For each node, add up the weights of the terms, the pod's and others', that count in its domains."""

    def weigh(owned: Owned) -> int:
        return hard_weight if owned.is_required else owned.term.weight

    total, own = np.zeros(len(nodes)), matched_by(cluster, pod.affinity.preferred)
    for key, rows, weights in chain(own, matching(cluster, cluster.pods.terms.scoring, pod, weigh)):
        total += domain_totals(cluster.nodes.placed(key, cluster.pods.nodes_of(rows), weights), nodes)
    return total


def pods_in_domain(cluster: Cluster, key: str, pod_rows: Ints, nodes: Ints) -> Ints:
    """For each node, how many of these pods share its domain."""
    return sharing_a_domain(cluster, key, cluster.pods.nodes_of(pod_rows), nodes)


def sharing_a_domain(cluster: Cluster, key: str, hosts: Ints, nodes: Ints) -> Ints:
    """For each node, how many of these node rows, which may repeat, are in its domain."""
    return domain_totals(cluster.nodes.placed(key, hosts), nodes)


def has_keys(cluster: Cluster, keys: Iterable[str], nodes: Ints) -> Bools:
    has_all = np.ones(len(nodes), np.bool_)
    for key in keys:
        has_all &= cluster.nodes.domains(key)[nodes] != NONE
    return has_all


def required_affinity_holds(
    cluster: Cluster, pod: Pod, nodes: Ints, *, preempting: bool = False, rows: Ints | None = None
) -> Bools:
    """Check the pod's required affinity on each node; if preempting, without that node's lower-priority pods.

    Terms that hold without all of those pods hold without any subset: each is in every domain of its node.
    rows: the pods to count, if not all that match the terms.
    """
    terms = pod.affinity.required
    if not terms:
        return np.ones(len(nodes), np.bool_)
    keys = {term.topology_key for term in terms}
    rows = matching_all(cluster, terms) if rows is None else rows
    hosts = cluster.pods.nodes_of(rows)
    gone: Ints | int = 0
    if preempting:
        lower = hosts[cluster.pods.facts["priority"][rows] < pod.priority]
        gone = np.bincount(lower, minlength=cluster.nodes.names.limit)[nodes]

    holds = np.ones(len(nodes), np.bool_)
    in_a_domain = np.zeros(len(rows), np.bool_)
    for key in keys:
        holds &= pods_in_domain(cluster, key, rows, nodes) > gone
        in_a_domain |= has_keys(cluster, [key], hosts)
    if all(term_matches(cluster, term, pod) for term in terms):
        # The first of a set of pods that require each other has to go somewhere.
        holds |= np.count_nonzero(in_a_domain) == gone
    return holds & has_keys(cluster, keys, nodes)


def would_be_first(cluster: Cluster, pod: Pod) -> bool:
    """True if the pod's required affinity holds only because no pod that it requires is in any domain."""
    terms = pod.affinity.required
    hosts = cluster.pods.nodes_of(matching_all(cluster, terms))
    return all(
        term_matches(cluster, term, pod) and not has_keys(cluster, [term.topology_key], hosts).any()
        for term in terms
    )


def repels(cluster: Cluster, owner: Pod, other: Pod, node: int) -> bool:
    """True if the owner's required anti-affinity forbids the two pods to share this node."""
    return any(
        term_matches(cluster, term, other) and cluster.nodes.domains(term.topology_key)[node] != NONE
        for term in owner.affinity.required_anti
    )


def matching_all(cluster: Cluster, terms: Iterable[Term]) -> Ints:
    return cluster.pods.labels.select(tuple(r for term in terms for r in _with_namespaces(cluster, term)))


def _with_namespaces(cluster: Cluster, term: Term) -> Selector:
    names = term.namespaces
    if term.namespace_selector == EVERYTHING:
        return term.selector
    if term.namespace_selector is not None:
        # 1.34 to 1.36 let a selector of only NotIn and DoesNotExist match every namespace. We do not.
        names |= {
            name
            for name in cluster.pods.labels.namespaces.ids
            if matches(term.namespace_selector, cluster.namespace(name).labels)
        }
    return (in_namespaces(names), *term.selector)
