"""The preempt verb. The scheduler deletes whatever this names, unchecked."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from types import MappingProxyType

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.storage import ints
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.model.fit.filters import ruled_out_by_nominated
from extender.model.fit.needs import Needs
from extender.policy.protection_index import ProtectionIndex
from extender.policy.workloads import Workloads
from extender.preempt import stock
from extender.preempt.decision import Decision, Hold, Mismatch, Outcome
from extender.preempt.disruptions import budgets_of
from extender.preempt.offer import Offer, among
from extender.preempt.pending import PendingPreemption, PendingPreemptions
from extender.preempt.room import fits_without, nominated_node, only_awaits_siblings
from extender.preempt.scope import OFFERED_NODES, Scope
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
    preemptions: PendingPreemptions,
    incoming: Incoming,
    offer: Offer,
    now: float,
    scope: Scope = OFFERED_NODES,
    violations: Mapping[str, int] = MappingProxyType({}),
) -> Decision:
    """violations: of PDBs on each offered node, as the scheduler counts them."""
    pod = incoming.pod
    if not incoming.may_preempt:
        return Decision(Outcome.NEVER)
    if pod.due is not None or cluster.is_settled(pod.uid):
        return Decision(Outcome.NOT_PENDING)
    pending, nominated = preemptions.current(), preemptions.nominated()
    if pod.uid in pending and _must_wait(cluster, incoming, pending[pod.uid], nominated):
        return Decision(Outcome.AWAITING_VICTIMS)
    awaits_siblings = only_awaits_siblings(cluster, preemptions, incoming, now)
    if awaits_siblings and preemptions.sibling_waits.may_go_on(pod, nominated):
        return Decision(Outcome.AWAITING_SIBLINGS, nominated_node(preemptions, pod))

    workloads = Workloads(cluster, protections, now, preemptions.named())
    decide = partial(_decide, workloads, protections, preemptions, incoming, offer, violations)
    return screened(decide, workloads, protections, pod, offer, scope) if scope.all_nodes else decide(scope)


def _decide(
    workloads: Workloads,
    protections: ProtectionIndex,
    preemptions: PendingPreemptions,
    incoming: Incoming,
    offer: Offer,
    violations: Mapping[str, int],
    scope: Scope,
) -> Decision:
    cluster, now = workloads.cluster, workloads.now
    pod, pending, nominated = incoming.pod, preemptions.current(), preemptions.nominated()
    found = candidates_for(cluster, incoming, offer, scope, pending.values(), nominated, now)
    attributes = attributes_of(cluster, protections, preemptions, pod, found.modelled.pods, now)
    weighed = None
    if attributes.harmful.any():
        weighed = weigh(
            workloads, protections.policy.preemption.cost, pod, attributes.rows[attributes.harmful]
        )
    cost = weighed.plugin if weighed else protections.policy.preemption.cost
    stock_nodes = stock.best_nodes(cluster, offer, violations)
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
            and not fits_without(cluster, incoming, pod.nominated_node, (), nominated)
        ):
            # Caution alone is no reason to pass a protection.
            return choice if (other := search.by_cache_alone(nodes)).node == NONE else other
        return choice

    ruled_out = ruled_out_by_nominated(cluster, incoming, found.modelled.nodes, nominated, preempting=True)
    choice = choose(~ruled_out)
    if (
        ruled_out.any()
        and choice.falls_short
        and (other := choose(ruled_out)).falls_short < choice.falls_short
    ):
        if preemptions.sibling_waits.may_go_on(pod, nominated):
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
    victims = tuple(pods[at] for at in order)
    theirs = stock.pick_among(cluster, offer, violations, stock_nodes, found.names[node])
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
    if found.limited.any() and (blame(needs, nodes).clear <= now).any():
        return Outcome.CACHE_MISMATCH, Hold()
    # A rule is no cause on a node where the search would have failed without it.
    enough = np.all(search.needs.left_short(search.attributes.eligible & search.considered) <= 0, axis=1)
    hold = blame(needs, nodes & enough).hold
    return Outcome.HELD_BACK if hold.rules else Outcome.NO_VICTIMS, hold


def _must_wait(
    cluster: Cluster, incoming: Incoming, reply: PendingPreemption, nominated: Collection[Pod]
) -> bool:
    """True if this call repeats the last one. The scheduler often asks again before it sees its evictions."""
    if not all(cluster.is_going(victim.uid) for victim in reply.victims):
        return True
    incoming = incoming.ignoring(reply.uncounted)
    return fits_without(cluster, incoming, reply.preemptor.nominated_node, reply.victims, nominated)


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
