"""Where a pod fits, among all the nodes and not just the scheduler's sample."""

from collections.abc import Collection
from itertools import compress

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.storage import ints
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.offload.assumed import AssumedPods
from extender.offload.conflicts import Effect, conflicts_of, touched_by
from extender.verbs.filter import Verdict, filter_nodes
from extender.verbs.fit.needs import needs_of
from scoring.arrays import Ints


def fitting(
    cluster: Cluster,
    flights: AssumedPods,
    incoming: Incoming,
    nodes: Ints,
    nominated: Collection[Pod],
    now: float,
) -> Ints:
    """Those of these rows that pass every modelled filter. A young flight will have landed by the retry."""
    verdicts = filter_nodes(cluster, incoming.pod, nodes, nominated)
    crossed = conflicts_of(cluster, flights, incoming.pod, nodes, verdicts, now)
    lasting = (each for each in crossed if each.effect is Effect.BARS and not each.is_worth_waiting_for(now))
    nodes = nodes[(verdicts == Verdict.PASSES) & ~touched_by(lasting, len(nodes))]
    names = map(cluster.nodes.names.key, nodes.tolist())
    admitting = [name for name in names if incoming.placement.admits(cluster.nodes.records[name])]
    if not admitting:
        return ints()
    needs = needs_of(cluster, incoming, admitting, nominated, preempting=False)
    # The filter has judged anti-affinity, as the scheduler would.
    short = np.delete(needs.need, needs.anti_affinity_column, axis=1) > 0
    return cluster.nodes.rows(list(compress(admitting, needs.usable & ~short.any(axis=1))))
