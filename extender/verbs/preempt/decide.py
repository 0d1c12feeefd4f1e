"""The preempt verb. The scheduler deletes whatever this names, unchecked."""

from collections import Counter
from collections.abc import Collection, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.storage import ints
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.policy.protection_index import ProtectionIndex
from extender.verbs.fit.filters import ruled_out_by_nominated
from extender.verbs.fit.needs import Needs, needs_of
from extender.verbs.preempt.decision import Decision, Mismatch, Outcome
from extender.verbs.preempt.harm import VictimAttributes, attributes_of, problem_for
from extender.verbs.preempt.obstacles import obstacles
from extender.verbs.preempt.offer import (
    Offer,
    allowing_for,
    among,
    claimants,
    look_up,
    validate,
    waive_unadvertised,
)
from extender.verbs.preempt.pending import PendingPreemption, PendingPreemptions
from extender.verbs.preempt.room import fits_without, nominated_node, only_awaits_siblings
from scoring.arrays import NONE, Bools, Ints
from scoring.victims.search import least_harmful

# For one request, over all its nodes. A count and not a time, so that answers can be repeated.
SEARCH_STEPS = 200_000


class _Choice(NamedTuple):
    """What one search found."""

    node: int  # its position, or NONE
    pods: Ints  # their positions
    exact: bool
    overridden: dict[str, str]

    @property
    def falls_short(self) -> int:
        """0 for unprotected victims, 1 for an override, and 2 for none at all."""
        return 2 if self.node == NONE else bool(self.overridden)


def preempt(
    cluster: Cluster,
    protections: ProtectionIndex,
    preemptions: PendingPreemptions,
    incoming: Incoming,
    offer: Offer,
    now: float,
) -> Decision:
    pod = incoming.pod
    if not incoming.may_preempt:
        return Decision(Outcome.NEVER)
    if pod.due is not None or cluster.is_settled(pod.uid):
        return Decision(Outcome.NOT_PENDING)
    pending, nominated = preemptions.current(), preemptions.nominated()
    if pod.uid in pending and _must_wait(cluster, incoming, pending[pod.uid], nominated):
        return Decision(Outcome.AWAITING_VICTIMS)
    may_wait = partial(preemptions.sibling_waits.may_go_on, pod, nominated)
    if only_awaits_siblings(cluster, preemptions, incoming, now) and may_wait():
        return Decision(Outcome.AWAITING_SIBLINGS, nominated_node(preemptions, pod))

    known = look_up(cluster, offer)
    modelled = needs_of(cluster, incoming, known.names, nominated)
    offered = known.victims[modelled.pods]
    # Volume and device filters are not modelled. Any of these may have been chosen for their sake.
    for_volumes = offered & cluster.pods.facts["attaches"][modelled.pods] & pod.attaches
    mismatch, suspect = validate(
        cluster, pod, known, modelled.insisting_on(for_volumes), pending.values(), now
    )
    modelled = waive_unadvertised(cluster, known.names, modelled) if mismatch else modelled
    attributes = attributes_of(cluster, protections, preemptions, pod, modelled.pods, now)

    def rules_against(pods: Ints) -> dict[str, str]:
        found = attributes.rules_against(protections, pods, modelled.node)
        return {cluster.pods.records[attributes.rows[at]].uid: rule for at, rule in found}

    def search(attributes: VictimAttributes, needs: Needs, nodes: Bools, considered: Bools) -> _Choice:
        needs = needs._replace(usable=needs.usable & nodes)
        problem, pods = problem_for(cluster, protections, attributes, needs, offered, considered)
        node, chosen, exact = least_harmful(problem, SEARCH_STEPS)
        return _Choice(node, pods[chosen], exact, rules_against(pods[chosen]))

    protected = rules_against(np.flatnonzero(offered & modelled.usable[modelled.node]))
    needs, as_offered = modelled.insisting_on(for_volumes), suspect | bool(mismatch)
    if mismatch is Mismatch.PENDING_CLAIM and protected:
        # Any tenant can keep this mismatch going, and so shelter its pods behind a protected neighbour.
        sheltering = {cluster.pods.records[cluster.pods.rows[uid]].node for uid in protected}
        as_offered = suspect | ~among(known.names, sheltering)
        needs = allowing_for(claimants(cluster, pod, now), needs, offered, ~as_offered)
    needs = needs.insisting_on(offered & as_offered[needs.node])
    considered = offered | ~as_offered[needs.node]
    unknown = next(iter(known.unknown), None)
    decision = Decision(Outcome.NO_VICTIMS, mismatch=mismatch, unknown=unknown, protected=protected)
    if (needs.usable & (needs.need <= 0).all(axis=1)).any():
        # Room has come free since the scheduler looked, and that event will make it try again.
        return decision._replace(outcome=Outcome.FITS)

    def choose(nodes: Bools) -> _Choice:
        """Search these of the known nodes."""
        choice = search(attributes, needs, nodes, considered)
        if (
            choice.overridden
            and (mismatch or suspect.any() or for_volumes.any())
            and not fits_without(cluster, incoming, pod.nominated_node, (), nominated)
        ):
            # Caution alone is no reason to pass a protection, so try for a set that is enough by the cache.
            nodes = nodes & (modelled.need > 0).any(axis=1)
            other = search(attributes._replace(overrides=frozenset()), modelled, nodes, np.ones_like(offered))
            return choice if other.node == NONE else other
        return choice

    rows = cluster.nodes.rows(known.names)
    ruled_out = ruled_out_by_nominated(cluster, incoming, rows, nominated, preempting=True)
    choice = choose(~ruled_out)
    if (
        ruled_out.any()
        and choice.falls_short
        and (other := choose(ruled_out)).falls_short < choice.falls_short
    ):
        if may_wait():
            return decision._replace(outcome=Outcome.AWAITING_SIBLINGS)
        choice = other
    node, chosen, exact, overridden = choice
    if node == NONE:
        by_cache = modelled.insisting_on(for_volumes)
        blame = partial(obstacles, cluster, protections, attributes, now=now)
        if as_offered.any() and (blame(by_cache).clear <= now).any():
            return decision._replace(outcome=Outcome.CACHE_MISMATCH, exact=exact)
        # A rule is no cause on a node where the search would have failed without it.
        enough = np.all(needs.left_short(attributes.eligible & considered) <= 0, axis=1)
        hold = blame(by_cache._replace(usable=by_cache.usable & enough)).hold
        outcome = Outcome.HELD_BACK if hold.rules else Outcome.NO_VICTIMS
        return decision._replace(outcome=outcome, exact=exact, hold=hold)
    if overridden and any(
        _seems_unprotected(cluster, protections, offer[u.node], now) for u in known.unknown
    ):
        return decision._replace(outcome=Outcome.CACHE_MISMATCH)

    victims = [cluster.pods.records[row] for row in attributes.rows[chosen].tolist()]
    return decision._replace(
        outcome=Outcome.EVICT,
        node=known.names[node],
        victims=tuple(sorted(victims, key=lambda victim: (-victim.priority, victim.full_name))),
        violations=_violators(attributes, chosen),
        exact=exact,
        cost=attributes.cost_name,
        short_of=modelled.short_of(node),
        overridden=overridden,
        hard_budgets=protections.hard_budgets_of(victims),
    )


def _must_wait(
    cluster: Cluster, incoming: Incoming, reply: PendingPreemption, nominated: Collection[Pod]
) -> bool:
    """True if this call repeats the last one. The scheduler often asks again before it sees its evictions."""
    if not all(cluster.is_going(victim.uid) for victim in reply.victims):
        return True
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
