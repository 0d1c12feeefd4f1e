"""Which pods does this selector match?

Pods with the same namespace and labels form a class, which is matched once for all of them.
"""

from itertools import chain

from extender.cache.storage import Groups, Interner, Postings, RaggedRows, ints
from extender.kube.schema import Labels
from extender.kube.selectors import Requirement, Selector
from scoring import selectors
from scoring.arrays import Ints

# A class carries its namespace as one more label, under a key that no selector can have.
NAMESPACE = "/namespace"

Token = str | tuple[str, str]  # a key, or a key with its value


def in_namespaces(names: frozenset[str]) -> Requirement:
    return Requirement(NAMESPACE, names)


class LabelIndex:
    """Finds the bound pods that a label selector matches, without looking at the others."""

    def __init__(self) -> None:
        self.namespaces: Interner[str] = Interner()  # those that have pods
        self._classes: Interner[tuple[str, Labels]] = Interner()
        self._tokens: Interner[Token] = Interner()
        self._class_tokens = RaggedRows()
        self._classes_by_token: Postings[int, int] = Postings()
        self._pods = Groups()

    def add(self, row: int, namespace: str, labels: Labels) -> None:
        number = self._classes.acquire((namespace, labels))
        self._pods.add(number, row)
        if self._classes.holders(number) == 1:
            self.namespaces.acquire(namespace)
            labels = ((NAMESPACE, namespace), *labels)
            pairs = [self._tokens.acquire(label) for label in labels]
            self._class_tokens.set(number, pairs + [self._tokens.acquire(key) for key, _ in labels])
            for token in pairs:
                self._classes_by_token.add(token, number)

    def remove(self, row: int, namespace: str, labels: Labels) -> None:
        number = self._classes.ids[namespace, labels]
        self._pods.remove(number, row)
        if self._classes.holders(number) == 1:
            self.namespaces.release(self.namespaces.ids[namespace])
            for token in self._class_tokens.get(number):
                self._classes_by_token.discard(token, number)
                self._tokens.release(token)
            self._class_tokens.set(number, ())
        self._classes.release(number)

    def select(self, selector: Selector) -> Ints:
        """The rows of the matching pods."""
        clauses: list[int] = []
        # A match must have one of the labels of each In requirement; start from the rarest of those.
        rarest, fewest = None, len(self._classes.ids)
        for key, values, negated in selector:
            wanted: list[Token] = [key] if values is None else [(key, value) for value in values]
            tokens = sorted(self._tokens.ids[token] for token in wanted if token in self._tokens.ids)
            clauses += [negated, len(tokens), *tokens]
            if not negated and not tokens:
                return ints()
            if not negated and values is not None:
                postings = [self._classes_by_token[token] for token in tokens]
                if (count := sum(map(len, postings))) < fewest:
                    rarest, fewest = postings, count
        classes = ints(self._classes.ids.values() if rarest is None else chain.from_iterable(rarest))
        matching = classes[selectors.match(ints(clauses), self._class_tokens.view, classes)]
        return self._pods.members(matching)[0]

    def select_in(self, namespace: str, selector: Selector) -> Ints:
        return self.select((in_namespaces(frozenset([namespace])), *selector))
