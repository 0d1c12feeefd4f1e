"""A preempt call, as the server hands it over, and what its decision may do."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.pod import Pod
from extender.model.default_preemption import Offer
from scoring.arrays import NONE, Bools, Ints

EVERY_POD = "all"  # in place of a resource's name, which always has a slash
NO_CEILING = 2**31


class Scope(NamedTuple):
    """What a decision may do. The default is for a config of which nothing is known, and a first call."""

    # These come from the scheduler's config, by the query of the verb's URL.
    all_nodes: bool = False  # the offer is a sample, and the other nodes may be searched too
    # An earlier extender approves the victims of pods that request one of these resources.
    keep: frozenset[str] = frozenset()
    is_modelled: bool = False  # each of the scheduler's filters is, so a node that was not offered will do

    # These come from the preemptor's earlier calls.
    may_evict: bool = True  # false during its backoff, when only terminating pods may be named
    may_await_siblings: bool = True  # false once it has waited for them long enough
    may_await_members: bool = True  # of its gang
    first_failure: float = -math.inf  # `preemption.delay` counts from it; seconds since the epoch

    # Screening sets these two, for the nodes that were not offered.
    ceiling: int = NO_CEILING  # the highest priority of a victim
    nodes: Bools | None = None  # by row: the only ones that are worth searching
    # These are for a gang's member, as UIDs.
    spared: Collection[str] = ()  # the bound members
    victims: Collection[str] | None = None  # those of the plan: no other running pod may be chosen

    def may_name(self, cluster: Cluster, rows: Ints) -> Bools:
        """Mark those of these pod rows that `spared` and `victims` allow."""

        def among(uids: Collection[str]) -> Bools:
            return np.isin(rows, [cluster.pods.rows.get(uid, NONE) for uid in uids])

        return ~among(self.spared) & (True if self.victims is None else among(self.victims))

    def keeps_victims_of(self, pod: Pod) -> bool:
        return EVERY_POD in self.keep or not self.keep.isdisjoint(dict(pod.requests))


OFFERED_NODES = Scope()


class PreemptRequest(NamedTuple):
    """The preemptor, and the scheduler's victims on each candidate node."""

    pod: object  # its JSON; shadow mode passes the offer through even if this cannot be read
    offer: Offer
    violations: dict[str, int]  # of PDBs, by node
    field: str  # of the request, which held the offer
    scope: Scope
