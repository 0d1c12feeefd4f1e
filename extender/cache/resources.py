"""Requests by pod, and allocatable by node, in the form that the fit kernels read."""

from collections.abc import Sequence

import numpy as np

from extender.cache.storage import Interner, RaggedRows
from extender.kube.resources import Resources
from scoring import fit
from scoring.arrays import NONE, Floats, Ints, IntTable


class ResourceRows:
    """A resource list for each row."""

    def __init__(self) -> None:
        self._names: Interner[str] = Interner()
        self._lists = RaggedRows()

    def set(self, row: int, resources: Resources) -> None:
        old = self._lists.get(row)
        self._lists.set(row, [n for name, amount in resources for n in (self._names.acquire(name), amount)])
        for number in old[::2]:
            self._names.release(number)

    def has(self, name: str) -> bool:
        return name in self._names.ids

    def amounts(self, rows: Ints, names: Sequence[str]) -> IntTable:
        """(rows, names). No name may repeat."""
        column = np.full(self._names.limit, NONE)
        for i, name in enumerate(names):
            if name in self._names.ids:
                column[self._names.ids[name]] = i
        return fit.amounts(self._lists.view, rows, column, len(names))

    def sizes(self, rows: Ints, unit_sizes: dict[str, float]) -> Floats:
        by_number = np.zeros(self._names.limit)
        for name, number in self._names.ids.items():
            by_number[number] = unit_sizes.get(name, 0)
        return fit.sizes(self._lists.view, rows, by_number)
