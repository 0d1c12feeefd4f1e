"""When each node could take a waiting preemptor. This is a decision without the search for victims."""

from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming
from extender.model.fit.filters import admitting, ruled_out_by
from extender.model.fit.needs import needs_of
from extender.policy.protection_index import ProtectionIndex
from extender.preempt.decision import Hold
from extender.preempt.victims.harm import attributes_of
from extender.preempt.victims.obstacles import obstacles
from scoring.arrays import Bools, Floats, Ints


class Availability(NamedTuple):
    """For the N nodes that could make room if nothing were protected."""

    nodes: Ints  # (N,) rows
    fits: Bools  # (N,) with no victims
    free_at: Floats  # (N,) from when it can make room, in seconds since the epoch: -inf if now, inf if never
    ruled_out: Bools  # (N,) until the pod's siblings are bound
    hold: Hold  # the protections in the way, if no node can make room now


def availability(
    cluster: Cluster, protections: ProtectionIndex, incoming: Incoming, nodes: Ints, now: float
) -> Availability:
    nodes = admitting(cluster, incoming, nodes)
    needs = needs_of(cluster, incoming, list(map(cluster.nodes.names.key, nodes.tolist())))
    attributes = attributes_of(cluster, protections, incoming.pod, needs.pods, now)
    # Whether a member of a scheduling group can go shows only in an offer, so it is taken that it can.
    found = obstacles(cluster, protections, attributes, needs, now)
    nodes = nodes[found.possible]
    return Availability(
        nodes=nodes,
        fits=np.all(needs.need[found.possible] <= 0, axis=1),
        free_at=found.free_at[found.possible],
        ruled_out=ruled_out_by(cluster.nominated(), cluster, incoming, nodes, preempting=True),
        hold=found.hold,
    )
