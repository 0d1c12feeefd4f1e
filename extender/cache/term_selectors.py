"""Which affinity terms match this pod? A term can reach any namespace, so a tenant's must cost others little.

Each term becomes a selector over the pod's labels, its namespace's name and its namespace's labels. It is
filed under one thing that a match must have, and a kernel tries those that are filed under what the pod has.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Generic, NamedTuple, TypeVar

from extender.cache.labels import NAMESPACE, Token, in_namespaces
from extender.cache.storage import Interner, Postings, RaggedRows, ints
from extender.kube.affinity import Term
from extender.kube.namespace import Namespace
from extender.kube.schema import Labels
from extender.kube.selectors import Selector
from scoring import selectors
from scoring.arrays import NONE

T = TypeVar("T")

_OF_NAMESPACE = "/namespace/"  # before the key of a namespace's label. No pod's key starts so


class _Filed(NamedTuple, Generic[T]):
    item: T
    under: tuple[int, ...]  # tokens; NONE if a match need have nothing


class TermSelectors(Generic[T]):
    """Holds an item for each term."""

    def __init__(self) -> None:
        self._tokens: Interner[Token] = Interner()
        self._clauses = RaggedRows()  # by row, as the kernel takes them
        self._filed: dict[int, _Filed[T]] = {}  # by row
        self._free_rows: list[int] = []
        self._rows_by_token: Postings[int, int] = Postings()

    def add(self, item: T, term: Term) -> list[int]:
        """Return the rows to give to `remove`."""
        return [self._add(item, selector) for selector in _selectors_of(term)]

    def remove(self, row: int) -> None:
        for token in self._filed.pop(row).under:
            self._rows_by_token.discard(token, row)
        clauses = self._clauses.get(row)
        at = 0
        while at < len(clauses):
            end = at + 2 + clauses[at + 1]
            for token in clauses[at + 2 : end]:
                self._tokens.release(token)
            at = end
        self._clauses.set(row, ())
        self._free_rows.append(row)

    def matching(self, labels: Labels, namespace: Namespace) -> list[T]:
        """Return the items whose term matches a pod with these labels, in this namespace."""
        if not self._filed:
            return []
        of_namespace = [(_OF_NAMESPACE + key, value) for key, value in namespace.labels]
        pairs = [*labels, (NAMESPACE, namespace.name), *of_namespace]
        ids = self._tokens.ids
        tokens = [ids[token] for pair in pairs for token in (pair, pair[0]) if token in ids]
        rows = ints(chain.from_iterable(self._rows_by_token.get(token, ()) for token in (*tokens, NONE)))
        if not len(rows):
            return []
        found = rows[selectors.selecting(self._clauses.view, rows, ints(tokens))]
        return [self._filed[row].item for row in found.tolist()]

    def _add(self, item: T, selector: Selector) -> int:
        clauses: list[int] = []
        needed: list[list[int]] = []  # a match has one token of each
        for key, values, negated in selector:
            wanted: list[Token] = [key] if values is None else [(key, value) for value in values]
            tokens = sorted(map(self._tokens.acquire, wanted))
            clauses += [negated, len(tokens), *tokens]
            if not negated:
                needed.append(tokens)
        # One such as managed-by=Helm narrows nothing, so take the one with the fewest rows so far.
        under = min(needed, key=self._count, default=[NONE])
        row = self._free_rows.pop() if self._free_rows else len(self._filed)
        self._clauses.set(row, clauses)
        self._filed[row] = _Filed(item, tuple(under))
        for token in under:
            self._rows_by_token.add(token, row)
        return row

    def _count(self, tokens: list[int]) -> int:
        return sum(1 + len(self._rows_by_token.get(token, ())) for token in tokens)


def _selectors_of(term: Term) -> Iterator[Selector]:
    """A pod satisfies one of these at most."""
    listed = in_namespaces(term.namespaces)
    if term.namespaces:
        yield (*term.selector, listed)
    if term.namespace_selector is not None:
        by_label = (each._replace(key=_OF_NAMESPACE + each.key) for each in term.namespace_selector)
        unlisted = [listed._replace(negated=True)] if term.namespaces else []
        yield (*term.selector, *by_label, *unlisted)
