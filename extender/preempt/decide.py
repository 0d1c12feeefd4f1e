"""The decision: from an offer to a node and its victims. The scheduler deletes what it names, unchecked."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from types import MappingProxyType

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.disruptions import budgets_of
from extender.cache.expected import ExpectedPlan
from extender.cache.storage import ints
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.model import default_preemption
from extender.model.default_preemption import Offer
from extender.model.fit.filters import ruled_out_by
from extender.model.fit.needs import Needs
from extender.policy.protection_index import ProtectionIndex
from extender.policy.workloads import Workloads
from extender.preempt.decision import Decision, Hold, Mismatch, Outcome
from extender.preempt.delay import are_worth_a_delay, delay_ends
from extender.preempt.gang.answer import answer
from extender.preempt.gang.members import gang_of_preemptor
from extender.preempt.offer import among
from extender.preempt.request import OFFERED_NODES, Scope
from extender.preempt.room import awaited_on, fits_without, nodes_being_left, only_awaits_siblings
from extender.preempt.victims.candidates import Candidates, candidates_for
from extender.preempt.victims.costs import weigh
from extender.preempt.victims.harm import VictimAttributes, attributes_of
from extender.preempt.victims.obstacles import Obstacles, obstacles
from extender.preempt.victims.screening import screened
from extender.preempt.victims.search import Choice, Search
from scoring.arrays import NONE, Bools, Ints


def preempt(
    cluster: Cluster,
    protections: ProtectionIndex,
    incoming: Incoming,
    offer: Offer,
    now: float,
    scope: Scope = OFFERED_NODES,
    violations: Mapping[str, int] = MappingProxyType({}),
) -> Decision:
    """Decide, and change nothing. violations: of PDBs on each offered node, as the scheduler counts them."""
    pod = incoming.pod
    if not incoming.may_preempt:
        return Decision(Outcome.NEVER)
    if pod.due is not None or cluster.is_settled(pod.uid):
        return Decision(Outcome.NOT_PENDING)
    if _repeats_its_last_call(cluster, incoming):
        return Decision(Outcome.AWAITING_VICTIMS)
    if scope.may_await_siblings and only_awaits_siblings(cluster, incoming, now):
        return Decision(Outcome.AWAITING_SIBLINGS, cluster.nominated_node(pod))
    if awaited := awaited_on(cluster, incoming, cluster.nominated_node(pod), now):
        return Decision(Outcome.AWAITING_ROOM, cluster.nominated_node(pod), awaited=awaited)

    workloads = Workloads(cluster, protections, now)
    decide = partial(_on_all_that_may_be_used, workloads, protections, incoming, offer, violations)
    gang = gang_of_preemptor(cluster, protections, incoming)
    decision = answer(decide, workloads, protections, gang, offer, scope) if gang else decide(scope)
    if not scope.may_evict and any(victim.due is None for victim in decision.victims):
        return Decision(Outcome.BACKING_OFF)
    until = delay_ends(protections.policy.preemption, incoming, scope.first_failure)
    if now < until and are_worth_a_delay(_begins_to_evict(cluster, decision)):
        return Decision(Outcome.DELAYED, delayed_until=until, gang=decision.gang)
    return decision


def _begins_to_evict(cluster: Cluster, decision: Decision) -> Iterator[Pod]:
    """A gang has one delay, before the first of its plans that evicts more than placeholders."""

    def victims_of(plan: ExpectedPlan | None) -> Iterator[Pod]:
        for uids in plan.victims.values() if plan else ():
            yield from filter(None, map(cluster.pod, uids))

    earlier = cluster.expected.plans().get(decision.plan.group) if decision.plan else None
    if not are_worth_a_delay(victims_of(earlier)):
        yield from decision.victims
        yield from victims_of(decision.plan)


def _on_all_that_may_be_used(
    workloads: Workloads,
    protections: ProtectionIndex,
    incoming: Incoming,
    offer: Offer,
    violations: Mapping[str, int],
    scope: Scope,
) -> Decision:
    """Decide on the offered nodes, and on those others that are worth it."""
    decide = partial(_decide, workloads, protections, incoming, offer, violations)
    if scope.nodes is not None:
        return decide(scope)
    if scope.all_nodes:
        return screened(decide, workloads, protections, incoming.pod, offer, scope)
    if scope.is_modelled:
        being_left = nodes_being_left(workloads.cluster, incoming.pod.priority, workloads.now)
        if being_left.any():
            return decide(scope._replace(all_nodes=True, nodes=being_left))
    return decide(scope)


def _decide(
    workloads: Workloads,
    protections: ProtectionIndex,
    incoming: Incoming,
    offer: Offer,
    violations: Mapping[str, int],
    scope: Scope,
) -> Decision:
    """Find the candidate nodes, weigh their pods, and search for the least harmful set."""
    cluster = workloads.cluster
    now = workloads.now
    pod = incoming.pod
    found = candidates_for(cluster, incoming, offer, scope, now)
    attributes = attributes_of(cluster, protections, pod, found.modelled.pods, now)
    if scope.spared or scope.victims is not None:
        may_be_named = scope.may_name(cluster, attributes.rows) | ~attributes.harmful
        found = found._replace(nameable=found.nameable & may_be_named)
        attributes = attributes._replace(harmful=attributes.harmful & (may_be_named | found.offered))
    weighed = None
    if attributes.harmful.any():
        weighed = weigh(
            workloads, protections.policy.preemption.cost, pod, attributes.rows[attributes.harmful]
        )
    cost = weighed.plugin if weighed else protections.policy.preemption.cost
    stock_nodes = default_preemption.best_nodes(cluster, offer, violations)
    # Another cost is its author's own measure of harm, so only the default is held to stock's outages.
    is_limit = among(found.names[: found.offered_nodes], set(stock_nodes)) & cost.is_default
    search = Search(cluster, protections, found, attributes, weighed, np.flatnonzero(is_limit))
    decision = Decision(
        Outcome.NO_VICTIMS,
        mismatch=found.everywhere or next(iter(found.mismatches.values()), None),
        unknown=next(iter(found.unknown), None),
        protected=search.protected,
        all_nodes=found.all_nodes,
        uncounted=found.uncounted,
    )
    has_room = search.needs.usable & (search.needs.need <= 0).all(axis=1)
    if any(offer[found.names[i]] for i in np.flatnonzero(has_room)):
        # Room has come free since the scheduler looked, and that event will make it try again.
        return decision._replace(outcome=Outcome.FITS)

    def choose(nodes: Bools) -> Choice:
        # From 1.38, a node that only an extender's filter rejects is offered with no victims.
        choice = search.on(nodes := nodes & ~has_room)
        if (
            choice.overridden
            and not np.array_equal(search.needs.need, search.modelled.need)
            and found.everywhere is not Mismatch.EARLIER_EXTENDER
            and not fits_without(cluster, incoming, pod.nominated_node)
        ):
            # Caution alone is no reason to pass a protection.
            return choice if (other := search.by_cache_alone(nodes)).node == NONE else other
        return choice

    ruled_out = ruled_out_by(cluster.nominated(), cluster, incoming, found.modelled.nodes, preempting=True)
    choice = choose(~ruled_out)
    if (
        ruled_out.any()
        and choice.falls_short
        and (other := choose(ruled_out)).falls_short < choice.falls_short
    ):
        if scope.may_await_siblings:
            return decision._replace(outcome=Outcome.AWAITING_SIBLINGS)
        choice = other
    node, chosen, exact, overridden = choice
    if node == NONE and has_room.any() and not any(offer.values()):
        return decision._replace(outcome=Outcome.FITS)
    if node == NONE:
        outcome, hold = _refusal(cluster, protections, found, search, ~has_room, now)
        return decision._replace(outcome=outcome, exact=exact, hold=hold)
    if overridden and any(
        _seems_unprotected(cluster, protections, offer[u.node], now) for u in found.unknown
    ):
        return decision._replace(outcome=Outcome.CACHE_MISMATCH)

    pods = {at: cluster.pods.records[attributes.rows[at]] for at in chosen.tolist()}
    order = sorted(pods, key=lambda at: (-pods[at].priority, pods[at].full_name))
    victims = tuple(pods[at] for at in order if pods[at].priority < pod.priority)
    decision = decision._replace(awaited=tuple(pods[at] for at in order if pods[at].priority >= pod.priority))
    if decision.awaited and not victims:
        return decision._replace(outcome=Outcome.AWAITING_ROOM, node=found.names[node])
    theirs = default_preemption.pick_among(cluster, offer, violations, stock_nodes, found.names[node])
    return decision._replace(
        outcome=Outcome.EVICT,
        node=found.names[node],
        victims=victims,
        violations=_violators(attributes, chosen),
        exact=exact,
        cost=cost.name,
        cost_parts=weighed.in_parts(victims) if weighed else {},
        stock_cost_parts=weighed.in_parts(theirs.victims) if weighed else {},
        mismatch=found.mismatch_on(found.names[node]),
        short_of=found.modelled.short_of(node),
        overridden=overridden,
        budgets=budgets_of(cluster, victims, protections.ignored_budgets),
    )


def _refusal(
    cluster: Cluster,
    protections: ProtectionIndex,
    found: Candidates,
    search: Search,
    nodes: Bools,
    now: float,
) -> tuple[Outcome, Hold]:
    """Say why none of these nodes has victims."""

    def blame(needs: Needs, nodes: Bools) -> Obstacles:
        needs = needs._replace(usable=needs.usable & nodes)
        return obstacles(cluster, protections, search.attributes, needs, now)

    needs = search.needs if found.everywhere is Mismatch.EARLIER_EXTENDER else search.cautious
    if found.limited.any() and (blame(needs, nodes).free_at <= now).any():
        return Outcome.CACHE_MISMATCH, Hold()
    # A rule is no cause on a node where the search would have failed without it.
    enough = np.all(search.needs.left_short(search.attributes.eligible & search.considered) <= 0, axis=1)
    hold = blame(needs, nodes & enough).hold
    return Outcome.HELD_BACK if hold.rules else Outcome.NO_VICTIMS, hold


def _repeats_its_last_call(cluster: Cluster, incoming: Incoming) -> bool:
    """The scheduler often asks again before it sees its own evictions."""
    last = cluster.expected.preemption_of(incoming.pod.uid)
    if last is None:
        return False
    if not all(cluster.is_going(victim.uid) for victim in last.victims):
        return True
    incoming = incoming.ignoring(last.uncounted)
    return fits_without(cluster, incoming, last.preemptor.nominated_node, last.victims)


def _seems_unprotected(
    cluster: Cluster, protections: ProtectionIndex, uids: Iterable[str], now: float
) -> bool:
    """True if no protection covers those of an offered set's pods that the cache has."""
    rows = ints(cluster.pods.rows[uid] for uid in uids if uid in cluster.pods.rows)
    return bool((protections.protection(rows, now) == NONE).all())


def _violators(attributes: VictimAttributes, chosen: Ints) -> int:
    """How many of the victims find one of their PDBs spent."""
    spent: Counter[int] = Counter()
    violators = set()
    for victim, budget in attributes.spending(chosen):
        spent[budget] += 1
        if spent[budget] > attributes.allowed[budget]:
            violators.add(victim)
    return len(violators)
