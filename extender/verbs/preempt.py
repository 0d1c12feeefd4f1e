"""The preempt verb. The scheduler deletes whatever this names, unchecked."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from extender.cluster.mirror import Cluster
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.policy.standings import Standings
from extender.verbs.decision import Decision, Outcome
from extender.verbs.harm import Stakes, problem_for, stakes_of
from extender.verbs.ledger import Ledger, Promise, is_settled
from extender.verbs.needs import Needs, needs_of
from extender.verbs.offer import Offer, audit, look_up, waive_unadvertised
from extender.verbs.room import fits_without
from scoring.arrays import NONE, Bools, Ints
from scoring.victims.search import least_harmful

# For one request, over all its nodes. A count and not a time, so that answers can be repeated.
SEARCH_STEPS = 200_000


def preempt(
    cluster: Cluster, standings: Standings, ledger: Ledger, incoming: Incoming, offer: Offer, now: float
) -> Decision:
    pod = incoming.pod
    if not incoming.may_preempt:
        return Decision(Outcome.NEVER)
    if pod.due is not None or is_settled(cluster, pod.uid):
        return Decision(Outcome.NOT_PENDING)
    promises, nominated = ledger.open(cluster, now), ledger.nominated(cluster, now)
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
    wary = needs.insisting_on(offered & as_offered[needs.node])
    decision = Decision(Outcome.NO_VICTIMS, doubt=doubt, unknown=next(iter(known.unknown), None))
    if (wary.usable & (wary.need <= 0).all(axis=1)).any():
        # Room has come free since the scheduler looked, and that event will make it try again.
        return decision._replace(outcome=Outcome.FITS)

    stakes = stakes_of(cluster, standings, ledger, pod, needs.pods, now)

    def search(stakes: Stakes, needs: Needs, considered: Bools) -> tuple[int, Ints, bool]:
        problem, pods = problem_for(cluster, standings, stakes, needs, offered, considered)
        node, chosen, exact = least_harmful(problem, SEARCH_STEPS)
        return node, pods[chosen], exact

    def rules_against(pods: Ints) -> dict[str, str]:
        found = stakes.rules_against(standings, pods, needs.node)
        return {cluster.pods.records[stakes.rows[at]].uid: rule for at, rule in found}

    node, chosen, exact = search(stakes, wary, offered | ~as_offered[needs.node])
    protected = rules_against(np.flatnonzero(offered & needs.usable[needs.node]))
    decision = decision._replace(exact=exact, protected=protected)
    if node == NONE:
        return _held_back(decision, set(protected.values()) - stakes.overrides)
    overridden = rules_against(chosen)
    if overridden and as_offered.any():
        # Doubt may be all that hid an unprotected set. That is no reason to pass a protection.
        other, _, _ = search(stakes._replace(overrides=frozenset()), needs, np.ones_like(offered))
        if other != NONE:
            return _held_back(decision, set(overridden.values()))

    victims = [cluster.pods.records[row] for row in stakes.rows[chosen].tolist()]
    return decision._replace(
        outcome=Outcome.EVICT,
        node=known.names[node],
        victims=tuple(sorted(victims, key=lambda victim: (-victim.priority, victim.full_name))),
        violations=_violators(stakes, chosen),
        short_of=needs.short_of(node),
        overridden=overridden,
        charges=standings.hard_budgets_of(victims),
    )


def _must_wait(cluster: Cluster, incoming: Incoming, promise: Promise, nominated: Iterable[Pod]) -> bool:
    """The scheduler often asks again before its own watch shows the evictions, even when ours does."""
    if not all(cluster.is_going(victim.uid) for victim in promise.victims):
        return True
    return fits_without(cluster, incoming, promise.preemptor.nominated_node, promise.victims, nominated)


def _held_back(refusal: Decision, rules: set[str]) -> Decision:
    return refusal._replace(outcome=Outcome.HELD_BACK, held_by=tuple(sorted(rules))) if rules else refusal


def _violators(stakes: Stakes, chosen: Ints) -> int:
    """How many of the victims find one of their PDBs spent."""
    spent: Counter[int] = Counter()
    violators = set()
    for victim, budget in stakes.spending(chosen):
        spent[budget] += 1
        if spent[budget] > stakes.allowed[budget]:
            violators.add(victim)
    return len(violators)
