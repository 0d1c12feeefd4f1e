"""Which running pods have a term that matches this pod?

Pods with the same affinity form a class, whose terms are matched once for all of them.
"""

from typing import NamedTuple

from extender.cache.storage import Groups, Interner
from extender.cache.term_selectors import TermSelectors
from extender.kube.affinity import NO_AFFINITY, Affinity, Term
from scoring.arrays import Ints


class Owned(NamedTuple):
    """One affinity term of a class of running pods."""

    affinity_class: int
    term: Term
    is_required: bool


class TermIndex:
    """Finds the running pods that have an affinity term which matches a given pod."""

    def __init__(self) -> None:
        self.blocking: TermSelectors[Owned] = TermSelectors()  # required anti-affinity
        self.scoring: TermSelectors[Owned] = TermSelectors()  # required affinity, and all preferred terms
        self._classes: Interner[Affinity] = Interner()
        self._pods = Groups()
        self._rows: dict[int, tuple[list[int], list[int]]] = {}  # by class: in `blocking`, and in `scoring`

    def add(self, row: int, affinity: Affinity) -> None:
        if affinity != NO_AFFINITY:
            number = self._classes.acquire(affinity)
            self._pods.add(number, row)
            if self._classes.holders(number) == 1:
                self._add_terms(number, affinity)

    def remove(self, row: int, affinity: Affinity) -> None:
        if affinity != NO_AFFINITY:
            number = self._classes.ids[affinity]
            self._pods.remove(number, row)
            if self._classes.holders(number) == 1:
                for index, rows in zip((self.blocking, self.scoring), self._rows.pop(number), strict=True):
                    for each in rows:
                        index.remove(each)
            self._classes.release(number)

    def owners(self, classes: Ints) -> tuple[Ints, Ints]:
        """Return (pod rows, bounds by class)."""
        return self._pods.members(classes)

    def _add_terms(self, number: int, affinity: Affinity) -> None:
        blocking: list[int] = []
        scoring: list[int] = []
        for term in affinity.required_anti:
            blocking += self.blocking.add(Owned(number, term, is_required=True), term)
        for term in affinity.required:
            scoring += self.scoring.add(Owned(number, term, is_required=True), term)
        for term in affinity.preferred:
            scoring += self.scoring.add(Owned(number, term, is_required=False), term)
        self._rows[number] = blocking, scoring
