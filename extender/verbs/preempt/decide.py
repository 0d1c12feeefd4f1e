"""The preempt verb. The scheduler deletes whatever this names, unchecked."""

from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.storage import ints
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.policy.protection_index import ProtectionIndex
from extender.verbs.fit.needs import Needs, needs_of
from extender.verbs.preempt.decision import Decision, Mismatch, Outcome
from extender.verbs.preempt.harm import VictimAttributes, attributes_of, problem_for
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
from extender.verbs.preempt.room import fits_without
from scoring.arrays import NONE, Bools, Ints
from scoring.victims.search import least_harmful

# For one request, over all its nodes. A count and not a time, so that answers can be repeated.
SEARCH_STEPS = 200_000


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

    def search(attributes: VictimAttributes, needs: Needs, considered: Bools) -> tuple[int, Ints, bool]:
        problem, pods = problem_for(cluster, protections, attributes, needs, offered, considered)
        node, chosen, exact = least_harmful(problem, SEARCH_STEPS)
        return node, pods[chosen], exact

    def rules_against(pods: Ints) -> dict[str, str]:
        found = attributes.rules_against(protections, pods, modelled.node)
        return {cluster.pods.records[attributes.rows[at]].uid: rule for at, rule in found}

    protected = rules_against(np.flatnonzero(offered & modelled.usable[modelled.node]))
    needs, as_offered = modelled.insisting_on(for_volumes), suspect | bool(mismatch)
    if mismatch is Mismatch.PENDING_CLAIM and protected:
        # Any tenant can keep this mismatch going, and so shelter its pods behind a protected neighbour.
        sheltering = {cluster.pods.records[cluster.pods.rows[uid]].node for uid in protected}
        as_offered = suspect | ~among(known.names, sheltering)
        needs = allowing_for(claimants(cluster, pod, now), needs, offered, ~as_offered)
    needs = needs.insisting_on(offered & as_offered[needs.node])
    unknown = next(iter(known.unknown), None)
    decision = Decision(Outcome.NO_VICTIMS, mismatch=mismatch, unknown=unknown, protected=protected)
    if (needs.usable & (needs.need <= 0).all(axis=1)).any():
        # Room has come free since the scheduler looked, and that event will make it try again.
        return decision._replace(outcome=Outcome.FITS)

    node, chosen, exact = search(attributes, needs, offered | ~as_offered[needs.node])
    if node == NONE:
        return _held_back(decision._replace(exact=exact), set(protected.values()) - attributes.overrides)
    overridden = rules_against(chosen)
    if overridden and any(
        _seems_unprotected(cluster, protections, offer[each.node], now) for each in known.unknown
    ):
        return _held_back(decision, set(overridden.values()))
    if (
        overridden
        and (mismatch or suspect.any() or for_volumes.any())
        and not fits_without(cluster, incoming, pod.nominated_node, (), nominated)
    ):
        # Caution alone is no reason to pass a protection, so a set that is enough by the cache gets one try.
        hopeful = modelled._replace(usable=modelled.usable & (modelled.need > 0).any(axis=1))
        found = search(attributes._replace(overrides=frozenset()), hopeful, np.ones_like(offered))
        if found[0] != NONE:
            (node, chosen, exact), overridden = found, {}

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


def _held_back(refusal: Decision, rules: set[str]) -> Decision:
    return refusal._replace(outcome=Outcome.HELD_BACK, held_by=tuple(sorted(rules))) if rules else refusal


def _violators(attributes: VictimAttributes, chosen: Ints) -> int:
    """How many of the victims find one of their PDBs spent."""
    spent: Counter[int] = Counter()
    violators = set()
    for victim, budget in attributes.spending(chosen):
        spent[budget] += 1
        if spent[budget] > attributes.allowed[budget]:
            violators.add(victim)
    return len(violators)
