"""Whether a preemptor still has the room that it was given."""

from collections.abc import Collection

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.model.fit.filters import admitting, ruled_out_by
from extender.model.fit.needs import needs_of
from extender.policy.workloads import LEAVING_WITHIN, OVERDUE_AFTER
from extender.preempt.victims.uncounted import waive_unadvertised
from scoring.arrays import NONE, Bools, Ints

# Seconds past its grace period at which a victim is given up. That costs another victim elsewhere, so it is
# twice the time that a healthy kubelet is allowed (`workloads.OVERDUE_AFTER`).
STUCK_AFTER = 10


def fits_without(cluster: Cluster, incoming: Incoming, node: str, going: Collection[Pod] = ()) -> bool:
    if node not in cluster.nodes.records:
        return False
    incoming = _while_detaching(incoming, going)
    needs = waive_unadvertised(cluster, incoming.pod, [node], needs_of(cluster, incoming, [node]))
    gone = np.isin(needs.pods, [cluster.pods.rows.get(pod.uid, NONE) for pod in going])
    return bool(needs.usable[0] and (needs.left_short(gone) <= 0).all())


def nodes_being_left(cluster: Cluster, priority: int, now: float) -> Bools:
    """Mark, by row, the nodes that a pod of at least this priority is about to leave.

    The scheduler does not count on that room, so it may not offer them.
    """
    rows = _leaving(cluster, np.flatnonzero(cluster.pods.facts["due"] < np.inf), now)
    marked = np.zeros(cluster.nodes.names.limit, np.bool_)
    marked[cluster.pods.nodes_of(rows[cluster.pods.facts["priority"][rows] >= priority])] = True
    return marked


def awaited_on(cluster: Cluster, incoming: Incoming, node: str, now: float) -> tuple[Pod, ...]:
    """Return the pods that the pod cannot preempt, and whose going is about to give it room on this node."""
    if node not in cluster.nodes.records:
        return ()
    rows, _ = cluster.pods.on_nodes(cluster.nodes.rows([node]))
    leaving = [cluster.pods.records[row] for row in _leaving(cluster, rows, now).tolist()]
    lower = [pod for pod in leaving if pod.priority < incoming.pod.priority]
    if len(lower) == len(leaving) or fits_without(cluster, incoming, node, lower):
        return ()
    is_admitted = len(admitting(cluster, _while_detaching(incoming, leaving), cluster.nodes.rows([node]))) > 0
    if is_admitted and fits_without(cluster, incoming, node, leaving):
        return tuple(pod for pod in leaving if pod.priority >= incoming.pod.priority)
    return ()


def _leaving(cluster: Cluster, rows: Ints, now: float) -> Ints:
    due = cluster.pods.facts["due"][rows]
    return rows[
        (cluster.pods.serials[rows] > 0) & (now - OVERDUE_AFTER <= due) & (due <= now + LEAVING_WITHIN)
    ]


def nodes_with_stuck_pods(cluster: Cluster, now: float) -> set[str]:
    """The scheduler does not let a pod that is nominated to such a node preempt again."""
    rows = np.flatnonzero(cluster.pods.facts["due"] < now - STUCK_AFTER).tolist()
    return {cluster.pods.records[row].node for row in rows if row in cluster.pods.records}


def is_stale(cluster: Cluster, incoming: Incoming, name: str, now: float) -> bool:
    """True if a nomination to this node will not get the pod bound, however long it waits."""
    return not (cluster.expected.preemption_of(incoming.pod.uid) or _has_room(cluster, incoming, name, now))


def only_awaits_siblings(cluster: Cluster, incoming: Incoming, now: float) -> bool:
    """True if the pod's room is made on its nominated node, and other domains have yet to catch up."""
    if not (incoming.spread and has_room_but_for_spread(cluster, incoming, now)):
        return False
    pod = incoming.pod
    nominated = cluster.nominated()
    unbound = cluster.pending.records | {other.uid: other for other in nominated}
    siblings = [
        other
        for other in unbound.values()
        if other.uid != pod.uid
        and other.priority >= pod.priority
        and not other.gated
        and not cluster.is_assumed(other.uid)
        and spreads_over(pod, other)
    ]
    if not all(other.nominated_node for other in siblings):
        return True  # they may yet go where this pod needs them
    node = cluster.nodes.rows([cluster.nominated_node(pod)])
    return bool(siblings) and not ruled_out_by(nominated, cluster, incoming, node)[0]


def spreads_over(pod: Pod, other: Pod) -> bool:
    """True if one of the pod's hard spread constraints counts the other."""
    spread = pod.constraints.spread if pod.constraints else ()
    return any(each.counts(other.namespace, other.labels) for each in spread)


def has_room_but_for_spread(cluster: Cluster, incoming: Incoming, now: float) -> bool:
    name = cluster.nominated_node(incoming.pod)
    return bool(name) and _has_room(cluster, incoming._replace(spread=()), name, now)


def _has_room(cluster: Cluster, incoming: Incoming, name: str, now: float) -> bool:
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
    return is_admitted and fits_without(cluster, incoming, name, going)


def _while_detaching(incoming: Incoming, going: Collection[Pod]) -> Incoming:
    """Leave the pod's volumes out while pods with volumes go. The needs may not show all that they free."""
    if not any(pod.has_volumes for pod in going):
        return incoming
    return incoming._replace(pod=incoming.pod._replace(claims=(), disks=()))
