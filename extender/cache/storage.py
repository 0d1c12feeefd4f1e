"""Growable containers that kernels can read. All reuse freed space, so churn does not grow them."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from scoring import groups
from scoring.arrays import NONE, Ints, Ragged

K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=Hashable)
A = TypeVar("A", bound=NDArray[Any])


def ints(values: Iterable[int] = ()) -> Ints:
    return np.fromiter(values, np.int64)


def with_row(array: A, row: int, fill: int = 0) -> A:
    """The array, or a longer copy if it has no such row."""
    if row < len(array):
        return array
    longer: Any = np.full(2 * row + 16, fill, array.dtype)
    longer[: len(array)] = array
    return longer  # type: ignore[no-any-return]


class Interner(Generic[K]):
    """Gives each key a small number for as long as something holds it."""

    def __init__(self) -> None:
        self.ids: dict[K, int] = {}
        self._keys: list[K | None] = []
        self._holders: list[int] = []
        self._free: list[int] = []

    @property
    def limit(self) -> int:
        """Every number is below this."""
        return len(self._keys)

    def key(self, number: int) -> K:
        key = self._keys[number]
        assert key is not None
        return key

    def acquire(self, key: K) -> int:
        number = self.ids.get(key)
        if number is None:
            if not self._free:
                self._free.append(len(self._keys))
                self._keys.append(None)
                self._holders.append(0)
            number = self.ids[key] = self._free.pop()
            self._keys[number] = key
        self._holders[number] += 1
        return number

    def holders(self, number: int) -> int:
        return self._holders[number]

    def release(self, number: int) -> None:
        self._holders[number] -= 1
        if not self._holders[number]:
            del self.ids[self.key(number)]
            self._keys[number] = None
            self._free.append(number)


class RaggedRows:
    """A list of integers for each row, in one array."""

    def __init__(self) -> None:
        self.view = Ragged(ints(), ints(), ints())
        self._end = 0

    def get(self, row: int) -> list[int]:
        start, stop, values = self.view
        return values[start[row] : stop[row]].tolist() if row < len(start) else []

    def set(self, row: int, values: Sequence[int]) -> None:
        if row >= len(self.view.start):
            self.view = Ragged(
                with_row(self.view.start, row), with_row(self.view.stop, row), self.view.values
            )
        if self._end + len(values) > len(self.view.values):
            self._compact(len(values))
        start, self._end = self._end, self._end + len(values)
        self.view.start[row], self.view.stop[row] = start, self._end
        if values:
            self.view.values[start : self._end] = values

    def _compact(self, extra: int) -> None:
        start, stop, values = self.view
        lengths = stop - start
        new_stop = np.cumsum(lengths)
        new_start = new_stop - lengths
        self._end = int(new_stop[-1])
        # Room in proportion to the work done here makes `set` constant time on average.
        packed = np.zeros(2 * (self._end + extra) + len(start), np.int64)
        packed[: self._end] = values[np.repeat(start - new_start, lengths) + np.arange(self._end)]
        self.view = Ragged(new_start, new_stop, packed)


class Groups:
    """Rows in numbered groups, as doubly linked lists. A row is in one group at most."""

    def __init__(self) -> None:
        self._first, self._size = ints(), ints()  # by group
        self._next, self._previous = ints(), ints()  # by row

    def add(self, group: int, row: int) -> None:
        self._reserve(group)
        self._next, self._previous = with_row(self._next, row), with_row(self._previous, row)
        second = self._first[group]
        self._first[group], self._next[row], self._previous[row] = row, second, NONE
        if second != NONE:
            self._previous[second] = row
        self._size[group] += 1

    def remove(self, group: int, row: int) -> None:
        before, after = self._previous[row], self._next[row]
        if before == NONE:
            self._first[group] = after
        else:
            self._next[before] = after
        if after != NONE:
            self._previous[after] = before
        self._size[group] -= 1

    def members(self, numbers: Ints) -> tuple[Ints, Ints]:
        """Return (rows, bounds), as `scoring.groups.members` does."""
        self._reserve(int(numbers.max(initial=0)))
        return groups.members(self._first, self._next, self._size, numbers)

    def _reserve(self, group: int) -> None:
        self._first, self._size = with_row(self._first, group, NONE), with_row(self._size, group)


class Postings(dict[K, set[V]]):
    """A set of values for each key, with no empty sets."""

    def add(self, key: K, value: V) -> None:
        self.setdefault(key, set()).add(value)

    def discard(self, key: K, value: V) -> None:
        values = self.get(key)
        if values is not None:
            values.discard(value)
            if not values:
                del self[key]
