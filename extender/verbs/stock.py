"""What the stock scheduler would offer and pick.

Volume and device filters are not modelled. No reply to a real scheduler depends on this.
"""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from extender.cluster.mirror import Cluster
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.verbs.decision import Decision, Outcome
from extender.verbs.needs import needs_of
from extender.verbs.offer import Offer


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


def as_offered(cluster: Cluster, offer: Offer, violations: Mapping[str, int]) -> dict[str, Candidate]:
    """A real scheduler's candidates, as far as the mirror has their victims."""
    rows, records = cluster.pods.rows, cluster.pods.records
    known = {node: [records[rows[uid]] for uid in uids if uid in rows] for node, uids in offer.items()}
    return {node: Candidate(victims, violations.get(node, 0)) for node, victims in known.items() if victims}


def pick(offer: dict[str, Candidate], favourite: str = "") -> Decision:
    """What the scheduler takes from an offer. It breaks a tie by chance, and here `favourite` wins it."""

    def rank(name: str) -> tuple[float, ...]:
        victims, violations = offer[name]
        total = sum(victim.priority + 2**31 for victim in victims)
        started = _importance(victims[0])[1]
        return violations, victims[0].priority, total, len(victims), -started, name != favourite

    if not offer:
        return Decision(Outcome.NO_VICTIMS)
    node = min(offer, key=rank)
    return Decision(Outcome.EVICT, node, tuple(offer[node].victims), offer[node].violations)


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
