"""Answering the call of one member from its gang's plan."""

from collections.abc import Callable

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.expected import ExpectedPlan
from extender.kube.resources import is_extended
from extender.model.default_preemption import MIN_CANDIDATE_NODES, Offer
from extender.policy.protection_index import ProtectionIndex
from extender.policy.workloads import Workloads
from extender.preempt.decision import Decision, GangSummary, Outcome
from extender.preempt.gang import held
from extender.preempt.gang.members import Gang
from extender.preempt.gang.plan import Plan, plan_for
from extender.preempt.request import OFFERED_NODES, Scope
from extender.preempt.victims.candidates import candidates_for

Decide = Callable[[Scope], Decision]  # for the preemptor alone
_TO_WAIT_FOR = (Outcome.FITS, Outcome.AWAITING_SIBLINGS)  # the member has no node yet, and the plan stands


def answer(
    decide: Decide, workloads: Workloads, protections: ProtectionIndex, gang: Gang, offer: Offer, scope: Scope
) -> Decision:
    cluster = workloads.cluster
    no_plan = ExpectedPlan(gang.group)
    if scope.may_await_members and gang.awaits_members(scope.first_failure, workloads.now):
        return Decision(Outcome.AWAITING_MEMBERS, gang=_summary(gang), plan=no_plan)
    scope = scope._replace(spared=[pod.uid for pod in gang.spared])
    plan = cluster.expected.plans().get(gang.group)
    with cluster.expected.showing(no_plan):
        if plan is None and len(gang.unbound) + gang.to_come == 1:
            return decide(scope)._replace(gang=_summary(gang), plan=no_plan)
        plan = plan and held.if_still_good(workloads, protections, gang, plan)
        if plan is None:
            uncounted = _uncounted(workloads, gang, offer)
            gang = gang.ignoring(uncounted)
            made = plan_for(workloads, protections, gang, _all_that_may_be_used(cluster, gang, offer, scope))
            if not made.can_start:
                return _cannot_start(gang, made)._replace(uncounted=uncounted, plan=no_plan)
            plan = held.to_hold(workloads, protections, gang, made, uncounted)
        decision = _by_plan(decide, cluster, gang, plan, scope)
    uid = gang.unbound[0].pod.uid
    if decision is None:
        # The scheduler or the cache has shown something that the plan did not allow for.
        with cluster.expected.showing(held.after(plan, {uid: ""})):
            decision = decide(scope)
    decision = decision._replace(gang=_summary(gang, plan.placeable))
    if decision.outcome in _TO_WAIT_FOR:
        return decision._replace(plan=plan)
    return decision._replace(plan=held.after(plan, {uid: decision.node}) if decision.node else no_plan)


def refusal(
    workloads: Workloads, protections: ProtectionIndex, gang: Gang, first_failure: float
) -> Decision | None:
    """Return why a member's call would be refused for the gang's sake, if it would."""
    if gang.group in workloads.cluster.expected.plans():
        return None
    if gang.awaits_members(first_failure, workloads.now):
        return Decision(Outcome.AWAITING_MEMBERS, gang=_summary(gang))
    if len(gang.bound) >= (gang.minimum or 0) or len(gang.unbound) + gang.to_come == 1:
        return None
    plan = plan_for(workloads, protections, gang)
    return None if plan.can_start else _cannot_start(gang, plan)


def _by_plan(
    decide: Decide, cluster: Cluster, gang: Gang, plan: ExpectedPlan, scope: Scope
) -> Decision | None:
    """Decide as for any pod, but among the victims that the plan has for members of its shape."""
    uid = gang.unbound[0].pod.uid
    shape = next((each.shape for each in plan.nominees if each.pod.uid == uid), None)
    names = list({each.pod.nominated_node for each in plan.nominees if each.shape == shape})
    if not names:
        return None
    nodes = np.zeros(cluster.nodes.names.limit, np.bool_)
    nodes[cluster.nodes.rows(names)] = True
    victims = {victim for name in names for victim in plan.victims.get(name, ())}
    decision = decide(
        scope._replace(all_nodes=scope.all_nodes or scope.is_modelled, nodes=nodes, victims=victims)
    )
    return decision if decision.node or decision.outcome in _TO_WAIT_FOR else None


def _uncounted(workloads: Workloads, gang: Gang, offer: Offer) -> frozenset[str]:
    """Return the preemptor's resources that the offer shows the scheduler not to count."""
    incoming = gang.unbound[0]
    if not any(is_extended(name) for name, _ in incoming.pod.requests):
        return frozenset()
    return candidates_for(workloads.cluster, incoming, offer, OFFERED_NODES, workloads.now).uncounted


def _all_that_may_be_used(cluster: Cluster, gang: Gang, offer: Offer, scope: Scope) -> Offer | None:
    """Where a filter is not modelled, a complete offer shows the nodes that pass it."""
    incoming = gang.unbound[0]
    is_modelled = (scope.is_modelled or scope.all_nodes) and cluster.knows_filters_of(incoming.pod)
    changes_with_members = incoming.spread or incoming.pod.affinity.required
    return None if is_modelled or changes_with_members or len(offer) >= MIN_CANDIDATE_NODES else offer


def _summary(gang: Gang, placeable: int | None = None) -> GangSummary:
    return GangSummary(gang.group, gang.minimum, gang.size, placeable)


def _cannot_start(gang: Gang, plan: Plan) -> Decision:
    return Decision(Outcome.GANG_CANNOT_START, hold=plan.hold, gang=_summary(gang, plan.placeable))
