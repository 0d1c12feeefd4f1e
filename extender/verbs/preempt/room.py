"""Whether a preemptor still has the room that it was given."""

from collections.abc import Collection, Iterable

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.verbs.fit.filters import admitting
from extender.verbs.fit.needs import needs_of
from extender.verbs.preempt.offer import waive_unadvertised
from extender.verbs.preempt.pending import PendingPreemptions
from scoring.arrays import NONE

# Seconds past its grace period at which a victim is given up. That costs another victim elsewhere, so it is
# twice the time that a healthy kubelet is allowed (`harm.OVERDUE_AFTER`).
STUCK_AFTER = 10


def fits_without(
    cluster: Cluster, incoming: Incoming, node: str, going: Iterable[Pod], nominated: Collection[Pod]
) -> bool:
    if node not in cluster.nodes.records:
        return False
    needs = waive_unadvertised(cluster, [node], needs_of(cluster, incoming, [node], nominated))
    gone = np.isin(needs.pods, [cluster.pods.rows.get(pod.uid, NONE) for pod in going])
    return bool(needs.usable[0] and (needs.left_short(gone) <= 0).all())


def awaits_victims(cluster: Cluster, pod: Pod) -> bool:
    """True if the pod is nominated to a node that pods of lower priority are leaving."""
    if pod.nominated_node not in cluster.nodes.records:
        return False
    rows, _ = cluster.pods.on_nodes(cluster.nodes.rows([pod.nominated_node]))
    facts = cluster.pods.facts[rows]
    return bool((np.isfinite(facts["due"]) & (facts["priority"] < pod.priority)).any())


def waiting_on_stuck_pods(cluster: Cluster, now: float) -> list[Pod]:
    """Return the nominated pods whose node has a stuck pod. The scheduler does not let them preempt again."""
    if not cluster.pending.nominated:
        return []
    rows = np.flatnonzero(cluster.pods.facts["due"] < now - STUCK_AFTER).tolist()
    nodes = {cluster.pods.records[row].node for row in rows if row in cluster.pods.records}
    return [pod for pod in cluster.pending.nominated.values() if pod.nominated_node in nodes]


def is_stale(
    cluster: Cluster, preemptions: PendingPreemptions, incoming: Incoming, name: str, now: float
) -> bool:
    """True if a nomination to this node will not get the pod bound, however long it waits."""
    if incoming.pod.uid in preemptions.current():
        return False
    node = cluster.nodes.rows([name])
    if node[0] == NONE or not len(admitting(cluster, incoming, node)):
        return True
    rows, _ = cluster.pods.on_nodes(node)
    terminating = [pod for row in rows.tolist() if (pod := cluster.pods.records[row]).due is not None]
    going = [pod for pod in terminating if (pod.due or 0) >= now - STUCK_AFTER]
    if not going and incoming.pod.attaches and any(pod.attaches for pod in terminating):
        return True  # it may be waiting for a stuck pod's volume, which is not modelled
    return not fits_without(cluster, incoming, name, going, preemptions.nominated())
