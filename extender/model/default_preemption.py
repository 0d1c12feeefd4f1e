"""A model of DefaultPreemption: what the stock scheduler would offer, and what it picks from an offer.

Devices are not modelled. No victim that we name comes from here. But a reply may not rank below the
scheduler's choice, and shadow mode goes by that choice when it answers a repeat call with no victims.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.storage import ints
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.model.fit.filters import admitting
from extender.model.fit.needs import Needs, needs_of
from scoring.arrays import NONE, Bools, Floats, Ints
from scoring.victims.reprieve import reprieve

Offer = Mapping[str, Sequence[str]]  # the UIDs of the scheduler's victims, by node name

MIN_CANDIDATE_NODES = 100  # the scheduler's default minCandidateNodesAbsolute. A smaller offer is complete
MIN_CANDIDATE_PERCENTAGE = 10  # its default minCandidateNodesPercentage


class Candidate(NamedTuple):
    """The scheduler's victims on one node, and how many of them violate a PDB."""

    node: str
    victims: tuple[Pod, ...]  # most important first
    violations: int


NO_CANDIDATE = Candidate("", (), 0)


def candidates(cluster: Cluster, incoming: Incoming, nodes: Ints | None = None) -> dict[str, Candidate]:
    """Return DefaultPreemption's victims on each of these node rows, or of all, where it finds some."""
    nodes = admitting(cluster, incoming, cluster.nodes.all_rows() if nodes is None else nodes)
    names = list(map(cluster.nodes.names.key, nodes.tolist()))
    needs = needs_of(cluster, incoming, names, in_tree_only=True)
    lower = cluster.pods.facts["priority"][needs.pods] < incoming.pod.priority
    can_make_room = needs.usable & (needs.left_short(lower) <= 0).all(axis=1)
    removed = _by_importance(cluster, needs, np.flatnonzero(lower & can_make_room[needs.node]))
    violating = np.zeros(len(needs.pods), np.bool_)
    violating[removed] = _violating(cluster, needs.pods[removed], needs.node[removed])

    # The pods that would violate a PDB are put back first.
    order = removed[np.argsort(~violating[removed], kind="stable")]
    is_victim = _victims(needs, order, gone=lower, stays=np.zeros_like(lower))
    victims: dict[int, list[Pod]] = {}
    chosen = removed[is_victim[removed]]
    for at, row in zip(needs.node[chosen].tolist(), needs.pods[chosen].tolist(), strict=True):
        victims.setdefault(at, []).append(cluster.pods.records[row])
    violations = needs.count_by_node(is_victim & violating).tolist()
    return {names[at]: Candidate(names[at], tuple(pods), violations[at]) for at, pods in victims.items()}


def would_reprieve(cluster: Cluster, pod: Pod, needs: Needs, offered: Bools) -> Bools:
    """Mark the nodes where the scheduler would have put an offered victim back, by what the cache shows.

    A pod whose turn is not known is taken to come before the victim: one that ties with it, has a PDB, or has
    the priority of its group.
    """
    facts = cluster.pods.facts
    start, stop, _ = cluster.budgets.of_pods(needs.pods)
    is_single = ~facts["grouped"][needs.pods]
    has_known_turn = (facts["priority"][needs.pods] < pod.priority) & (start == stop) & is_single
    removed = np.append(np.flatnonzero(has_known_turn & ~offered), np.flatnonzero(offered & is_single))
    order = _by_importance(cluster, needs, removed)
    is_victim = _victims(needs, order, gone=has_known_turn | offered, stays=~offered)
    return needs.count_by_node(offered & is_single & ~is_victim) > 0


