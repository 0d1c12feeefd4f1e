"""InterPodAffinity's required terms, of the incoming pod and of the running ones."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from extender.verbs import affinity
from extender.verbs.filter import MESSAGES, Verdict, filter_nodes
from extender.verbs.fit.need import Attempt, Need


def pod_affinity(attempt: Attempt) -> Iterator[Need]:
    cluster, pod, nodes = attempt.cluster, attempt.incoming.pod, attempt.nodes
    if not attempt.preempting:  # the filter verb is exact, down to which failure the scheduler reports
        verdicts = filter_nodes(cluster, pod, nodes, attempt.nominated)
        for verdict in np.unique(verdicts[verdicts != Verdict.PASSES.value]).tolist():
            yield Need("affinity", MESSAGES[verdict], verdicts == verdict)
        return
    holds = affinity.required_affinity_holds(cluster, pod, nodes, preempting=True)
    yield Need("affinity", MESSAGES[Verdict.AFFINITY], ~holds)

    # A conflict with a nominated pod, or with a pod on another node, is one that no victim here can end.
    conflicts, by_row = np.zeros(len(nodes), np.int64), np.zeros(len(cluster.pods.facts), np.int64)
    own = affinity.matched_by(cluster, pod.affinity.required_anti)
    for key, rows, _ in chain(own, affinity.matching(cluster, cluster.pods.terms.blocking, pod)):
        conflicts += affinity.pods_in_domain(cluster, key, rows, nodes)
        np.add.at(by_row, rows[affinity.has_keys(cluster, [key], cluster.pods.nodes_of(rows))], 1)
    for i, other in attempt.ahead:
        conflicts[i] += affinity.repels(cluster, pod, other, nodes[i])
        conflicts[i] += affinity.repels(cluster, other, pod, nodes[i])
    yield Need("anti-affinity", MESSAGES[Verdict.ANTI_AFFINITY], conflicts, by_row.take)
