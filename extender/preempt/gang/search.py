"""The search for a gang's plan: a few greedy drafts, then changes to the best for as long as one helps."""

import math
from collections.abc import Collection, Iterator, Sequence
from itertools import islice, permutations
from typing import NamedTuple

import numpy as np

from extender.preempt.gang.drafts import Draft, Drafter, Start
from extender.preempt.gang.ledger import FIRST_COST, Ledger
from extender.preempt.gang.pool import Pool
from extender.preempt.gang.shapes import Shape
from extender.preempt.gang.ties import Ties
from scoring.arrays import NONE
from scoring.victims.problem import OVERRIDE, VIOLATION, Rank

# The first draft is always finished. A count and not a time, so that answers can be repeated.
PLAN_STEPS = 8000
LEAST_STEPS = 2000  # so that a burst of small gangs does not hold the scheduler up
STEPS_PER_MEMBER = 100
MAX_DOMAINS = 8  # that are tried for members that have to share one
MAX_ORDERS = 6  # of the shapes
# Of the most promising ones, each of which a new draft is started from.
MAX_NODES = 8
MAX_GANGS = 4


class Judged(NamedTuple):
    """A draft, and its harm as a whole."""

    draft: Draft
    overrides: int
    rank: Rank
    rest: list[float]  # the costs by level, the size and the running time

    def harm(self, stock: Rank | None = None) -> tuple[object, ...]:
        """Return what drafts are compared by: the members that are left out, then the order of harm."""
        is_as_stock = stock is not None and self.rank[:2] == stock[:2]
        excess = max(self.rank.outages - stock.outages, 0) if stock and is_as_stock else 0
        return (
            sum(self.draft.left),
            self.overrides,
            self.rank.violations,
            self.rank.priority,
            excess,
            self.rest,
        )


def judged(pool: Pool, draft: Draft) -> Judged:
    ledger = Ledger(pool)
    victims = [victim for victim in draft.all_victims() if victim.own]
    harm = ledger.harm_of(victims).tolist()
    ledger.add(victims)
    priority = pool.levels[min(victims).level] // 2 if victims else -math.inf
    harm[-2] = round(harm[-2], 12)  # sizes are sums of fractions, so equal ones can differ in their last bits
    rank = Rank(int(harm[VIOLATION]), priority, ledger.outages())
    return Judged(draft, int(harm[OVERRIDE]), rank, harm[FIRST_COST:])


class Search:
    """For the shapes of one gang."""

    def __init__(self, pool: Pool, shapes: Sequence[Shape], ties: Ties) -> None:
        members = sum(len(shape.members) for shape in shapes)
        self.drafter = Drafter(pool, shapes, ties, min(LEAST_STEPS + STEPS_PER_MEMBER * members, PLAN_STEPS))
        self._pool = pool
        self._shapes = shapes
        self._ties = ties

    def best(self) -> Draft | None:
        """Return None if the members have to share a domain, and there is none."""
        firsts: list[Judged] = []
        for nodes in islice(self._ties.domains(self.drafter.prospects.order(0)), MAX_DOMAINS):
            if not firsts or self.drafter.has_steps:
                firsts.append(self._judge(Start(next(self._orders()), nodes)))
        improved = map(self._improved, sorted(firsts, key=Judged.harm))
        return min(improved, key=Judged.harm).draft if firsts else None

    def _judge(self, start: Start) -> Judged:
        return judged(self._pool, self.drafter.build(start))

    def _orders(self) -> Iterator[tuple[int, ...]]:
        """The shapes with the least room to spare go first."""
        spare = [shape.capacity.sum() / len(shape.members) for shape in self._shapes]
        return islice(permutations(np.argsort(spare, kind="stable").tolist()), MAX_ORDERS)

    def _improved(self, best: Judged) -> Judged:
        starts = self._changes_to(best.draft)
        while self.drafter.has_steps and (any(best.draft.left) or any(best.rest)):
            start = next(starts, None)
            if start is None:
                break
            other = self._judge(start)
            if other.harm() < best.harm():
                best = other
                starts = self._changes_to(best.draft)
        return best

    def _changes_to(self, draft: Draft) -> Iterator[Start]:
        """Yield starts that may lead to a better draft, the likeliest first."""
        blank = Start(draft.start.order, draft.start.nodes)
        prospects = self.drafter.prospects
        by_gang: dict[int, list[int]] = {}  # the nodes where each has victims
        for node, victims in draft.victims.items():
            for gang in {victim.gang for victim in victims} - {NONE}:
                by_gang.setdefault(gang, []).append(node)
        in_gangs = {node for nodes in by_gang.values() for node in nodes}

        def without(nodes: Collection[int]) -> Start:
            places = [place for place in draft.places if place[1] not in nodes]
            return blank._replace(places=places, victims=draft.victims)

        # The gangs that it breaks may have room for the members that it put elsewhere.
        if in_gangs:
            yield without(draft.victims.keys() - in_gangs)
        for order in self._orders():
            yield from (blank._replace(order=order, in_bulk=in_bulk) for in_bulk in (False, True))
        for gang in reversed(by_gang):  # the last may have been broken for only a few members
            yield without(by_gang[gang])._replace(banned=by_gang[gang])
        for node in reversed(draft.victims):
            yield without([node])
            yield without([node])._replace(banned=[node])
        for number, shape in enumerate(self._shapes):
            count = len(shape.members)
            for gang, _ in prospects.gangs(number, count, dict.fromkeys(by_gang, 1), MAX_GANGS):
                yield blank._replace(prepaid=[gang, *by_gang])
                yield from [blank._replace(prepaid=[gang])] * bool(by_gang)
            nodes = prospects.order(number)
            is_usable = (shape.capacity > 0) & draft.start.nodes[number]
            for node in nodes[is_usable[nodes]][:MAX_NODES].tolist():
                for members in range(1, min(count, shape.capacity[node]) + 1):
                    yield blank._replace(places=[(number, node)] * members)
