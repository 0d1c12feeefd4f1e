"""What the stock scheduler would offer and pick.

Volume and device filters are not modelled. No reply to a real scheduler depends on this.
"""

import math
from collections import Counter
from collections.abc import Mapping
from itertools import repeat
from typing import NamedTuple

import numpy as np

from extender.cluster.mirror import Cluster
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.verbs.decision import Decision, Outcome
from extender.verbs.needs import needs_of
from extender.verbs.offer import Offer, victim_rows
from scoring.arrays import NONE


class Candidate(NamedTuple):
    victims: list[Pod]  # most important first
    violations: int


def candidates(cluster: Cluster, incoming: Incoming) -> dict[str, Candidate]:
    """DefaultPreemption's victims on every node where it finds some."""
    names = [name for name, node in cluster.nodes.records.items() if incoming.placement.admits(node)]
    needs = needs_of(cluster, incoming, names, cluster.pending.nominated.values())
    lower = cluster.pods.facts["priority"][needs.pods] < incoming.pod.priority
    slack = -needs.left_short(lower)
    pods = [cluster.pods.records[row] for row in needs.pods.tolist()]
    bounds = np.searchsorted(needs.node, np.arange(len(names) + 1))
    found = {}
    for node in np.flatnonzero(needs.usable & (slack >= 0).all(axis=1)):
        removed = [i for i in range(bounds[node], bounds[node + 1]) if lower[i]]
        removed.sort(key=lambda i: _importance(pods[i]))
        violating = _violating(cluster, {i: int(needs.pods[i]) for i in removed})
        for i in sorted(removed, key=lambda i: i not in violating):
            if (needs.gives[i] <= slack[node]).all():
                slack[node] -= needs.gives[i]
                removed.remove(i)
        if removed:
            found[names[node]] = Candidate([pods[i] for i in removed], len(violating.intersection(removed)))
    return found


def pick(cluster: Cluster, offer: Offer, violations: Mapping[str, int], favourite: str = "") -> Decision:
    """What the scheduler takes from an offer, as far as the mirror has its victims.

    The scheduler breaks a tie by chance, and here `favourite` wins it.
    """
    names, (rows, position) = list(offer), victim_rows(cluster, offer)
    rows, position = rows[rows != NONE], position[rows != NONE]
    if not len(rows):
        return Decision(Outcome.NO_VICTIMS)
    nodes, first, counts = np.unique(position, return_index=True, return_counts=True)
    priority, started = (cluster.pods.facts[name][rows] for name in ("priority", "started"))
    # Victims come most important first.
    ranks = (
        np.fromiter(map(violations.get, names, repeat(0)), np.float64)[nodes],
        priority[first],
        np.add.reduceat(priority + 2**31, first),
        counts,
        -started[first],
        nodes != (names.index(favourite) if favourite in offer else NONE),
    )
    best = nodes[np.lexsort(ranks[::-1])[0]]
    victims = tuple(cluster.pods.records[row] for row in rows[position == best].tolist())
    return Decision(Outcome.EVICT, names[best], victims, violations.get(names[best], 0))


def as_offer(found: dict[str, Candidate]) -> tuple[Offer, dict[str, int]]:
    """The victims' UIDs and the PDB violations, by node."""
    uids = {node: [victim.uid for victim in each.victims] for node, each in found.items()}
    return uids, {node: each.violations for node, each in found.items()}


def _importance(pod: Pod) -> tuple[int, float]:
    return -pod.priority, math.inf if pod.started is None else pod.started


def _violating(cluster: Cluster, rows: dict[int, int]) -> set[int]:
    """The keys of the pods that overspend a PDB, if all of them go in this order."""
    spent: Counter[str] = Counter()
    violating = set()
    for i, row in rows.items():
        for budget in cluster.budgets.covering(row):
            if budget.selector and cluster.pods.records[row].labels:
                spent[budget.key] += 1
                if spent[budget.key] > budget.allowed:
                    violating.add(i)
    return violating
