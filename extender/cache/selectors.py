"""Finding the selectors that could match a pod, without trying them all."""

from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

from extender.cache.storage import Postings
from extender.kube.schema import Labels
from extender.kube.selectors import Selector

T = TypeVar("T", bound=Hashable)

_Key = tuple[str | None, tuple[str, str] | None]  # a namespace and a label; None is any


def _keys(namespace: str | None, selector: Selector) -> list[_Key]:
    for key, values, negated in selector:
        if values is not None and not negated:
            return [(namespace, (key, value)) for value in values]
    return [(namespace, None)]


class SelectorIndex(Generic[T]):
    """Files each item under a namespace and a label that every pod which it selects must have."""

    def __init__(self) -> None:
        self._items: Postings[_Key, T] = Postings()

    def add(self, item: T, namespace: str | None, selector: Selector) -> None:
        for key in _keys(namespace, selector):
            self._items.add(key, item)

    def remove(self, item: T, namespace: str | None, selector: Selector) -> None:
        for key in _keys(namespace, selector):
            self._items.discard(key, item)

    def candidates(self, namespace: str, labels: Labels) -> Iterator[T]:
        """Each item that may select such a pod, once. The caller makes sure."""
        if self._items:
            for scope in (namespace, None):
                for label in (*labels, None):
                    yield from self._items.get((scope, label), ())
