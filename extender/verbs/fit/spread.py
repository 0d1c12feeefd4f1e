"""PodTopologySpread's hard constraints, as a number of pods that must leave each node's domain."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from extender.cache.storage import ints
from extender.kube.incoming import Spread
from extender.verbs.affinity import has_keys, pods_in_domain
from extender.verbs.fit.need import Attempt, Need
from extender.verbs.fit.node import node_affinity, taints
from scoring.arrays import Ints

_NAME, _MESSAGE = "topology-spread", "node(s) didn't match pod topology spread constraints"


def topology_spread(attempt: Attempt) -> Iterator[Need]:
    cluster, incoming, nodes, pod = attempt.cluster, attempt.incoming, attempt.nodes, attempt.incoming.pod
    for spread in incoming.spread:
        eligible = _eligible_nodes(attempt, spread)
        # Until 1.38, an empty selector counts no bound pod.
        rows = cluster.pods.labels.select_in(pod.namespace, spread.selector) if spread.selector else ints()
        rows = rows[
            np.isinf(cluster.pods.facts["due"][rows]) & np.isin(cluster.pods.nodes_of(rows), eligible)
        ]

        domain = cluster.nodes.domains(spread.topology_key)
        _, one_node_each = np.unique(domain[eligible], return_index=True)
        counts = np.sort(pods_in_domain(cluster, spread.topology_key, rows, eligible[one_node_each]))
        here = pods_in_domain(cluster, spread.topology_key, rows, nodes)

        # Skew is measured from the emptiest other domain: evictions here do not change that one.
        if len(counts) < spread.min_domains:
            excess = here - spread.max_skew
        elif len(counts) == 1:  # no skew is possible, whatever is added below
            excess = np.full(len(nodes), -len(attempt.ahead) - 1)
        else:
            excess = here - np.where(here == counts[0], counts[1], counts[0]) - spread.max_skew
        excess += spread.counts(pod, pod.namespace)
        for i, other in attempt.ahead:
            excess[i] += spread.counts(other, pod.namespace)

        labelled = has_keys(cluster, [each.topology_key for each in incoming.spread], nodes)
        yield Need(_NAME, f"{_MESSAGE} (missing required label)", ~labelled)
        # The constraint leaves these nodes out for a taint or a label, which another filter reports.
        yield Need(_NAME, lambda _: (), ~np.isin(nodes, eligible))
        yield Need(_NAME, _MESSAGE, excess * labelled, partial(np.isin, test_elements=rows))


def _eligible_nodes(attempt: Attempt, spread: Spread) -> Ints:
    """Return the rows of all the nodes whose pods the constraint counts."""
    everywhere = attempt._replace(nodes=attempt.cluster.nodes.all_rows())
    keys = {each.topology_key for each in attempt.incoming.spread}
    eligible = has_keys(attempt.cluster, keys, everywhere.nodes)
    for honoured, needs in ((spread.honors_node_affinity, node_affinity), (spread.honors_taints, taints)):
        for need in needs(everywhere) if honoured else ():
            eligible &= need.short <= 0
    return everywhere.nodes[eligible]
