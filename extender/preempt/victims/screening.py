"""Leaving out the unoffered nodes and pods that cannot be in the best set. Fewer pods take less time."""

import math
import sys
from collections.abc import Callable

import numpy as np

from extender.kube.pod import Pod
from extender.model.default_preemption import Offer, victim_rows
from extender.policy.plugins.victims_view import VictimsView
from extender.policy.protection_index import ProtectionIndex
from extender.policy.workloads import Workloads
from extender.preempt.decision import Decision
from extender.preempt.request import NO_CEILING, Scope
from scoring.arrays import NONE, Floats
from scoring.plugins.costs import least_by_default
from scoring.screening import FREE, least_costs

FIRST_NODES = 400  # that are searched besides the offered ones, before any others
_ROUNDING = 1e-6  # of a cost: far more than the search's own


def screened(
    decide: Callable[[Scope], Decision],
    workloads: Workloads,
    protections: ProtectionIndex,
    preemptor: Pod,
    offer: Offer,
    scope: Scope,
) -> Decision:
    """Return what `decide(scope)` would, by trying narrower scopes first."""
    ceiling = _likely_priority(workloads, protections, offer)
    if ceiling == NO_CEILING:
        return decide(scope)
    least = _least_costs(workloads, protections, preemptor, ceiling)
    limit = np.partition(least, FIRST_NODES)[FIRST_NODES] if len(least) > FIRST_NODES else math.inf
    while True:
        decision = decide(scope._replace(ceiling=ceiling, nodes=least <= limit))
        if not decision.all_nodes:
            return decision
        cost, next_least = _cost_at(decision, ceiling), least[least > limit].min(initial=math.inf)
        if cost < next_least:
            return decision
        if next_least == math.inf:
            return decide(scope)
        limit = cost


def _likely_priority(workloads: Workloads, protections: ProtectionIndex, offer: Offer) -> int:
    """Return the lowest priority that an unprotected set of the offer reaches up to."""
    rows, position = victim_rows(workloads.cluster, offer)
    rows, position = rows[rows != NONE], position[rows != NONE]
    is_free = protections.protection(rows, workloads.now) == NONE
    priority = np.where(is_free, workloads.cluster.pods.facts["priority"][rows], NO_CEILING)
    firsts = np.flatnonzero(np.diff(position, prepend=NONE))
    return int(np.maximum.reduceat(priority, firsts).min(initial=NO_CEILING))


def _least_costs(workloads: Workloads, protections: ProtectionIndex, preemptor: Pod, priority: int) -> Floats:
    """Return, by node row, the least that victims of this priority cost there, with none higher.

    It goes by resources alone, since every other filter only needs more victims.
    """
    nodes, pods, cost = workloads.cluster.nodes, workloads.cluster.pods, protections.policy.preemption.cost
    priorities, staying = pods.facts["priority"], workloads.staying
    rows = np.flatnonzero((pods.serials > 0) & ((priorities <= priority) | ~staying))
    counts = staying[rows] & (priorities[rows] == priority)
    costs = np.where(counts, 0, FREE)  # nothing is known of another cost until it is called
    if cost.is_default and len(rows):
        view = VictimsView(workloads, preemptor, rows)
        costs = np.where(counts, least_by_default(view, cost.given), FREE)
    wanted, count = dict(preemptor.requests), nodes.names.limit
    short = np.column_stack(
        [
            pods.requested(name)[:count] - nodes.allocatable_of(name) + amount
            for name, amount in wanted.items()
        ]
    )
    return least_costs(pods.requests.sparse(rows, list(wanted)), pods.nodes_of(rows), costs, short)


def _cost_at(decision: Decision, priority: int) -> float:
    """Return what the victims of this priority cost. It is infinite if a higher priority might do better."""
    running = [pod for pod in decision.victims if pod.uid in decision.cost_parts]
    if not decision.victims or decision.overridden or decision.violations:
        return math.inf
    if any(pod.priority > priority for pod in running):
        return math.inf
    highest = [pod for pod in running if pod.priority == priority]
    if not highest:
        return FREE
    if any(pod.daemon for pod in highest):  # any other pods of its priority go first
        return sys.float_info.max
    return sum(sum(decision.cost_parts[pod.uid].values()) for pod in highest) * (1 + _ROUNDING)
