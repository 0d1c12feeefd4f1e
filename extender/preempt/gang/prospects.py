"""Quick estimates of where a gang's room is cheapest. They only say where to look first."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from extender.preempt.gang.ledger import FIRST_COST
from extender.preempt.gang.pool import Pool
from extender.preempt.gang.shapes import Shape, copies
from scoring.arrays import NONE, Floats, Ints
from scoring.fit import totals_by_node
from scoring.victims.costs import floors_of
from scoring.victims.node_bounds import node_bounds


class _Gangs(NamedTuple):
    """G gangs of victims, for one shape."""

    number: Ints  # (G,)
    level: Ints  # (G,) the highest of its pods
    cost: Floats  # (G,)
    places: Ints  # (G,) for how many members its pods alone make room


class Prospects:
    """For the shapes of one gang."""

    def __init__(self, pool: Pool, shapes: Sequence[Shape]) -> None:
        self._pool = pool
        self._shapes = shapes
        self._floors = floors_of(pool.problem.costs, pool.problem.bounds, pool.problem.level)
        self._in_gangs = np.flatnonzero(pool.gang != NONE)
        # Shapes that differ only in their volumes share their needs, and so these. By `id`.
        self._orders: dict[int, Ints] = {}
        self._gangs: dict[int, _Gangs] = {}

    def order(self, number: int, paid: Collection[int] = ()) -> Ints:
        """Return the nodes by the least harm of one member there. Those of the paid gangs come first."""
        shape = self._shapes[number]
        if id(shape.may_go) not in self._orders:
            position = self._pool.position
            gives = shape.needs.gives[position] * shape.may_go[position, None]
            unit_size = np.zeros(gives.shape[1])
            problem = self._pool.problem._replace(need=shape.needs.need, gives=gives, unit_size=unit_size)
            bounds = node_bounds(problem, self._floors, int(np.diff(problem.bounds).max(initial=0)))
            self._orders[id(shape.may_go)] = bounds.promising_first()
        return self.first(self._orders[id(shape.may_go)], paid)

    def first(self, order: Ints, gangs: Collection[int]) -> Ints:
        """Move the nodes of these gangs to the front."""
        if not gangs:
            return order
        is_theirs = np.zeros(len(order), np.bool_)
        is_theirs[self.nodes_of(gangs)] = True
        return order[np.argsort(~is_theirs[order], kind="stable")]

    def nodes_of(self, gangs: Collection[int]) -> Ints:
        pods = self._in_gangs[np.isin(self._pool.gang[self._in_gangs], list(gangs))]
        return np.unique(self._pool.node[pods])

    def gangs(
        self, number: int, members: int, hits: Mapping[int, int], most: int
    ) -> Iterator[tuple[int, list[float]]]:
        """Yield the unpaid gangs that make room most cheaply, each with its harm for one of these members."""
        if not len(self._in_gangs):
            return
        shape = self._shapes[number]
        if id(shape.may_go) not in self._gangs:
            self._gangs[id(shape.may_go)] = self._gangs_for(shape)
        found = self._gangs[id(shape.may_go)]
        each = found.cost / found.places.clip(1, members)
        for at in np.lexsort((each, found.level, found.places < 2)).tolist():
            if not most:
                return
            if not hits.get(gang := int(found.number[at])):
                harm = [0.0] * (FIRST_COST + len(self._pool.levels) + 2)
                level = FIRST_COST + self._pool.levels.index(found.level[at])
                harm[level] = each[at] if found.places[at] >= 2 else np.inf
                most -= 1
                yield gang, harm

    def _gangs_for(self, shape: Shape) -> _Gangs:
        pool = self._pool
        costs = pool.problem.costs
        pods = self._in_gangs[shape.may_go[pool.position[self._in_gangs]] & (costs.own[self._in_gangs] > 0)]
        numbers, first, gang = np.unique(pool.gang[pods], return_index=True, return_inverse=True)
        level = np.full(len(numbers), np.iinfo(np.int64).min)
        np.maximum.at(level, gang, pool.problem.level[pods])

        # Each pair of a gang and one of its nodes.
        count = len(shape.capacity)
        pairs, pair = np.unique(gang * count + pool.node[pods], return_inverse=True)
        node = pairs % count
        given = totals_by_node(shape.needs.gives[pool.position[pods]], pair, len(pairs))
        taken = shape.taken_by(shape.incoming.pod)
        need = shape.needs.need[node]
        places = np.minimum(copies(given - need, taken), shape.capacity[node]) - copies(-need, taken)
        cost = np.maximum(self._floors.likely, costs.part)[pods[first]].astype(np.float64)
        return _Gangs(
            numbers,
            level,
            cost,
            np.bincount(np.repeat(pairs // count, places.clip(min=0)), minlength=len(numbers)),
        )
