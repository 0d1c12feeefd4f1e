"""The node names of a request and its reply, kept as the bytes that they arrive in.

Making a Python string of each name costs more than the rest of the answer (docs/design.md).
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import orjson

from extender.cache.nodes import Nodes
from extender.cache.storage import ints
from extender.server import name_kernels as kernels
from scoring.arrays import NONE, Bytes, Ints, IntTable

MAX_NODES = 200_000  # in one request: 40 times the 5,000 that Kubernetes supports
MAX_SCANNED = 100_000  # names; more go through the JSON parser


class Names(NamedTuple):
    """JSON strings, quotes included, within a text."""

    text: Bytes
    spans: IntTable  # (names, 2) where each starts and stops

    @classmethod
    def of(cls, names: Iterable[str]) -> "Names":
        text, bounds = _packed(map(orjson.dumps, names))
        return cls(text, np.column_stack([bounds[:-1], bounds[1:]]))

    def at(self, position: int) -> str:
        start, stop = self.spans[position]
        return str(orjson.loads(self.text[start:stop].data))


class Frames:
    """Ways to write a name as a JSON item: what goes before and after it, or None to leave it out."""

    def __init__(self, frames: Iterable[tuple[bytes, bytes] | None]) -> None:
        pairs = [(b"", b"") if frame is None else (frame[0], frame[1] + b",") for frame in frames]
        self._text, bounds = _packed([piece for pair in pairs for piece in pair])
        self._cuts = np.column_stack([bounds[:-1:2], bounds[1::2], bounds[2::2]])

    def join(self, names: Names, choices: Ints) -> bytes:
        """Write each name in the frame that it chooses, with commas between."""
        return kernels.join(*names, choices, self._text, self._cuts)[:-1].tobytes()


class NodeRows:
    """Finds the cache's row of each name, or NONE, through a hash table that follows the nodes."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes, self._version = nodes, NONE

    def of(self, names: Names) -> Ints:
        if self._version != self._nodes.version:
            self._version, self._known = self._nodes.version, Names.of(self._nodes.records)
            self._table = kernels.hash_table(*self._known, self._nodes.all_rows())
        return kernels.look_up(self._table, self._known.text, *names)


def scan(body: bytes, start: int) -> Names:
    """Read an array of plain ASCII strings with no spaces, as Go writes it, from just after its `[`.

    For anything else, there are no names, and a JSON parser has to judge it.
    """
    text = np.frombuffer(body, np.uint8)
    return Names(text, kernels.scan(text, start, MAX_SCANNED))


def _packed(pieces: Iterable[bytes]) -> tuple[Bytes, Ints]:
    """It holds one piece at a time, because each result of orjson takes a kilobyte or more."""
    text, bounds = bytearray(), [0]
    for piece in pieces:
        text += piece
        bounds.append(len(text))
    return np.frombuffer(bytes(text), np.uint8), ints(bounds)
