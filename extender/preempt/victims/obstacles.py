"""Which protections keep a preemptor off each node, and until when."""

import math
from collections import Counter
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.model.fit.needs import Needs
from extender.policy.model import BuiltIn
from extender.policy.protection_index import ProtectionIndex
from extender.preempt.decision import Hold
from extender.preempt.victims.harm import VictimAttributes
from scoring.arrays import NONE, Bools, Floats, Ints
from scoring.fit import totals_by_node

MAX_BUDGETS = 10  # that a record names


class Obstacles(NamedTuple):
    """For N nodes."""

    possible: Bools  # (N,) the node could make room, if nothing were protected
    free_at: Floats  # (N,) from when it can, in seconds since the epoch: -inf if it can now, inf if never
    hold: Hold  # empty if some node can make room now, or if no protection is the cause


def obstacles(
    cluster: Cluster, protections: ProtectionIndex, attributes: VictimAttributes, needs: Needs, now: float
) -> Obstacles:
    possible = needs.usable & (needs.left_short(attributes.eligible) <= 0).all(axis=1)
    pods = np.flatnonzero(attributes.eligible & possible[needs.node])
    # By pod: the number of the protection in the way, and when the pod may be evicted.
    rule, ends = np.full(len(needs.pods), NONE), np.full(len(needs.pods), math.inf)
    ends[pods] = -math.inf
    kept = pods[~protections.passable(attributes.overrides)[attributes.protection[pods]]]
    rule[kept] = attributes.protection[kept]
    ends[kept] = protections.ends(attributes.rows[kept], attributes.overrides, now)
    over = _over_budget(attributes, needs, pods, ends)
    ends[list(over)], rule[list(over)] = math.inf, len(protections.names)

    free_at = np.where(possible, _earliest(needs, ends), math.inf)
    if not possible.any() or (soonest := float(free_at.min())) <= now:
        return Obstacles(possible, free_at, Hold())
    causes = _causes(needs, attributes.eligible, rule, ends)
    names = [*protections.names, BuiltIn.BUDGET]
    spent = {number for pod, number in over.items() if causes[pod]}
    budgets = (
        sorted(key for key, number in cluster.budgets.numbers.items() if number in spent) if spent else []
    )
    rules = sorted(str(names[number]) for number in np.unique(rule[causes]).tolist())
    hold = Hold(tuple(rules), soonest if soonest < math.inf else None, tuple(budgets[:MAX_BUDGETS]))
    return Obstacles(possible, free_at, hold)


def _over_budget(attributes: VictimAttributes, needs: Needs, pods: Ints, ends: Floats) -> dict[int, int]:
    """Give each hard PDB's disruptions to a node's first free, largest pods. Map the others to their PDB."""
    if BuiltIn.BUDGET in attributes.overrides or not attributes.hard.any():
        return {}
    pods = pods[ends[pods] < math.inf]
    size = (needs.gives[pods] / needs.need.clip(min=1)[needs.node[pods]]).clip(max=1)
    pods = pods[np.lexsort((-(size * (needs.need > 0)[needs.node[pods]]).sum(axis=1), ends[pods]))]
    spent: Counter[tuple[int, int]] = Counter()
    over = {}
    for pod, pairs in groupby(attributes.spending(pods), key=itemgetter(0)):
        hard = [(needs.node[pod], budget) for _, budget in pairs if attributes.hard[budget]]
        if used_up := [budget for node, budget in hard if spent[node, budget] >= attributes.allowed[budget]]:
            over[pod] = used_up[0]
        else:
            spent.update(hard)
    return over


def _earliest(needs: Needs, ends: Floats) -> Floats:
    """Return, by node, the first time at which the pods that may be evicted give all that is needed."""
    short = needs.left_short(ends == -math.inf)
    earliest = np.where((short <= 0).all(axis=1), -math.inf, math.inf)
    timed = np.flatnonzero(np.isfinite(ends))
    timed = timed[np.lexsort((ends[timed], needs.node[timed]))]
    node, before = needs.node[timed], np.cumsum(needs.gives[timed], axis=0) - needs.gives[timed]
    given = before + needs.gives[timed] - before[np.searchsorted(node, node)]  # a running total on each node
    enough = (given >= short[node]).all(axis=1)
    np.minimum.at(earliest, node[enough], ends[timed][enough])
    return earliest


def _causes(needs: Needs, eligible: Bools, rule: Ints, ends: Floats) -> Bools:
    """Mark the protected pods of rules that would have to be lifted, where none of those could be left.

    As the scheduler reprieves victims, each node puts back one rule at a time, the longest lasting first.
    """
    slack = -needs.left_short(eligible)
    causes: Bools = rule != NONE
    protected = np.flatnonzero(causes)
    protected = protected[np.argsort(rule[protected], kind="stable")]
    groups = np.split(protected, np.flatnonzero(np.diff(rule[protected])) + 1)
    for pods in sorted(groups, key=lambda pods: -ends[pods].max(initial=-math.inf)):
        taken = totals_by_node(needs.gives[pods], needs.node[pods], len(slack))
        put_back = np.all(taken <= slack, axis=1)
        slack[put_back] -= taken[put_back]
        causes[pods[put_back[needs.node[pods]]]] = False
    return causes
