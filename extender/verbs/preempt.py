"""The preempt verb. The scheduler deletes whatever this names, unchecked."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from extender.cluster.mirror import Cluster
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.verbs.harm import problem_for
from extender.verbs.ledger import Ledger, Promise, is_settled
from extender.verbs.needs import needs_of
from extender.verbs.offer import Doubt, Offer, Unknown, audit, look_up, waive_unadvertised
from scoring.arrays import NONE, Ints
from scoring.victims.problem import Problem
from scoring.victims.search import least_harmful

# For one request, over all its nodes. A count and not a time, so that answers can be repeated.
SEARCH_STEPS = 200_000


class Outcome(StrEnum):
    EVICT = "evict"
    NEVER = "preemption-policy-never"
    NOT_PENDING = "preemptor-not-pending"
    AWAITING_VICTIMS = "awaiting-victims"
    FITS = "fits-without-victims"
    NO_VICTIMS = "no-victims-will-do"
    UNCONFIRMED = "victims-unconfirmed"


class Decision(NamedTuple):
    outcome: Outcome
    node: str = ""
    victims: tuple[Pod, ...] = ()  # highest priority first
    violations: int = 0  # of PDBs
    exact: bool = True  # false if the search ran out of steps
    doubt: Doubt | None = None  # why only the offered sets were considered
    unknown: Unknown | None = None  # the first part of the offer that the mirror lacks


def preempt(cluster: Cluster, ledger: Ledger, incoming: Incoming, offer: Offer, now: float) -> Decision:
    pod = incoming.pod
    if not incoming.may_preempt:
        return Decision(Outcome.NEVER)
    if pod.due is not None or is_settled(cluster, pod.uid):
        return Decision(Outcome.NOT_PENDING)
    promises = ledger.open(cluster, now)
    nominated = (cluster.pending.nominated | {uid: each.preemptor for uid, each in promises.items()}).values()
    if pod.uid in promises and _must_wait(cluster, incoming, promises[pod.uid], nominated):
        return Decision(Outcome.AWAITING_VICTIMS)

    known = look_up(cluster, offer)
    needs = needs_of(cluster, incoming, known.names, nominated)
    offered = known.victims[needs.pods]
    if pod.attaches:
        # Volume and device filters are not modelled. Any of these may have been chosen for their sake.
        needs = needs.insisting_on(offered & cluster.pods.facts["attaches"][needs.pods])

    doubt, as_offered = audit(cluster, pod, known, needs, promises.values(), now)
    needs = waive_unadvertised(cluster, known.names, needs) if doubt else needs
    needs = needs.insisting_on(offered & as_offered[needs.node])
    refusal = Decision(Outcome.NO_VICTIMS, doubt=doubt, unknown=next(iter(known.unknown), None))
    if (needs.usable & (needs.need <= 0).all(axis=1)).any():
        # Room has come free since the scheduler looked, and that event will make it try again.
        return refusal._replace(outcome=Outcome.FITS)

    # An unusable node is left with a need and no pods to meet it.
    needs.need[~needs.usable, 0] = 1
    considered = needs.usable[needs.node] & (offered | ~as_offered[needs.node])
    problem, rows = problem_for(cluster, pod, needs, offered, considered, promises.values(), now)
    node, chosen, exact = least_harmful(problem, SEARCH_STEPS)
    if node == NONE:
        return refusal
    victims = (cluster.pods.records[row] for row in rows[chosen].tolist())
    return refusal._replace(
        outcome=Outcome.EVICT,
        node=known.names[node],
        victims=tuple(sorted(victims, key=lambda victim: (-victim.priority, victim.full_name))),
        violations=_violators(problem, chosen),
        exact=exact,
    )


def _must_wait(cluster: Cluster, incoming: Incoming, promise: Promise, nominated: Iterable[Pod]) -> bool:
    """The scheduler often asks again before its own watch shows the evictions, even when ours does."""
    node = promise.preemptor.nominated_node
    if not promise.victims_going(cluster):
        return True
    if node not in cluster.nodes.records:
        return False
    needs = waive_unadvertised(cluster, [node], needs_of(cluster, incoming, [node], nominated))
    victims = np.isin(needs.pods, [cluster.pods.rows.get(victim.uid, NONE) for victim in promise.victims])
    return bool(needs.usable[0] and (needs.left_short(victims) <= 0).all())


def _violators(problem: Problem, chosen: Ints) -> int:
    """How many of the victims find one of their PDBs spent."""
    start, stop, budgets = problem.budgets
    left, count = problem.allowed.copy(), 0
    for victim in chosen[problem.cost[chosen] > 0]:
        spent = budgets[start[victim] : stop[victim]]
        left[spent] -= 1
        count += bool(np.any(left[spent] < 0))
    return count
