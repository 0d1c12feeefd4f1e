"""The nodes on which a preemptor's victims are searched for, and what the search may do on each."""

from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.model.default_preemption import Offer
from extender.model.fit.attach_limits import ATTACH_LIMIT
from extender.model.fit.filters import admitting, ruled_out_by
from extender.model.fit.needs import Needs, needs_of
from extender.preempt.decision import Mismatch, Unknown
from extender.preempt.offer import among, look_up
from extender.preempt.request import NO_CEILING, Scope
from extender.preempt.victims import assumed
from extender.preempt.victims.mismatch import validate
from extender.preempt.victims.uncounted import waive_uncounted
from scoring.arrays import Bools


class Candidates(NamedTuple):
    """N nodes, the offered ones first, and the P pods on them."""

    names: list[str]
    offered_nodes: int
    offered: Bools  # (P,) the scheduler's victims
    modelled: Needs  # by the cache alone
    cautious: Needs  # with what the cache cannot see allowed for
    limited: Bools  # (N,) only its offered set may be chosen
    nameable: Bools  # (P,) false if only the scheduler can tell whether it may be evicted
    mismatches: dict[str, Mismatch]  # by node
    everywhere: Mismatch | None  # the cause, if every node is limited
    unknown: list[Unknown]
    uncounted: frozenset[str]  # the preemptor's resources that the scheduler was seen not to count
    all_nodes: bool  # the nodes that were not offered are among them

    def mismatch_on(self, name: str) -> Mismatch | None:
        return self.mismatches.get(name, self.everywhere)


def candidates_for(
    cluster: Cluster, incoming: Incoming, offer: Offer, scope: Scope, now: float
) -> Candidates:
    pod, known = incoming.pod, look_up(cluster, offer)
    count, keeps = len(known.names), scope.keeps_victims_of(pod)
    all_nodes = scope.all_nodes and bool(offer) and not keeps and cluster.knows_filters_of(pod)
    names = known.names + (_others(cluster, incoming, offer, scope) if all_nodes else [])
    # The victims of a recent reply cost nothing, whatever their priority.
    busy = {each.preemptor.nominated_node for each in cluster.expected.preemptions().values()}
    is_other = np.arange(len(names)) >= count
    ceilings = np.where(is_other & ~among(names, busy), scope.ceiling, NO_CEILING) if all_nodes else None
    counted = needs_of(cluster, incoming, names, ceilings)
    offered = known.victims[counted.pods]

    modelled = waive_uncounted(cluster, pod, known.names, counted, offered)
    waived = (modelled.need != counted.need).any(axis=0)
    uncounted = frozenset(
        name for name, is_waived in zip(counted.resources, waived, strict=False) if is_waived
    )
    placed = assumed.on_known_nodes(cluster, pod)
    hosts_placed = among(names, {each.nominated_node for each in placed})
    modelled, for_volumes = _for_volumes(cluster, pod, modelled, offered, ~is_other, hosts_placed)

    held = assumed.held_by(placed, pod, names, modelled)
    unseen = assumed.with_unseen_claims(cluster, pod, modelled, now)
    if all_nodes:  # on an offered node, such a pod shows as a mismatch
        held[count:] += assumed.being_bound(cluster, pod, modelled, placed)[count:]
    cautious = assumed.allowing_for(held + unseen, pod, modelled, offered, count).insisting_on(for_volumes)

    limited, mismatches, is_general = validate(cluster, pod, known, cautious.first(count))
    everywhere = (
        Mismatch.EARLIER_EXTENDER if keeps else next(iter(mismatches.values())) if is_general else None
    )
    for i in np.flatnonzero(np.any(unseen[:count], axis=1)):
        mismatches.setdefault(names[i], Mismatch.PENDING_CLAIM)

    # The scheduler would not have called if the pod fitted on another node, so it has placed a pod there that
    # the cache has yet to see bound. For spread and affinity, that pod counts on other nodes too.
    seems_to_fit = is_other & modelled.usable & (modelled.need <= 0).all(axis=1)
    looks_beyond_node = incoming.spread or pod.affinity.required or pod.affinity.required_anti
    all_nodes &= not (looks_beyond_node and seems_to_fit.any())
    # Something else decides where a resource that the scheduler does not count can be had.
    all_nodes &= not (everywhere or uncounted)
    skipped = seems_to_fit | (modelled.count_by_node(cluster.pods.facts["is_uncertain"][modelled.pods]) > 0)
    if all_nodes:  # only an offer would show whether they hold their room
        skipped |= np.any(assumed.held_by(assumed.perhaps_placed(cluster, pod), pod, names, modelled), axis=1)
    if all_nodes and placed:  # only their requests are in the needs
        skipped |= hosts_placed & bool(pod.ports or pod.has_volumes)
        skipped |= ruled_out_by(placed, cluster, incoming, modelled.nodes, preempting=True)
    usable = modelled.usable & (~is_other | (all_nodes & ~skipped))

    # Only the scheduler knows a group's priority, and whether it must go as a whole. And if it has given up
    # an assumed pod, a reply that names it fails.
    nameable = ~(cluster.pods.facts["grouped"][modelled.pods] | cluster.pods.facts["assumed"][modelled.pods])
    if not nameable.all():
        nameable |= offered & ~among(names, known.spanning)[modelled.node]
    return Candidates(
        names,
        count,
        offered,
        modelled._replace(usable=usable),
        cautious._replace(usable=usable),
        np.append(limited | keeps, np.zeros(len(names) - count, np.bool_)),
        nameable,
        mismatches,
        everywhere,
        known.unknown,
        uncounted,
        all_nodes,
    )


def _others(cluster: Cluster, incoming: Incoming, offer: Offer, scope: Scope) -> list[str]:
    nodes = cluster.nodes.all_rows()
    if scope.nodes is not None:
        nodes = nodes[scope.nodes[nodes]]
    is_left_out = np.isin(nodes, cluster.nodes.rows(list(offer)))
    return list(map(cluster.nodes.names.key, admitting(cluster, incoming, nodes[~is_left_out]).tolist()))


def _for_volumes(
    cluster: Cluster, pod: Pod, needs: Needs, offered: Bools, is_offered: Bools, hosts_placed: Bools
) -> tuple[Needs, Bools]:
    """Return the needs, and the offered victims that stay victims because their volumes may be in the way."""
    if not pod.has_volumes:
        return needs, np.zeros_like(offered)
    holders = offered & (cluster.pods.facts["volumes"][needs.pods] > 0)
    columns = [i for i, name in enumerate(needs.resources + needs.conflicts) if name.startswith(ATTACH_LIMIT)]
    # The offered victims can free a volume between them, which none of them is said to give.
    shared = is_offered & (needs.left_short(offered)[:, columns] > 0).any(axis=1)
    need = needs.need.copy()
    need[np.flatnonzero(shared)[:, None], columns] = 0
    unsure = (hosts_placed & bool(columns)) | (not cluster.volumes.knows(pod))
    return needs._replace(need=need).insisting_on(holders & shared[needs.node]), holders & unsure[needs.node]
