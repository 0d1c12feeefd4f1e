"""Nodes by row, with their topology domains."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from extender.cache.images import ImageIndex
from extender.cache.node_texts import NodeTexts
from extender.cache.resources import ResourceRows
from extender.cache.storage import Interner, ints, with_row
from extender.kube.node import Images, Node
from extender.kube.resources import PODS
from scoring.arrays import NONE, Bools, Ints
from scoring.topology import Placed

MAX_REMEMBERED = 1024  # predicates whose answers are kept; each takes a byte for each node


class Nodes:
    """The node records, and arrays by node row of their resources, labels and topology domains."""

    def __init__(self) -> None:
        self.records: dict[str, Node] = {}
        # A pod holds its node's row too, because it can be seen before the node or outlive it.
        self.names: Interner[str] = Interner()
        self.allocatable = ResourceRows()
        self.softly_tainted = 0  # how many nodes have a PreferNoSchedule taint
        self.changes = 0  # how often a node was added, updated or removed
        self._rows: dict[str, int] = {}  # only of nodes that exist
        self.texts = NodeTexts(self.records, self._rows)
        self._total: Counter[str] = Counter()
        self._having: Counter[str] = Counter()  # how many nodes have each resource
        self._domains: Interner[tuple[str, str]] = Interner()
        self._keys: Interner[str] = Interner()
        # Domain by row. Made when a key is first used as a topology key, and kept up to date from then on.
        self._columns: dict[str, Ints] = {}
        self._amounts: dict[str, Ints] = {}  # allocatable by row, kept until a node changes
        self._answers: dict[int, NDArray[np.int8]] = {}  # of `where`, kept as long
        self._images: ImageIndex | None = None

    def put(self, node: Node) -> None:
        """Add or update a node. One that is there already keeps its row."""
        old = self.records.get(node.name)
        if old is None:
            self._rows[node.name] = self.names.acquire(node.name)
        row = self._rows[node.name]
        self.records[node.name] = node
        if self._images and (old is None or old.images != node.images):
            self._images.set(row, node.images)
        if old is not None:
            if old._replace(images=node.images) == node:  # as after each pull, which must not clear caches
                return
            self._unindex(old, row)
        self.texts.put(row, node)
        self.softly_tainted += bool(node.soft_taints)
        self.allocatable.set(row, node.allocatable)
        self._note_change()
        self._total.update(dict(node.allocatable))
        self._having.update(resource for resource, _ in node.allocatable)
        for label in node.labels:
            key, domain = label[0], self._domains.acquire(label)
            self._keys.acquire(key)
            if key in self._columns:
                self._columns[key] = with_row(self._columns[key], row, NONE)
                self._columns[key][row] = domain

    def remove(self, name: str) -> None:
        node, row = self.records.pop(name), self._rows.pop(name)
        self.names.release(row)
        self._unindex(node, row)
        if self._images:
            self._images.set(row, Images())

    def images(self) -> ImageIndex:
        """It is made on first use, and kept up to date from then on."""
        if self._images is None:
            self._images = ImageIndex()
            for name, row in self._rows.items():
                self._images.set(row, self.records[name].images)
        return self._images

    def _unindex(self, node: Node, row: int) -> None:
        self.softly_tainted -= bool(node.soft_taints)
        self.allocatable.set(row, ())
        self._note_change()
        self._having -= Counter(resource for resource, _ in node.allocatable)
        for resource, amount in node.allocatable:
            self._total[resource] -= amount
            if not self._total[resource]:
                del self._total[resource]
        for label in node.labels:
            key = label[0]
            self._domains.release(self._domains.ids[label])
            self._keys.release(self._keys.ids[key])
            if key not in self._keys.ids:
                self._columns.pop(key, None)
            elif key in self._columns:
                self._columns[key][row] = NONE

    def _note_change(self) -> None:
        self.changes += 1
        self._amounts.clear()
        self._answers.clear()

    def rows(self, names: Sequence[str]) -> Ints:
        """Return the row of each name, or NONE for a node that does not exist."""
        return np.fromiter(map(self._rows.get, names, repeat(NONE)), np.int64, len(names))

    def all_rows(self) -> Ints:
        """Return the rows of all nodes, in the order of `records`."""
        return ints(self._rows.values())

    def where(self, predicate: Callable[[Node], bool], key: object, rows: Ints) -> Bools:
        """Apply a predicate to these nodes. Its answers are remembered under `key`, for the next replica."""
        if (answers := self._answers.get(digest := hash(repr(key)))) is None:
            if len(self._answers) >= MAX_REMEMBERED:
                self._answers.clear()
            answers = self._answers[digest] = np.full(self.names.limit, NONE, np.int8)
        if len(unknown := rows[answers[rows] == NONE]):
            answers[unknown] = [predicate(self.records[self.names.key(row)]) for row in unknown.tolist()]
        return answers[rows] > 0

    def allocatable_of(self, resource: str) -> Ints:
        """Return how much of a resource each node has, by row."""
        if resource not in self._total:
            return np.zeros(self.names.limit, np.int64)
        # A pod that is seen before its node adds a row, though no node has changed.
        if len(self._amounts.get(resource, ())) != self.names.limit:
            rows, amounts = self.all_rows(), np.zeros(self.names.limit, np.int64)
            amounts[rows] = self.allocatable.amounts(rows, [resource])[:, 0]
            self._amounts[resource] = amounts
        return self._amounts[resource]

    def domains(self, key: str) -> Ints:
        """The domain of every row under this topology key; NONE where the node lacks it."""
        if key not in self._keys.ids:
            return np.full(self.names.limit, NONE)
        if key not in self._columns:
            self._columns[key] = np.full(self.names.limit, NONE)
            for name, row in self._rows.items():
                value = dict(self.records[name].labels).get(key)
                if value is not None:
                    self._columns[key][row] = self._domains.ids[key, value]
        self._columns[key] = with_row(self._columns[key], self.names.limit - 1, NONE)
        return self._columns[key]

    def has_label(self, key: str) -> bool:
        """True if any node has it."""
        return key in self._keys.ids

    def domain(self, key: str, value: str) -> int:
        return self._domains.ids.get((key, value), NONE)

    def labelled(self, key: str, values: Iterable[str]) -> Bools:
        """Mark, by row, the nodes that have this label with one of these values."""
        wanted = np.zeros(self._domains.limit + 1, np.bool_)  # NONE picks the last item
        wanted[[self._domains.ids.get((key, value), NONE) for value in values]] = True
        wanted[NONE] = False
        return wanted[self.domains(key)[: self.names.limit]]

    def placed(self, key: str, node_rows: Ints, weights: Ints | None = None) -> Placed:
        """Describe pods, one on each of these node rows, for the kernels that count them by domain."""
        weights = np.ones_like(node_rows) if weights is None else weights
        return Placed(self.domains(key), self._domains.limit, node_rows, weights)

    def unit_sizes(self) -> dict[str, float]:
        """The share of the cluster that one unit of each resource is. Pod slots have no size."""
        return {name: 1 / total for name, total in self._total.items() if name != PODS}

    def unit_shares(self) -> dict[str, float]:
        """As `unit_sizes`, but as a share of the mean node among those that have the resource."""
        return {name: size * self._having[name] for name, size in self.unit_sizes().items()}
