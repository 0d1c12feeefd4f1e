"""Whether a waiting preemptor could be placed now, or later. It is a decision without the victim search."""

from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming
from extender.model.fit.filters import admitting, ruled_out_by_nominated
from extender.model.fit.needs import needs_of
from extender.policy.protection_index import ProtectionIndex
from extender.preempt.decision import Hold
from extender.preempt.pending import PendingPreemptions
from extender.preempt.victims.harm import attributes_of
from extender.preempt.victims.obstacles import obstacles
from scoring.arrays import Bools, Floats, Ints


class Outlook(NamedTuple):
    """For the N nodes that could make room if nothing were protected."""

    nodes: Ints  # (N,) rows
    fits: Bools  # (N,) with no victims
    clear: Floats  # (N,) as in `Obstacles`
    ruled_out: Bools  # (N,) until its siblings are bound
    hold: Hold


def outlook(
    cluster: Cluster,
    protections: ProtectionIndex,
    preemptions: PendingPreemptions,
    incoming: Incoming,
    nodes: Ints,
    now: float,
) -> Outlook:
    nodes, nominated = admitting(cluster, incoming, nodes), preemptions.nominated()
    needs = needs_of(cluster, incoming, list(map(cluster.nodes.names.key, nodes.tolist())), nominated)
    attributes = attributes_of(cluster, protections, preemptions, incoming.pod, needs.pods, now)
    # Whether a member of a scheduling group can go shows only in an offer, so it is taken that it can.
    possible, clear, hold = obstacles(cluster, protections, attributes, needs, now)
    ruled_out = ruled_out_by_nominated(cluster, incoming, nodes[possible], nominated, preempting=True)
    return Outlook(
        nodes[possible], np.all(needs.need[possible] <= 0, axis=1), clear[possible], ruled_out, hold
    )
