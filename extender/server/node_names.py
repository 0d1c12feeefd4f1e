"""The node names of a request and its reply, kept as the bytes that they arrive in.

With thousands of names, making a string of each costs more than the whole answer.
"""

import re
import secrets
from collections.abc import Iterable, Sequence

import numpy as np
import orjson

from extender.cluster.nodes import Nodes
from extender.cluster.storage import ints
from scoring import names as kernels
from scoring.arrays import NONE, Bytes, Ints
from scoring.names import Names

MAX_SCANNED = 100_000  # names; more go through the JSON parser
PLACEHOLDER = secrets.token_hex(8)

_KEY = b'"NodeNames"'
_OPENING = re.compile(rb"\s*:\s*\[")


def as_array(data: bytes) -> Bytes:
    return np.frombuffer(data, np.uint8)


def packed(pieces: Sequence[bytes]) -> Names:
    stops = np.cumsum(ints(map(len, pieces)))
    return Names(as_array(b"".join(pieces)), np.column_stack([np.append(0, stops)[:-1], stops]))


def encoded(names: Iterable[str]) -> Names:
    return packed(list(map(orjson.dumps, names)))


def decoded(names: Names, position: int) -> str:
    start, stop = names.spans[position]
    return str(orjson.loads(names.text[start:stop].data))


def cut_out(body: bytes) -> tuple[bytes, Names] | None:
    """The body with PLACEHOLDER as its only node name, and the names that it had; if they are plain ones.

    The caller must find PLACEHOLDER where it expects it, because the key may be part of something else.
    """
    key = body.find(_KEY)
    opening = _OPENING.match(body, key + len(_KEY)) if key >= 0 else None
    if opening is None:
        return None
    text = as_array(body)
    spans, end = kernels.scan(text, opening.end(), MAX_SCANNED)
    if end == NONE:
        return None
    return b'%b"%b"]%b' % (body[: opening.end()], PLACEHOLDER.encode(), body[end:]), Names(text, spans)


def joined(names: Names, choices: Ints, afters: Names, before: Bytes = as_array(b"")) -> memoryview:  # noqa: B008
    """See `scoring.names.join`. Each of `afters` ends in a comma, and the last comma is dropped."""
    return kernels.join(names, choices, before, afters).data[:-1]


class Directory:
    """Finds the mirror's rows for names."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes, self._version = nodes, NONE

    def rows(self, names: Names) -> Ints:
        """NONE for a node that does not exist."""
        if self._version != self._nodes.version:
            self._version, self._rows = self._nodes.version, self._nodes.all_rows()
            self._known = encoded(self._nodes.records)
            self._slots = kernels.hash_table(self._known)
        return kernels.look_up(self._slots, self._known, self._rows, names)
