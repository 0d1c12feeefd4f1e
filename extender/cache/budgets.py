"""PDBs, and which of them each bound pod's eviction would spend."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from extender.cache.pods import BoundPods
from extender.cache.selectors import SelectorIndex
from extender.cache.storage import A, Interner, RaggedRows, ints, with_row
from extender.kube.budget import Budget
from extender.kube.pod import Pod
from extender.kube.selectors import matches
from scoring.arrays import Bools, Ints, Ragged

# PDBs on one pod. The Eviction API refuses a pod that has two, so more are a mistake, or meant to slow us.
# One more than this is kept, to show that the pod is past the limit.
MAX_OVERLAP = 8


class Budgets:
    """The PDB records, each with a number, and the numbers of the PDBs that select each bound pod."""

    def __init__(self, pods: BoundPods) -> None:
        self.records: dict[str, Budget] = {}
        # These four go by number, and are as in the record.
        self.allowed, self.healthy, self.desired = ints(), ints(), ints()
        self.always_allows_unready = np.zeros(0, np.bool_)
        self._pods = pods
        self._numbers: Interner[str] = Interner()
        self._index: SelectorIndex[str] = SelectorIndex()
        self._by_pod = RaggedRows()

    @property
    def numbers(self) -> dict[str, int]:
        """The number of each PDB, by its key."""
        return self._numbers.ids

    def put(self, budget: Budget) -> None:
        old = self.records.get(budget.key)
        # Most updates change only the counts, which needs no matching.
        if old is None or (old.selector, old.disrupted) != (budget.selector, budget.disrupted):
            if old is not None:
                self.remove(budget.key)
            number = self._numbers.acquire(budget.key)
            self._index.add(budget.key, budget.namespace, budget.selector)
            rows = self._selected_by(budget)
            for row in rows[self._counts(rows) <= MAX_OVERLAP].tolist():
                if self._pods.records[row].name not in budget.disrupted:
                    self._by_pod.set(row, sorted([*self._by_pod.get(row), number]))
        self.records[budget.key] = budget
        number = self._numbers.ids[budget.key]
        self.allowed = _with_value(self.allowed, number, budget.allowed)
        self.healthy = _with_value(self.healthy, number, budget.healthy)
        self.desired = _with_value(self.desired, number, budget.desired)
        self.always_allows_unready = _with_value(
            self.always_allows_unready, number, budget.always_allows_unready
        )

    def remove(self, key: str) -> None:
        number = self._numbers.ids[key]
        rows = self._selected_by(self.records.pop(key))
        self._index.remove(key)
        for row in rows.tolist():
            if number in self._by_pod.get(row):
                self.match_pod(row)
        self._numbers.release(number)

    def match_pod(self, row: int) -> None:
        """Bring a pod's row up to date, after it was added or removed."""
        found = islice(self._matching(self._pods.records.get(row)), MAX_OVERLAP + 1)
        self._by_pod.set(row, sorted(self._numbers.ids[budget.key] for budget in found))

    def covering(self, row: int) -> list[Budget]:
        return [self.records[self._numbers.key(number)] for number in self._by_pod.get(row)]

    def overlapping(self) -> Ints:
        """Return the numbers that are kept for the pods with too many PDBs. Others of theirs may be spent."""
        start, stop, numbers = self._by_pod.view
        positions = start[stop - start > MAX_OVERLAP, None] + np.arange(MAX_OVERLAP + 1)
        return numbers.take(positions.ravel())

    def of_pods(self, rows: Ints) -> Ragged:
        """PDB numbers for each of these pods."""
        start, stop, values = self._by_pod.view
        return Ragged(start[rows], stop[rows], values)

    def count(self, marked: Bools) -> Ints:
        """Return, by number, how many pods each PDB covers among those that are marked by row."""
        counts = np.zeros(len(self.allowed), np.int64)
        start, stop, numbers = self.of_pods(np.flatnonzero(marked))
        while len(left := np.flatnonzero(start < stop)):
            counts += np.bincount(numbers[start[left]], minlength=len(counts))
            start, stop = start[left] + 1, stop[left]
        return counts

    def _selected_by(self, budget: Budget) -> Ints:
        return self._pods.labels.select_in(budget.namespace, budget.selector)

    def _counts(self, rows: Ints) -> Ints:
        start, stop, _ = self.of_pods(rows)
        return stop - start

    def _matching(self, pod: Pod | None) -> Iterator[Budget]:
        if pod is None:
            return
        for key in self._index.candidates(pod.namespace, pod.labels):
            budget = self.records[key]
            if matches(budget.selector, pod.labels) and pod.name not in budget.disrupted:
                yield budget


def _with_value(array: A, row: int, value: int) -> A:
    array = with_row(array, row)
    array[row] = value
    return array
