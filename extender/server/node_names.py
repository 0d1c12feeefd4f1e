"""The node names of a request and its reply, kept as the bytes that they arrive in.

With thousands of names, making a string of each costs more than the whole answer.
"""

import re
import secrets
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import orjson

from extender.cluster.nodes import Nodes
from extender.cluster.storage import ints
from scoring import names as kernels
from scoring.arrays import NONE, Bytes, Ints, IntTable

MAX_SCANNED = 100_000  # names; more go through the JSON parser
PLACEHOLDER = secrets.token_hex(8)

_KEY = b'"NodeNames"'
_OPENING = re.compile(rb"\s*:\s*\[")


class Names(NamedTuple):
    text: Bytes
    spans: IntTable  # (names, 2) where each starts and stops, quotes included

    @classmethod
    def of(cls, names: Iterable[str]) -> "Names":
        text, bounds = _packed(list(map(orjson.dumps, names)))
        return cls(text, np.column_stack([bounds[:-1], bounds[1:]]))

    def at(self, position: int) -> str:
        start, stop = self.spans[position]
        return str(orjson.loads(self.text[start:stop].data))


class Frames:
    """Ways to write a name as an item of a JSON array or object."""

    def __init__(self, frames: Iterable[tuple[bytes, bytes] | None]) -> None:
        """frames: what goes before and after the name; None leaves it out."""
        pairs = ((b"", b"") if frame is None else (frame[0], frame[1] + b",") for frame in frames)
        self._text, bounds = _packed([piece for pair in pairs for piece in pair])
        self._cuts = np.column_stack([bounds[:-1:2], bounds[1::2], bounds[2::2]])

    def join(self, names: Names, choices: Ints) -> memoryview:
        """choices: a frame for each name."""
        return kernels.join(*names, choices, self._text, self._cuts).data[:-1]


def _packed(pieces: list[bytes]) -> tuple[Bytes, Ints]:
    return np.frombuffer(b"".join(pieces), np.uint8), np.cumsum(ints([0, *map(len, pieces)]))


def cut_out(body: bytes) -> tuple[bytes, Names] | None:
    """The body with PLACEHOLDER as its only node name, and the names that it had; if they are plain ones.

    The caller must find PLACEHOLDER where it expects it, because the key may be part of something else.
    """
    key = body.find(_KEY)
    opening = _OPENING.match(body, key + len(_KEY)) if key >= 0 else None
    if opening is None:
        return None
    text = np.frombuffer(body, np.uint8)
    spans, end = kernels.scan(text, opening.end(), MAX_SCANNED)
    if end == NONE:
        return None
    return b'%b"%b"]%b' % (body[: opening.end()], PLACEHOLDER.encode(), body[end:]), Names(text, spans)


class Directory:
    """Finds the mirror's rows for names."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes, self._version = nodes, NONE

    def rows(self, names: Names) -> Ints:
        """NONE for a node that does not exist."""
        if self._version != self._nodes.version:
            self._version, self._known = self._nodes.version, Names.of(self._nodes.records)
            self._table = kernels.hash_table(*self._known, self._nodes.all_rows())
        return kernels.look_up(self._table, self._known.text, *names)
