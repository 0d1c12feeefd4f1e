"""Whether a preemptor still has the room that it was given."""

from collections.abc import Collection

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.model.fit.filters import admitting, ruled_out_by_nominated
from extender.model.fit.needs import needs_of
from extender.preempt.pending import PendingPreemptions
from extender.preempt.siblings import spreads_over
from extender.preempt.victims.uncounted import waive_unadvertised
from scoring.arrays import NONE

# Seconds past its grace period at which a victim is given up. That costs another victim elsewhere, so it is
# twice the time that a healthy kubelet is allowed (`workloads.OVERDUE_AFTER`).
STUCK_AFTER = 10


def fits_without(
    cluster: Cluster, incoming: Incoming, node: str, going: Collection[Pod], nominated: Collection[Pod]
) -> bool:
    if node not in cluster.nodes.records:
        return False
    incoming = _while_detaching(incoming, going)
    needs = waive_unadvertised(cluster, incoming.pod, [node], needs_of(cluster, incoming, [node], nominated))
    gone = np.isin(needs.pods, [cluster.pods.rows.get(pod.uid, NONE) for pod in going])
    return bool(needs.usable[0] and (needs.left_short(gone) <= 0).all())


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
    return not _has_room(cluster, incoming, name, preemptions.nominated(), now)


def only_awaits_siblings(
    cluster: Cluster, preemptions: PendingPreemptions, incoming: Incoming, now: float
) -> bool:
    """True if the pod's room is made on its nominated node, and other domains have yet to catch up."""
    pod, nominated = incoming.pod, preemptions.nominated()
    name = nominated_node(preemptions, pod)
    if not (incoming.spread and has_room_but_for_spread(cluster, preemptions, incoming, now)):
        return False
    unbound = cluster.pending.records | {other.uid: other for other in nominated}
    siblings = [
        other
        for other in unbound.values()
        if other.uid != pod.uid
        and other.priority >= pod.priority
        and not other.gated
        and other.uid not in cluster.assumed
        and spreads_over(pod, other)
    ]
    if not all(other.nominated_node for other in siblings):
        return True  # they may yet go where this pod needs them
    return (
        bool(siblings)
        and not ruled_out_by_nominated(cluster, incoming, cluster.nodes.rows([name]), nominated)[0]
    )


def has_room_but_for_spread(
    cluster: Cluster, preemptions: PendingPreemptions, incoming: Incoming, now: float
) -> bool:
    name = nominated_node(preemptions, incoming.pod)
    return bool(name) and _has_room(cluster, incoming._replace(spread=()), name, preemptions.nominated(), now)


def nominated_node(preemptions: PendingPreemptions, pod: Pod) -> str:
    """The pod of a call may be older than our last reply."""
    reply = preemptions.current().get(pod.uid)
    return (reply.preemptor if reply else pod).nominated_node


def _has_room(
    cluster: Cluster, incoming: Incoming, name: str, nominated: Collection[Pod], now: float
) -> bool:
    """True if the pod fits on this node once the terminating pods have left, other than stuck ones."""
    node = cluster.nodes.rows([name])
    if node[0] == NONE:
        return False
    rows, _ = cluster.pods.on_nodes(node)
    terminating = [pod for row in rows.tolist() if (pod := cluster.pods.records[row]).due is not None]
    going = [pod for pod in terminating if (pod.due or 0) >= now - STUCK_AFTER]
    if not (going or cluster.volumes.knows(incoming.pod)) and any(pod.has_volumes for pod in terminating):
        return False  # it may be waiting for a stuck pod's volume
    is_admitted = len(admitting(cluster, _while_detaching(incoming, going), node)) > 0
    return is_admitted and fits_without(cluster, incoming, name, going, nominated)


def _while_detaching(incoming: Incoming, going: Collection[Pod]) -> Incoming:
    """Leave the pod's volumes out while pods with volumes go. The needs may not show all that they free."""
    if not any(pod.has_volumes for pod in going):
        return incoming
    return incoming._replace(pod=incoming.pod._replace(claims=(), disks=()))
