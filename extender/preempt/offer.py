"""The scheduler's offer, and finding its nodes and victims in the cache."""

from collections.abc import Collection
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.model.default_preemption import Offer, victim_rows
from extender.preempt.decision import Unknown
from scoring.arrays import NONE, Bools


class Known(NamedTuple):
    """An offer, split into the part that the cache knows and the part that it lacks."""

    names: list[str]  # of the nodes for which the cache has the node and all the victims
    victims: Bools  # by pod row
    unknown: list[Unknown]  # one for each other node
    spanning: set[str]  # the nodes whose victims include members of a scheduling group on other nodes


def look_up(cluster: Cluster, offer: Offer) -> Known:
    names, (rows, position) = list(offer), victim_rows(cluster, offer)
    nodes, there = cluster.nodes.rows(names), rows != NONE
    there[there] = cluster.pods.nodes_of(rows[there]) == nodes[position[there]]
    unknown = {i: Unknown(names[i], None) for i in np.flatnonzero(nodes == NONE).tolist()}
    uids, spanning = list(chain.from_iterable(offer.values())) if not there.all() else [], set()
    for at in np.flatnonzero(~there).tolist():
        if rows[at] != NONE and cluster.pods.facts["grouped"][rows[at]]:
            spanning.add(names[position[at]])
        elif uids[at] not in cluster.departed:  # if we saw it go, the scheduler is the one behind
            unknown.setdefault(int(position[at]), Unknown(names[position[at]], uids[at]))
    is_known, victims = np.ones(len(names), np.bool_), np.zeros(len(cluster.pods.serials), np.bool_)
    is_known[list(unknown)] = False
    victims[rows[there & is_known[position]]] = True
    known = list(compress(names, is_known.tolist()))
    return Known(known, victims, [unknown[i] for i in sorted(unknown)], spanning)


def among(names: list[str], some: Collection[str]) -> Bools:
    return np.fromiter(map(some.__contains__, names), np.bool_) if some else np.zeros(len(names), np.bool_)
