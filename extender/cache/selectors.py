"""Finding the selectors that could match a pod, without trying them all."""

from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

from extender.cache.storage import Postings
from extender.kube.schema import Labels
from extender.kube.selectors import Selector

T = TypeVar("T", bound=Hashable)

_Key = tuple[str, tuple[str, str] | None]  # a namespace and a label; None is any


class SelectorIndex(Generic[T]):
    """Files each item under a namespace and a label that every pod which it selects must have."""

    def __init__(self) -> None:
        self._items: Postings[_Key, T] = Postings()
        self._keys: dict[T, list[_Key]] = {}

    def add(self, item: T, namespace: str, selector: Selector) -> None:
        """Use the label with the fewest items so far: one such as managed-by=Helm narrows nothing."""
        choices: Iterator[list[_Key]] = (
            [(namespace, (key, value)) for value in values]
            for key, values, negated in selector
            if values is not None and not negated
        )
        keys = self._keys[item] = min(choices, key=self._count, default=[(namespace, None)])
        for key in keys:
            self._items.add(key, item)

    def remove(self, item: T) -> None:
        for key in self._keys.pop(item):
            self._items.discard(key, item)

    def candidates(self, namespace: str, labels: Labels) -> Iterator[T]:
        """Each item that may select such a pod, once. The caller makes sure."""
        if self._items:
            for label in (*labels, None):
                yield from self._items.get((namespace, label), ())

    def _count(self, keys: list[_Key]) -> int:
        return sum(len(self._items.get(key, ())) for key in keys)
