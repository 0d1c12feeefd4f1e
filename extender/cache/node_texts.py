"""Nodes' names, labels and annotations as columns of text, which plugins read."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from extender.cache.storage import with_row
from extender.kube.node import Node
from scoring.plugins import Texts

MOST_COLUMNS = 64  # a plugin may take its keys from pods, and those are without number


class Field(NamedTuple):
    """Which text of a node a column holds: its name, or one label or annotation."""

    part: Literal["name", "labels", "annotations"]
    key: str = ""
    default: str = ""

    def of(self, node: Node) -> str:
        if self.part == "name":
            return node.name
        return dict(node.labels if self.part == "labels" else node.annotations).get(self.key, self.default)


class NodeTexts:
    """The columns by node row. Each is made when it is first read, and kept up to date from then on."""

    def __init__(self, records: Mapping[str, Node], rows: Mapping[str, int]) -> None:
        self._records, self._rows = records, rows
        self._columns: dict[Field, Texts] = {}

    def put(self, row: int, node: Node) -> None:
        for field, column in self._columns.items():
            column = self._columns[field] = with_row(column, row)
            column[row] = field.of(node)

    def column(self, field: Field) -> Texts:
        """Return the field by node row. Only the rows of nodes that exist mean anything."""
        if field not in self._columns:
            if len(self._columns) >= MOST_COLUMNS:
                del self._columns[next(iter(self._columns))]
            column = np.full(max(self._rows.values(), default=0) + 1, field.default, object)
            column[list(self._rows.values())] = [field.of(self._records[name]) for name in self._rows]
            self._columns[field] = column
        return self._columns[field]
