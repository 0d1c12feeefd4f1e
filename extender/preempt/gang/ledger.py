"""What the victims of a plan have taken from each workload and PDB, and so what further victims cost."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from extender.preempt.gang.pool import Pool
from scoring.arrays import NONE, Floats
from scoring.victims.costs import ROOM
from scoring.victims.problem import OVERRIDE, VIOLATION

# Harm is a vector, compared from the left: overrides, violations, the cost at each of the pool's levels, size
# and running time. Unlike the harm of `scoring.victims.problem`, it can be added and subtracted.
FIRST_COST = 2


class Victim(NamedTuple):
    """One pod of the pool, as plain numbers. `Costs` and `Problem` say what each means."""

    level: int  # its index in the pool's levels, so the highest sorts first. NONE for a leaving pod
    at: int  # its position in the pool
    own: int
    workload: int
    gang: int
    part: int
    down: int
    room: int
    waiting: int
    size: float
    runtime: int
    is_protected: bool
    budgets: tuple[int, ...]

    @classmethod
    def of(cls, pool: Pool, at: int) -> "Victim":
        problem = pool.problem
        costs = problem.costs
        start, stop, budgets = problem.budgets
        return cls(
            level=pool.levels.index(problem.level[at]) if costs.own[at] else NONE,
            at=at,
            own=int(costs.own[at]),
            workload=int(costs.workload[at]),
            gang=int(pool.gang[at]),
            part=int(costs.part[at]),
            down=int(costs.down[at]),
            room=int(costs.room[at]),
            waiting=int(costs.waiting[at]),
            size=float(problem.size[at]),
            runtime=int(problem.runtime[at]),
            is_protected=bool(problem.protected[at]),
            budgets=tuple(budgets[start[at] : stop[at]].tolist()),
        )


class Ledger:
    """Victims can be added and removed in any order."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self.parts: Counter[int] = Counter()  # by workload
        self.down: Counter[int] = Counter()  # ready pods, by workload
        self.hits: Counter[int] = Counter()  # victims, by gang. Only the first pays
        self.spent: Counter[int] = Counter()  # disruptions, by PDB

    def prepay(self, gang: int) -> None:
        """Make a gang's pods free, to see what a plan could do with them."""
        self.hits[gang] += 1

    def add(self, victims: Iterable[Victim]) -> None:
        for victim in victims:
            self._change(victim, 1)

    def remove(self, victims: Iterable[Victim]) -> None:
        for victim in victims:
            self._change(victim, -1)

    def lost_by(self, workload: int) -> int:
        if not (self.parts[workload] or self.down[workload]):
            return 0
        costs = self._pool.problem.costs
        first = costs.steps.start[workload]
        steps = costs.steps.values[first : min(first + self.down[workload], costs.steps.stop[workload])]
        return min(int(costs.whole[workload]), self.parts[workload] + sum(steps.tolist()))

    def outages(self) -> int:
        outage_at = self._pool.problem.costs.outage_at
        return sum(bool(0 < outage_at[workload] <= down) for workload, down in self.down.items())

    def harm_of(self, victims: Iterable[Victim]) -> Floats:
        """Return what these would add. They are paid for from the highest level down, each at its own."""
        problem = self._pool.problem
        harm = [0.0] * (FIRST_COST + len(self._pool.levels) + 2)
        running = sorted(victim for victim in victims if victim.own)
        room = waiting = crowded = 0
        for victim in running:
            before = self.lost_by(victim.workload)
            self._change(victim, 1)
            room += victim.room
            waiting += victim.waiting
            more = (waiting - int(waiting * (ROOM / room)) if room > ROOM else 0) - crowded
            crowded += more
            harm[FIRST_COST + victim.level] += victim.own + self.lost_by(victim.workload) - before + more
            harm[OVERRIDE] += victim.is_protected
            for budget in victim.budgets:
                if self.spent[budget] > problem.allowed[budget]:
                    harm[VIOLATION if problem.breach[budget] == VIOLATION else OVERRIDE] += 1
            harm[-2] += victim.size
            harm[-1] += victim.runtime
        self.remove(running)
        return np.array(harm)

    def _change(self, victim: Victim, sign: int) -> None:
        for budget in victim.budgets:
            self.spent[budget] += sign
        if victim.gang != NONE:
            self.hits[victim.gang] += sign
            if self.hits[victim.gang] != (sign > 0):  # another of its victims pays
                return
        if victim.workload != NONE:
            self.parts[victim.workload] += sign * victim.part
            self.down[victim.workload] += sign * victim.down
