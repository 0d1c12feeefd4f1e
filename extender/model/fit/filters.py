"""The table of modelled filters. preempt, offload, explain, the simulator and the model of stock share it."""

from collections.abc import Collection, Iterable

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.model.fit.attach_limits import attach_limits, attachments
from extender.model.fit.need import Attempt, Filter
from extender.model.fit.node import cordon, node_affinity, taints
from extender.model.fit.plugins import filter_plugins
from extender.model.fit.pod_affinity import affinity_once_bound, pod_affinity
from extender.model.fit.resources import host_ports, resources
from extender.model.fit.shared_gpus import shared_gpus
from extender.model.fit.spread import spread_once_bound, topology_spread
from extender.model.fit.volumes import volume_binding, volume_restrictions, volume_zone
from extender.model.nominated import ahead_of
from scoring.arrays import Bools, Ints

# In the scheduler's order. DynamicResources is not modelled.
FILTERS = [
    Filter("NodeUnschedulable", cordon, static=True),
    Filter("TaintToleration", taints, static=True),
    Filter("NodeAffinity", node_affinity, static=True),
    Filter("NodePorts", host_ports),
    Filter("NodeResourcesFit", resources),
    Filter("SharedGpus", shared_gpus),  # the simulator's own
    Filter("VolumeRestrictions", volume_restrictions),
    Filter("NodeVolumeLimits", attach_limits),
    Filter("NodeVolumeLimits", attachments, static=True),
    Filter("VolumeBinding", volume_binding, static=True),
    Filter("VolumeZone", volume_zone, static=True),
    Filter("PodTopologySpread", topology_spread, once_bound=spread_once_bound),
    # The offload profile turns it off.
    Filter("InterPodAffinity", pod_affinity, enforced=False, once_bound=affinity_once_bound),
    # Not static: a plugin may go by a node's load, and the scheduler offers nodes without asking it.
    Filter("kube-reprieve/filters", filter_plugins, enforced=False, in_tree=False),
]


def attempt_on(cluster: Cluster, incoming: Incoming, nodes: Ints, *, preempting: bool = False) -> Attempt:
    nominated = cluster.nominated()
    ahead = ahead_of(cluster, incoming.pod, nominated, nodes)
    return Attempt(cluster, incoming, nodes, nominated, ahead, preempting)


def feasible(cluster: Cluster, incoming: Incoming, nodes: Ints, *, admitted: bool = False) -> Ints:
    """Return those of these node rows on which the pod fits with no eviction.

    admitted: the rows came from `admitting`, so the static filters need not run again.
    """
    filters = (each for each in FILTERS if not (admitted and each.static))
    return _passing(attempt_on(cluster, incoming, nodes), filters)


def fits_under_stock(cluster: Cluster, incoming: Incoming) -> bool:
    """True if the scheduler alone would find the pod a node with no eviction."""
    attempt = attempt_on(cluster, incoming, cluster.nodes.all_rows())
    return len(_passing(attempt, (each for each in FILTERS if each.in_tree))) > 0


def admitting(cluster: Cluster, incoming: Incoming, nodes: Ints) -> Ints:
    """Return those of these node rows that pass the static filters, such as taints and node affinity."""
    attempt = Attempt(cluster, incoming, nodes, nominated=(), ahead=[], preempting=False)
    return _passing(attempt, (each for each in FILTERS if each.static))


def ruled_out_by(
    nominated: Collection[Pod], cluster: Cluster, incoming: Incoming, nodes: Ints, *, preempting: bool = False
) -> Bools:
    """Mark the node rows where the pod or one of these nominated pods, on any node, could not be bound."""
    ahead = ahead_of(cluster, incoming.pod, nominated, nodes)
    attempt = Attempt(cluster, incoming, nodes, nominated, ahead, preempting)
    ruled_out = np.zeros(len(nodes), np.bool_)
    for marked in (marked for each in FILTERS if nominated for marked in each.once_bound(attempt)):
        ruled_out |= marked
    return ruled_out


def failures(cluster: Cluster, incoming: Incoming, names: list[str]) -> dict[str, list[str]]:
    """Return, by node name, the message of every filter that the pod fails there."""
    attempt = attempt_on(cluster, incoming, cluster.nodes.rows(names))
    found: dict[str, list[str]] = {name: [] for name in names}
    for _, message, short, _ in (need for each in FILTERS for need in each.needs(attempt)):
        for name in (names[i] for i in np.flatnonzero(short > 0)):
            found[name] += [message] if isinstance(message, str) else message(cluster.nodes.records[name])
    return {name: list(dict.fromkeys(messages)) for name, messages in found.items()}


def _passing(attempt: Attempt, filters: Iterable[Filter]) -> Ints:
    passes = np.ones(len(attempt.nodes), np.bool_)
    for need in (need for each in filters for need in each.needs(attempt)):
        passes &= need.short <= 0
    return attempt.nodes[passes]
