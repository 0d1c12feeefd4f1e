"""The node names of a request and its reply, kept as the bytes that they arrive in.

Making a Python string of each name costs more than the rest of the answer (docs/benchmarks.md).
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import orjson

from extender.cache.nodes import Nodes
from extender.cache.storage import ints
from scoring.arrays import NONE, Bytes, Ints, IntTable
from scoring.jit import helper, kernel

MAX_SCANNED = 100_000  # names; more go through the JSON parser
_QUOTE, _BACKSLASH, _COMMA, _CLOSE = b'"\\,]'
_FNV_PRIME = 0x100000001B3


class Names(NamedTuple):
    """JSON strings, quotes included, within a text."""

    text: Bytes
    spans: IntTable  # (names, 2) where each starts and stops

    @classmethod
    def of(cls, names: Iterable[str]) -> "Names":
        return _packed(list(map(orjson.dumps, names)))

    def at(self, position: int) -> str:
        start, stop = self.spans[position]
        return str(orjson.loads(self.text[start:stop].data))


class Frames:
    """Ways to write a name as a JSON item: what goes before and after it, or None to leave it out."""

    def __init__(self, frames: Iterable[tuple[bytes, bytes] | None]) -> None:
        pairs = [(b"", b"") if frame is None else (frame[0], frame[1] + b",") for frame in frames]
        self._before, self._after = (_packed(list(pieces)) for pieces in zip(*pairs, strict=True))

    def join(self, names: Names, choices: Ints) -> bytes:
        """Write each name in the frame that it chooses, with commas between."""
        return _join(names, choices, self._before, self._after)[:-1].tobytes()


class NodeRows:
    """Finds the cache's row of each name, or NONE, through a hash table that follows the nodes."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes, self._version = nodes, NONE

    def of(self, names: Names) -> Ints:
        if self._version != self._nodes.version:
            self._version, self._known = self._nodes.version, Names.of(self._nodes.records)
            self._rows = np.append(self._nodes.all_rows(), NONE)  # a position of NONE picks the last item
            self._table = np.full(2 ** (len(self._rows).bit_length() + 1), NONE)  # under half full
            _fill(self._table, self._known)
        return self._rows[_positions(self._table, self._known, names)]


def scan(body: bytes, start: int) -> Names:
    """Read an array of plain ASCII strings with no spaces, as Go writes it, from just after its `[`.

    For anything else, there are no names, and a JSON parser has to judge it.
    """
    text = np.frombuffer(body, np.uint8)
    return Names(text, _scan(text, start))


def _packed(pieces: list[bytes]) -> Names:
    bounds = np.cumsum(ints([0, *map(len, pieces)]))
    return Names(np.frombuffer(b"".join(pieces), np.uint8), np.column_stack([bounds[:-1], bounds[1:]]))


@kernel
def _scan(text: Bytes, at: int) -> IntTable:
    spans = np.empty((min(MAX_SCANNED, (len(text) - at) // 3), 2), np.int64)
    for count in range(len(spans)):
        end = at + 1
        while end < len(text) and _QUOTE < text[end] < 128 and text[end] != _BACKSLASH:
            end += 1
        if end + 1 >= len(text) or text[at] != _QUOTE or text[end] != _QUOTE:
            break
        spans[count, 0], spans[count, 1], at = at, end + 1, end + 2
        if text[end + 1] == _CLOSE:
            return spans[: count + 1]
        if text[end + 1] != _COMMA:
            break
    return spans[:0]


@helper
def _slot(table: Ints, known: Names, names: Names, i: int) -> int:
    """Return the slot that holds the position in `known` of name i, or the free one where it would go."""
    start, length, slot = names.spans[i, 0], names.spans[i, 1] - names.spans[i, 0], 0
    for at in range(start, start + length):
        slot = (slot ^ names.text[at]) * _FNV_PRIME
    slot = (slot ^ (slot >> 32)) & (len(table) - 1)
    while table[slot] != NONE:
        other = known.spans[table[slot], 0]
        differs = known.spans[table[slot], 1] - other - length
        for at in range(0 if differs else length):
            differs |= names.text[start + at] ^ known.text[other + at]
        if not differs:
            break
        slot = (slot + 1) & (len(table) - 1)
    return slot


@kernel
def _fill(table: Ints, known: Names) -> None:
    for i in range(len(known.spans)):
        table[_slot(table, known, known, i)] = i


@kernel
def _positions(table: Ints, known: Names, names: Names) -> Ints:
    found = np.empty(len(names.spans), np.int64)
    for i in range(len(found)):
        found[i] = table[_slot(table, known, names, i)]
    return found


@helper
def _copy(source: Names, i: int, out: Bytes, at: int) -> int:
    """Write string i at `at`, and return where it stops. With an empty `out`, only measure it."""
    start, length = source.spans[i, 0], source.spans[i, 1] - source.spans[i, 0]
    for step in range(length if len(out) else 0):
        out[at + step] = source.text[start + step]
    return int(at + length)


@kernel
def _join(names: Names, choices: Ints, before: Names, after: Names) -> Bytes:
    size = 0
    for _ in range(2):  # to measure, then to write
        out, size = np.empty(size, np.uint8), 0
        for i, choice in enumerate(choices):
            if after.spans[choice, 0] < after.spans[choice, 1]:
                size = _copy(after, choice, out, _copy(names, i, out, _copy(before, choice, out, size)))
    return out
