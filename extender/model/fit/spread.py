"""PodTopologySpread's hard constraints, as a number of pods that must leave each node's domain."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from extender.cache.affinity import has_keys, sharing_a_domain
from extender.cache.storage import ints
from extender.kube.constraints import Spread
from extender.kube.incoming import Incoming
from extender.model.fit.need import TOPOLOGY_SPREAD, Attempt, Need
from extender.model.fit.node import node_affinity, taints
from extender.model.nominated import anywhere_ahead_of
from scoring.arrays import Bools, Ints

_MESSAGE = "node(s) didn't match pod topology spread constraints"
_NO_SKEW = -(2**31)  # with one domain, whatever is added


def topology_spread(attempt: Attempt) -> Iterator[Need]:
    cluster, incoming, nodes, pod = attempt.cluster, attempt.incoming, attempt.nodes, attempt.incoming.pod
    for spread in incoming.spread:
        eligible, rows = _counted(attempt, spread)
        excess = _excess(attempt, spread, eligible, cluster.pods.nodes_of(rows))
        excess += spread.counts(pod.namespace, pod.labels)
        for i, other in attempt.ahead:
            excess[i] += spread.counts(other.namespace, other.labels)

        labelled = has_keys(cluster, [each.topology_key for each in incoming.spread], nodes)
        yield Need(TOPOLOGY_SPREAD, f"{_MESSAGE} (missing required label)", ~labelled)
        # The constraint leaves these nodes out for a taint or a label, which another filter reports.
        yield Need(TOPOLOGY_SPREAD, lambda _: (), ~np.isin(nodes, eligible))
        yield Need(TOPOLOGY_SPREAD, _MESSAGE, excess * labelled, partial(np.isin, test_elements=rows))


def spread_once_bound(attempt: Attempt) -> Iterator[Bools]:
    """Yield the nodes where the pod would break its own constraint, or that of a nominated pod."""
    cluster, incoming, nodes, pod = attempt.cluster, attempt.incoming, attempt.nodes, attempt.incoming.pod
    nominees, hosts = anywhere_ahead_of(cluster, pod, attempt.nominated)
    if not nominees:
        return
    # Each constraint, with a pod that has it and the positions of the nominated pods that do.
    owners: dict[Spread, tuple[Incoming, list[int]]] = {each: (incoming, []) for each in incoming.spread}
    for i, owner in enumerate(map(Incoming.of, nominees)):
        for spread in owner.spread if owner else ():
            if owner and spread not in incoming.spread and spread.counts(pod.namespace, pod.labels):
                owners.setdefault(spread, (owner, []))[1].append(i)

    for spread, (owner, holders) in owners.items():
        coming = hosts[np.array([spread.counts(other.namespace, other.labels) for other in nominees])]
        if not (len(coming) or holders):
            continue
        eligible, rows = _counted(attempt._replace(incoming=owner), spread)
        bound, coming = cluster.pods.nodes_of(rows), coming[np.isin(coming, eligible)]
        own = spread.counts(pod.namespace, pod.labels)
        later = _excess(attempt, spread, eligible, np.append(bound, coming)) + own
        if holders:
            theirs = sharing_a_domain(cluster, spread.topology_key, hosts[holders], nodes) > 0
            yield (later > 0) & theirs & np.isin(nodes, eligible)
        elif not attempt.preempting:
            yield later > 0
        else:
            now = _excess(attempt, spread, eligible, bound) + own
            yield later > np.maximum(now, 0)  # its victims have to end the present excess anyway
            if own and (later > _NO_SKEW // 2).any():
                yield _crowded(attempt, spread, coming, now)


def _crowded(attempt: Attempt, spread: Spread, coming: Ints, excess: Ints) -> Bools:
    """Mark the nodes where the skew would be right in the end, but the scheduler might never get there."""
    cluster, nodes, key = attempt.cluster, attempt.nodes, spread.topology_key
    in_domain = sharing_a_domain(cluster, key, coming, nodes)
    # The scheduler counts the pods nominated to one node against each other, so too many all stay pending,
    # unless the other domains are ahead already.
    places = spread.max_skew - np.bincount(coming, minlength=cluster.nodes.names.limit)[nodes]
    is_full = (places <= 0) & (excess + in_domain > 0)
    # It clears the nomination of a pod for which no node is a candidate, and its victims then come back.
    # A pod that waits for the other domains needs one there, so each domain keeps its last.
    is_last = (places == 1) & (sharing_a_domain(cluster, key, nodes[places > 0], nodes) == 1)
    crowded: Bools = is_full | (is_last & (in_domain > 0))
    return crowded


def _excess(attempt: Attempt, spread: Spread, eligible: Ints, hosts: Ints) -> Ints:
    """With one counted pod on each of these hosts: by how many each node's domain is over `maxSkew`."""
    cluster, key = attempt.cluster, spread.topology_key
    _, one_node_each = np.unique(cluster.nodes.domains(key)[eligible], return_index=True)
    counts = np.sort(sharing_a_domain(cluster, key, hosts, eligible[one_node_each]))
    here = sharing_a_domain(cluster, key, hosts, attempt.nodes)
    if len(counts) < spread.min_domains:
        return here - spread.max_skew
    if len(counts) == 1:
        return np.full(len(here), _NO_SKEW)
    # Skew is measured from the emptiest other domain: evictions here do not change that one.
    least: Ints = np.where(here == counts[0], counts[1], counts[0])
    return here - least - spread.max_skew


def _counted(attempt: Attempt, spread: Spread) -> tuple[Ints, Ints]:
    """Return the rows of all the nodes, and of the bound pods, that the constraint counts."""
    pods, everywhere = attempt.cluster.pods, attempt._replace(nodes=attempt.cluster.nodes.all_rows())
    keys = {each.topology_key for each in attempt.incoming.spread}
    eligible = has_keys(attempt.cluster, keys, everywhere.nodes)
    for honoured, needs in ((spread.honors_node_affinity, node_affinity), (spread.honors_taints, taints)):
        for need in needs(everywhere) if honoured else ():
            eligible &= need.short <= 0
    nodes = everywhere.nodes[eligible]
    # Until 1.38, an empty selector counts no bound pod.
    rows = pods.labels.select_in(spread.namespace, spread.selector) if spread.selector else ints()
    return nodes, rows[np.isinf(pods.facts["due"][rows]) & np.isin(pods.nodes_of(rows), nodes)]
