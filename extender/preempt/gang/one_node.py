"""The least harmful victims on one node, for some members, after the victims on all the other nodes."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from extender.cache.storage import ints
from extender.preempt.gang.ledger import Ledger, Victim
from extender.preempt.gang.pool import Pool
from extender.preempt.gang.shapes import Shape, copies
from scoring.arrays import NONE, Bools, Floats, Ints, IntTable, Ragged
from scoring.victims.costs import Costs
from scoring.victims.problem import FORBIDDEN, Problem
from scoring.victims.search import least_harmful

NODE_STEPS = 2000  # of the victim search. A plan takes hundreds of searches

Members = tuple[int, ...]  # on one node: the number of each one's shape, ascending


class Found(NamedTuple):
    """The victims on one node."""

    victims: tuple[Victim, ...]
    harm: Floats
    spare: Ints  # (D,) what they give beyond the members' needs


class _Shared(NamedTuple):
    """All by which victims on other nodes can change the costs on one."""

    workloads: list[int]
    gangs: list[int]
    budgets: list[int]


class _Needs(NamedTuple):
    """Of some members on one node, which has P pods of the pool."""

    need: Ints  # (D,)
    gives: IntTable  # (P, D)
    may_go: Bools  # (P,)


class OneNode:
    """Remembers its answers, since a search for a plan asks the same again and again."""

    def __init__(self, pool: Pool, shapes: Sequence[Shape]) -> None:
        self.searches = 0
        self._pool = pool
        self._shapes = shapes
        self._shared: dict[int, _Shared] = {}  # by node
        self._found: dict[Hashable, Found | None] = {}

    def victims(self, node: int, members: Members, ledger: Ledger) -> Found | None:
        """The ledger must hold no victim of this node. Return None if no set is enough."""
        shared = self._shared_on(node)
        key = (
            node,
            members,
            tuple((w, ledger.parts[w], ledger.down[w]) for w in shared.workloads if ledger.lost_by(w)),
            tuple(gang for gang in shared.gangs if ledger.hits[gang]),
            tuple(ledger.spent[budget] for budget in shared.budgets),
        )
        if key not in self._found:
            self._found[key] = self._search(node, members, ledger)
        return self._found[key]

    def room_left(self, found: Found, members: Members, shape: int) -> int:
        """Return how many more members of this shape, which is among them, the same victims make room for."""
        pod = self._shapes[shape].incoming.pod
        taken = np.concatenate([self._shapes[each].taken_by(pod) for each in dict.fromkeys(members)])
        return int(copies(found.spare[None], taken)[0]) - 1

    def are_enough(self, node: int, members: Members, victims: Sequence[Victim]) -> bool:
        needs = self._needs(node, members)
        chosen = ints(victim.at for victim in victims) - self._pool.problem.bounds[node]
        return bool(needs.may_go[chosen].all() and (needs.gives[chosen].sum(axis=0) >= needs.need).all())

    def _shared_on(self, node: int) -> _Shared:
        if node not in self._shared:
            problem = self._pool.problem
            pods = slice(*problem.bounds[node : node + 2])
            start, stop, budgets = problem.budgets
            spans = zip(start[pods].tolist(), stop[pods].tolist(), strict=True)
            self._shared[node] = _Shared(
                workloads=sorted(set(problem.costs.workload[pods].tolist()) - {NONE}),
                gangs=sorted(set(self._pool.gang[pods].tolist()) - {NONE}),
                budgets=sorted({int(budgets[at]) for first, last in spans for at in range(first, last)}),
            )
        return self._shared[node]

    def _needs(self, node: int, members: Members) -> _Needs:
        """Each shape on the node brings its own columns, in which the other members take their share."""
        position = self._pool.position[slice(*self._pool.problem.bounds[node : node + 2])]
        need = []
        shapes = {number: self._shapes[number] for number in members}
        for number, shape in shapes.items():
            others = (
                shape.taken_by(other.incoming.pod) * (members.count(each) - (each == number))
                for each, other in shapes.items()
            )
            need.append(sum(others, shape.needs.need[node]))
        return _Needs(
            np.concatenate(need),
            np.hstack([shape.needs.gives[position] for shape in shapes.values()]),
            np.logical_and.reduce([shape.may_go[position] for shape in shapes.values()]),
        )

    def _search(self, node: int, members: Members, ledger: Ledger) -> Found | None:
        whole = self._pool.problem
        needs = self._needs(node, members)
        if (needs.need <= 0).all():
            return Found((), ledger.harm_of(()), -needs.need)
        first = whole.bounds[node]
        allowed = whole.allowed.copy()
        for budget in self._shared[node].budgets:
            allowed[budget] = max(allowed[budget] - ledger.spent[budget], 0)
            if not allowed[budget] and whole.breach[budget] == FORBIDDEN:
                needs.may_go[self._spending(budget, first, len(needs.may_go))] = False
        gives = needs.gives[needs.may_go]
        if (gives.sum(axis=0) < needs.need).any():
            return None

        self.searches += 1
        pods = first + np.flatnonzero(needs.may_go)
        problem = Problem(
            bounds=ints([0, len(pods)]),
            need=needs.need[None],
            gives=gives,
            unit_size=np.zeros(len(needs.need)),
            level=whole.level[pods],
            costs=self._costs(node, pods, ledger),
            size=whole.size[pods],
            runtime=whole.runtime[pods],
            offered=whole.offered[pods],
            stock=whole.stock,
            protected=whole.protected[pods],
            budgets=Ragged(whole.budgets.start[pods], whole.budgets.stop[pods], whole.budgets.values),
            allowed=allowed,
            breach=whole.breach,
        )
        on, chosen, _ = least_harmful(problem, NODE_STEPS)
        if on == NONE:
            return None
        victims = tuple(Victim.of(self._pool, at) for at in pods[chosen].tolist())
        return Found(victims, ledger.harm_of(victims), gives[chosen].sum(axis=0) - needs.need)

    def _spending(self, budget: int, first: int, count: int) -> Bools:
        start, stop, budgets = self._pool.problem.budgets
        return np.array([budget in budgets[start[at] : stop[at]] for at in range(first, first + count)])

    def _costs(self, node: int, pods: Ints, ledger: Ledger) -> Costs:
        """Return what is left to pay for these pods. Their workloads are numbered anew, from 0."""
        costs = self._pool.problem.costs
        numbers = self._shared[node].workloads
        workloads = ints(numbers)
        is_unpaid = np.array([not ledger.hits[gang] for gang in self._pool.gang[pods].tolist()], np.bool_)
        stop = costs.steps.stop[workloads]
        start = np.minimum(costs.steps.start[workloads] + ints(ledger.down[each] for each in numbers), stop)
        workload = costs.workload[pods]
        return Costs(
            own=costs.own[pods],
            workload=np.where(workload == NONE, NONE, np.searchsorted(workloads, workload)),
            part=costs.part[pods] * is_unpaid,
            down=costs.down[pods] * is_unpaid,
            room=costs.room[pods],
            waiting=costs.waiting[pods],
            steps=Ragged(start, stop, costs.steps.values),
            whole=costs.whole[workloads] - ints(map(ledger.lost_by, numbers)),
            outage_at=np.zeros(len(numbers), np.int64),
        )
