"""Validating the scheduler's offer against the cache. Where they disagree, one of them is behind."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, compress, repeat
from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.storage import ints
from extender.kube.pod import Pod
from extender.kube.resources import MAX_AMOUNT
from extender.verbs.fit.needs import Needs
from extender.verbs.preempt.decision import Mismatch, Unknown
from extender.verbs.preempt.pending import PendingPreemption
from scoring.arrays import NONE, Bools, Ints

Offer = Mapping[str, Sequence[str]]  # the UIDs of the scheduler's victims, by node name

BIND_TIMEOUT = 600  # seconds: how long the scheduler holds a pod's room while its volumes bind, by default


class Known(NamedTuple):
    """An offer, split into the part that the cache knows and the part that it lacks."""

    names: list[str]  # of the nodes for which the cache has the node and all the victims
    victims: Bools  # by pod row
    unknown: list[Unknown]  # one for each other node


def victim_rows(cluster: Cluster, offer: Offer) -> tuple[Ints, Ints]:
    """Return the row of every offered victim (NONE if the cache lacks it), and the position of its node."""
    counts = ints(map(len, offer.values()))
    rows = ints(map(cluster.pods.rows.get, chain.from_iterable(offer.values()), repeat(NONE)))
    return rows, np.repeat(np.arange(len(counts)), counts)


def look_up(cluster: Cluster, offer: Offer) -> Known:
    names, (rows, position) = list(offer), victim_rows(cluster, offer)
    nodes, there = cluster.nodes.rows(names), rows != NONE
    there[there] = cluster.pods.nodes_of(rows[there]) == nodes[position[there]]
    unknown = {i: Unknown(names[i], None) for i in np.flatnonzero(nodes == NONE).tolist()}
    uids = list(chain.from_iterable(offer.values())) if not there.all() else []
    for at in np.flatnonzero(~there).tolist():
        # A victim that we saw go is no mystery: the scheduler is the one behind.
        if uids[at] not in cluster.departed:
            unknown.setdefault(int(position[at]), Unknown(names[position[at]], uids[at]))
    is_known, victims = np.ones(len(names), np.bool_), np.zeros(len(cluster.pods.facts), np.bool_)
    is_known[list(unknown)] = False
    victims[rows[there & is_known[position]]] = True
    return Known(list(compress(names, is_known.tolist())), victims, [unknown[i] for i in sorted(unknown)])


def validate(
    cluster: Cluster,
    pod: Pod,
    known: Known,
    needs: Needs,
    pending: Collection[PendingPreemption],
    now: float,
) -> tuple[Mismatch | None, Bools]:
    """Return why the cache and the scheduler disagree, if they do, and on which nodes.

    On a node that our own recent replies are changing, the two views are expected to differ, which says
    nothing about the other nodes. The same goes for a node with a pod that we could not read.
    """
    offered = known.victims[needs.pods]
    short = needs.left_short(offered)
    gives = needs.gives[offered]
    spare = np.zeros(len(known.names), np.bool_)
    spare[needs.node[offered][((gives == 0) | (short[needs.node[offered]] + gives <= 0)).all(axis=1)]] = True
    too_few = (np.delete(short, needs.unenforced, axis=1) > 0).any(axis=1)

    blind = needs.count_by_node(cluster.pods.facts["unreadable"][needs.pods]) > 0
    busy = {each.preemptor.nominated_node for each in pending}
    excused = blind | among(known.names, busy)
    # Where our victims have just gone, a scheduler that still sees them offers more than is needed.
    emptied = {victim.node for each in pending for victim in each.victims if victim.uid in cluster.departed}
    spare &= ~among(known.names, emptied)
    unknown = [each for each in known.unknown if each.node not in busy]

    mismatch: Mismatch | None
    if unknown:
        mismatch = Mismatch.UNKNOWN_NODE if unknown[0].uid is None else Mismatch.UNKNOWN_POD
    elif (too_few & ~excused).any():
        mismatch = Mismatch.TOO_FEW_VICTIMS
    elif (spare & ~excused).any():
        mismatch = Mismatch.SPARE_VICTIM
    elif claimants(cluster, pod, now):
        mismatch = Mismatch.PENDING_CLAIM
    else:
        mismatch = None
    return mismatch, too_few | spare | blind


def claimants(cluster: Cluster, pod: Pod, now: float) -> list[Pod]:
    """Return the other unbound pods that may be holding room on some node while their claims bind."""
    return [
        other
        for other in cluster.pending.claiming.values()
        if other.uid != pod.uid and _is_recent(other, now)
    ]


def allowing_for(hidden: Iterable[Pod], needs: Needs, offered: Bools, nodes: Bools) -> Needs:
    """On these nodes, raise the needs to what they would be if all the hidden pods were there.

    The offered set is enough whichever of them are, so no need has to be more than it gives.
    """
    requests = [dict(pod.requests) for pod in hidden]
    extra = ints(min(sum(each.get(name, 0) for each in requests), MAX_AMOUNT) for name in needs.resources)
    freed, need = needs.need - needs.left_short(offered), needs.need.copy()
    need[nodes, : len(extra)] = np.minimum(need[:, : len(extra)] + extra, freed[:, : len(extra)])[nodes]
    return needs._replace(need=need)


def waive_unadvertised(cluster: Cluster, names: Sequence[str], needs: Needs) -> Needs:
    """Drop the need for an extended resource on the offered nodes that have none of it.

    The scheduler cannot be counting it: it was told to ignore it, or DRA provides it.
    """
    allocatable = cluster.nodes.allocatable.amounts(cluster.nodes.rows(names), needs.resources)
    extended = np.array(["/" in name for name in needs.resources])
    need = needs.need.copy()
    need[:, : len(extended)][extended & (allocatable == 0)] = 0
    return needs._replace(need=need)


def among(names: list[str], some: set[str]) -> Bools:
    return np.fromiter(map(some.__contains__, names), np.bool_) if some else np.zeros(len(names), np.bool_)


def _is_recent(pod: Pod, now: float) -> bool:
    return pod.created is None or now - pod.created < BIND_TIMEOUT