def sample(found: dict[str, Candidate], nodes: Sequence[str], offset: int) -> dict[str, Candidate]:
    """Return the candidates that the scheduler finds by default, if it tries these nodes from this one on."""
    wanted = max(MIN_CANDIDATE_NODES, len(nodes) * MIN_CANDIDATE_PERCENTAGE // 100)
    clean: dict[str, Candidate] = {}
    violating: dict[str, Candidate] = {}
    for name in (name for name in chain(nodes[offset:], nodes[:offset]) if name in found):
        kept = violating if found[name].violations else clean
        if len(kept) < wanted:
            kept[name] = found[name]
        if clean and len(clean) + len(violating) >= wanted:
            break
    return clean | violating


def as_offer(found: dict[str, Candidate]) -> tuple[Offer, dict[str, int]]:
    """The victims' UIDs and the PDB violations, by node."""
    uids = {node: [victim.uid for victim in each.victims] for node, each in found.items()}
    return uids, {node: each.violations for node, each in found.items()}


def victim_rows(cluster: Cluster, offer: Offer) -> tuple[Ints, Ints]:
    """Return the row of every offered victim (NONE if the cache lacks it), and the position of its node."""
    counts = ints(map(len, offer.values()))
    rows = ints(map(cluster.pods.rows.get, chain.from_iterable(offer.values()), repeat(NONE)))
    return rows, np.repeat(np.arange(len(counts)), counts)


def best_nodes(cluster: Cluster, offer: Offer, violations: Mapping[str, int]) -> list[str]:
    """Return the nodes of an offer that tie as the scheduler's pick, as far as the cache has its victims."""
    nodes, ranks = _ranks(cluster, offer, violations)
    best = np.arange(len(nodes))
    for rank in ranks:
        best = best[rank[best] == rank[best].min()]
    names = list(offer)
    return [names[at] for at in nodes[best].tolist()]


def ranks_of(cluster: Cluster, found: dict[str, Candidate]) -> dict[str, tuple[float, ...]]:
    """Return a key for each node, of which the scheduler picks the least."""
    nodes, ranks = _ranks(cluster, *as_offer(found))
    names = list(found)
    keys = zip(*(rank.tolist() for rank in ranks), strict=True)
    return {names[at]: key for at, key in zip(nodes.tolist(), keys, strict=True)}


def _ranks(cluster: Cluster, offer: Offer, violations: Mapping[str, int]) -> tuple[Ints, list[Floats | Ints]]:
    """Return the positions of the nodes that have victims, and what the scheduler ranks them by."""
    rows, position = victim_rows(cluster, offer)
    position = position[rows != NONE]
    rows = rows[rows != NONE]
    if not len(rows):
        return ints(), []
    nodes, first, counts = np.unique(position, return_index=True, return_counts=True)
    priority = cluster.pods.facts["priority"][rows]
    # Victims come most important first.
    return nodes, [
        np.fromiter(map(violations.get, offer, repeat(0)), np.float64)[nodes],
        priority[first],
        np.add.reduceat(priority + 2**31, first),
        counts,
        -cluster.pods.facts["started"][rows[first]],
    ]


def pick(cluster: Cluster, offer: Offer, violations: Mapping[str, int], favourite: str = "") -> Candidate:
    """Return the candidate that the scheduler would take from an offer. Here `favourite` wins a tie."""
    return pick_among(cluster, offer, violations, best_nodes(cluster, offer, violations), favourite)


def pick_among(
    cluster: Cluster, offer: Offer, violations: Mapping[str, int], best: list[str], favourite: str
) -> Candidate:
    if not best:
        return NO_CANDIDATE
    node = favourite if favourite in best else best[0]
    pods = cluster.pods
    victims = tuple(pods.records[pods.rows[uid]] for uid in offer[node] if uid in pods.rows)
    return Candidate(node, victims, violations.get(node, 0))


def _by_importance(cluster: Cluster, needs: Needs, pods: Ints) -> Ints:
    """Sort these positions in `needs.pods` by node, highest priority and earliest start. Ties stay."""
    rows = needs.pods[pods]
    facts = cluster.pods.facts
    return pods[np.lexsort((facts["started"][rows], -facts["priority"][rows], needs.node[pods]))]


def _victims(needs: Needs, order: Ints, gone: Bools, stays: Bools) -> Bools:
    """Take off the pods that are `gone`, and put back those at the positions in `order`. Mark the misfits."""
    is_victim = np.zeros(len(needs.pods), np.bool_)
    is_victim[order] = reprieve(needs.gives[order], needs.node[order], stays[order], -needs.left_short(gone))
    return is_victim


def _violating(cluster: Cluster, rows: Ints, node: Ints) -> Bools:
    """Mark the pods that violate a PDB, if the pods of each node are evicted in this order."""
    spent: Counter[tuple[int, str]] = Counter()
    violating = np.zeros(len(rows), np.bool_)
    start, stop, _ = cluster.budgets.of_pods(rows)
    for i in np.flatnonzero(start < stop).tolist():
        for budget in cluster.budgets.covering(int(rows[i])):
            if budget.selector and cluster.pods.records[int(rows[i])].labels:
                spent[node[i], budget.key] += 1
                violating[i] |= spent[node[i], budget.key] > budget.allowed
    return violating
