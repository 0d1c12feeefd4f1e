"""Node names as bytes, read from a JSON array and written back without a Python object for each.

A span is a name with its quotes: `text[spans[i, 0] : spans[i, 1]]`.
"""

from typing import NamedTuple

import numpy as np

from scoring.arrays import NONE, Bytes, Ints, IntTable
from scoring.jit import helper, kernel

_QUOTE, _BACKSLASH, _COMMA, _CLOSE = b'"\\,]'


class Names(NamedTuple):
    text: Bytes
    spans: IntTable


@helper
def _past_spaces(text: Bytes, at: int) -> int:
    while at < len(text) and (text[at] == 32 or text[at] == 10 or text[at] == 13 or text[at] == 9):
        at += 1
    return at


@helper
def _scan_into(text: Bytes, at: int, spans: IntTable) -> tuple[int, int]:
    """Return (names, the end of the array), or NONE for both."""
    for count in range(len(spans)):
        at = _past_spaces(text, at)
        if at == len(text) or text[at] != _QUOTE:
            break
        end = np.uint64(at + 1)  # unsigned, which spares each read a test for a negative index
        while end < len(text) and text[end] > _QUOTE and text[end] < 127 and text[end] != _BACKSLASH:
            end += np.uint64(1)
        if end == len(text) or text[end] != _QUOTE:
            break
        spans[count, 0], spans[count, 1] = at, int(end) + 1
        at = _past_spaces(text, int(end) + 1)
        if at < len(text) and text[at] == _CLOSE:
            return count + 1, at + 1
        if at == len(text) or text[at] != _COMMA:
            break
        at += 1
    return NONE, NONE


@kernel
def scan(text: Bytes, start: int, most: int) -> tuple[IntTable, int]:
    """Read an array from just after its `[`. Return the spans, and where it ends.

    The end is NONE unless it has from 1 to `most` strings, all of plain ASCII. A full parser can judge it.
    """
    spans = np.empty((min(most, (len(text) - start) // 3), 2), np.int64)
    count, end = _scan_into(text, start, spans)
    return spans[: max(count, 0)], end


@helper
def _hash(name: Bytes) -> int:
    # The two halves do not wait for each other.
    even, odd = 0, len(name)
    for i in range(len(name) // 2):
        even, odd = even * 33 + name[2 * i], odd * 131 + name[2 * i + 1]
    return ((even * 65599 + odd) * 0x2545F4914F6CDD1D) >> 24


@helper
def _slot(slots: Ints, known: Names, name: Bytes) -> int:
    """The slot that holds this name, or the free one where it would go."""
    slot = _hash(name) & (len(slots) - 1)
    while slots[slot] != NONE:
        other = known.text[known.spans[slots[slot], 0] : known.spans[slots[slot], 1]]
        if len(other) == len(name):
            difference = 0
            for i in range(len(name)):
                difference |= name[i] ^ other[i]
            if difference == 0:
                break
        slot = (slot + 1) & (len(slots) - 1)
    return int(slot)


@kernel
def hash_table(known: Names) -> Ints:
    size = 4
    while size < 4 * len(known.spans):
        size *= 2
    slots = np.full(size, NONE)
    for i in range(len(known.spans)):
        slots[_slot(slots, known, known.text[known.spans[i, 0] : known.spans[i, 1]])] = i
    return slots


@helper
def _look_up_into(slots: Ints, known: Names, values: Ints, wanted: Names, found: Ints) -> None:
    for i in range(len(found)):
        position = slots[_slot(slots, known, wanted.text[wanted.spans[i, 0] : wanted.spans[i, 1]])]
        found[i] = NONE if position == NONE else values[position]


@kernel
def look_up(slots: Ints, known: Names, values: Ints, wanted: Names) -> Ints:
    """The value of each wanted name, or NONE. slots: `hash_table(known)`. values: one for each known name."""
    found = np.empty(len(wanted.spans), np.int64)
    _look_up_into(slots, known, values, wanted, found)
    return found


@helper
def _copy(source: Bytes, start: int, stop: int, out: Bytes, at: int) -> int:
    piece, target = source[start:stop], out[at : at + stop - start]
    for i in range(len(piece)):
        target[i] = piece[i]
    return at + stop - start


@helper
def _join_into(names: Names, choices: Ints, before: Bytes, afters: Names, out: Bytes) -> None:
    at = 0
    for i, choice in enumerate(choices):
        if afters.spans[choice, 0] < afters.spans[choice, 1]:
            at = _copy(before, 0, len(before), out, at)
            at = _copy(names.text, names.spans[i, 0], names.spans[i, 1], out, at)
            at = _copy(afters.text, afters.spans[choice, 0], afters.spans[choice, 1], out, at)


@kernel
def join(names: Names, choices: Ints, before: Bytes, afters: Names) -> Bytes:
    """Each name between `before` and the one of `afters` that it chooses. An empty one leaves it out."""
    size = 0
    for i, choice in enumerate(choices):
        after = afters.spans[choice, 1] - afters.spans[choice, 0]
        size += (len(before) + names.spans[i, 1] - names.spans[i, 0] + after) * (after > 0)
    out = np.empty(size, np.uint8)
    _join_into(names, choices, before, afters, out)
    return out
