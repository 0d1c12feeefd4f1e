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
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.model.fit.filters import admitting
from extender.model.fit.needs import needs_of
from extender.preempt.decision import Decision, Outcome
from extender.preempt.offer import LEAST_SAMPLE, Offer, victim_rows
from scoring.arrays import NONE, Bools, Ints

SAMPLE_PERCENTAGE = 10  # the scheduler's default minCandidateNodesPercentage


class Candidate(NamedTuple):
    """The scheduler's victims on one node, and how many of them violate a PDB."""

    victims: list[Pod]  # most important first
    violations: int


def candidates(cluster: Cluster, incoming: Incoming) -> dict[str, Candidate]:
    """Return DefaultPreemption's victims on every node where it finds some."""
    names = list(
        map(cluster.nodes.names.key, admitting(cluster, incoming, cluster.nodes.all_rows()).tolist())
    )
    needs = needs_of(cluster, incoming, names, cluster.pending.nominated.values())
    priority, started = (cluster.pods.facts[name][needs.pods] for name in ("priority", "started"))
    lower = priority < incoming.pod.priority
    slack = -needs.left_short(lower)
    removed = np.flatnonzero(lower & (needs.usable & (slack >= 0).all(axis=1))[needs.node])
    removed = removed[np.lexsort((started[removed], -priority[removed], needs.node[removed]))]
    rows, node = needs.pods[removed], needs.node[removed]
    violating = _violating(cluster, rows, node)

    # Each node reprieves its violating pods first, then the others. All nodes take their nth turn at once.
    order = np.lexsort((~violating, node))
    turn = np.arange(len(node)) - np.searchsorted(node, node)
    is_victim = np.ones(len(node), np.bool_)
    for nth in range(turn.max(initial=-1) + 1):
        pods = order[turn == nth]
        pods = pods[(needs.gives[removed[pods]] <= slack[node[pods]]).all(axis=1)]
        slack[node[pods]] -= needs.gives[removed[pods]]
        is_victim[pods] = False

    victims: dict[int, list[Pod]] = {}
    for at, row in zip(node[is_victim].tolist(), rows[is_victim].tolist(), strict=True):
        victims.setdefault(at, []).append(cluster.pods.records[row])
    violations = np.bincount(node[is_victim & violating], minlength=len(names)).tolist()
    return {names[at]: Candidate(pods, violations[at]) for at, pods in victims.items()}


def sample(found: dict[str, Candidate], nodes: Sequence[str], offset: int) -> dict[str, Candidate]:
    """Return the candidates that the scheduler finds by default, if it tries these nodes from this one on."""
    wanted = max(LEAST_SAMPLE, len(nodes) * SAMPLE_PERCENTAGE // 100)
    clean: dict[str, Candidate] = {}
    violating: dict[str, Candidate] = {}
    for name in (name for name in chain(nodes[offset:], nodes[:offset]) if name in found):
        if len(kept := violating if found[name].violations else clean) < wanted:
            kept[name] = found[name]
        if clean and len(clean) + len(violating) >= wanted:
            break
    return clean | violating


def best_nodes(cluster: Cluster, offer: Offer, violations: Mapping[str, int]) -> list[str]:
    """Return the nodes of an offer that tie as the scheduler's pick, as far as the cache has its victims."""
    names, (rows, position) = list(offer), victim_rows(cluster, offer)
    rows, position = rows[rows != NONE], position[rows != NONE]
    if not len(rows):
        return []
    nodes, first, counts = np.unique(position, return_index=True, return_counts=True)
    priority, started = (cluster.pods.facts[name][rows] for name in ("priority", "started"))
    # Victims come most important first.
    ranks = (
        np.fromiter(map(violations.get, names, repeat(0)), np.float64)[nodes],
        priority[first],
        np.add.reduceat(priority + 2**31, first),
        counts,
        -started[first],
    )
    best = np.arange(len(nodes))
    for rank in ranks:
        best = best[rank[best] == rank[best].min()]
    return [names[at] for at in nodes[best].tolist()]


def pick(cluster: Cluster, offer: Offer, violations: Mapping[str, int], favourite: str = "") -> Decision:
    """Return the candidate that the scheduler would take from an offer. Here `favourite` wins a tie."""
    return pick_among(cluster, offer, violations, best_nodes(cluster, offer, violations), favourite)


def pick_among(
    cluster: Cluster, offer: Offer, violations: Mapping[str, int], best: list[str], favourite: str
) -> Decision:
    if not best:
        return Decision(Outcome.NO_VICTIMS)
    node, pods = favourite if favourite in best else best[0], cluster.pods
    victims = tuple(pods.records[pods.rows[uid]] for uid in offer[node] if uid in pods.rows)
    return Decision(Outcome.EVICT, node, victims, violations.get(node, 0))


def as_offer(found: dict[str, Candidate]) -> tuple[Offer, dict[str, int]]:
    """The victims' UIDs and the PDB violations, by node."""
    uids = {node: [victim.uid for victim in each.victims] for node, each in found.items()}
    return uids, {node: each.violations for node, each in found.items()}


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
