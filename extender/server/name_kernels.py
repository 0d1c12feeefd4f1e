"""The kernels that read node names from a JSON array, look them up, and write them back.

A span is a name with its quotes: `text[spans[i, 0] : spans[i, 1]]`. They work eight bytes at a time, since
byte by byte they are slower than orjson.
"""

import numpy as np

from extender.server.words import read_word, write_word
from scoring.arrays import NONE, Bytes, Ints, IntTable
from scoring.jit import helper, kernel

_QUOTE, _BACKSLASH, _COMMA, _CLOSE = b'"\\,]'
_ONES = 0x0101010101010101  # times a byte: that byte in every place of a word
_TOP_BITS = 0x80 * _ONES - 2**64
_MIX = 0x2545F4914F6CDD1D


@helper
def _past_plain(text: Bytes, at: int) -> int:
    """Plain is ASCII above the quote, other than the backslash."""
    while at + 8 <= len(text):
        word = read_word(text, at)
        # Taking n from each byte sets the top bit of one that is below n.
        if (word | (word - (_QUOTE + 1) * _ONES) | ((word ^ _BACKSLASH * _ONES) - _ONES)) & _TOP_BITS:
            break
        at += 8
    while at < len(text) and _QUOTE < text[at] < 128 and text[at] != _BACKSLASH:
        at += 1
    return at


@helper
def _scan_into(text: Bytes, at: int, spans: IntTable) -> int:
    """Return how many names there are, or 0 if the array is not a plain one."""
    for count in range(len(spans)):
        if at == len(text) or text[at] != _QUOTE:
            break
        end = _past_plain(text, at + 1)
        if end == len(text) or text[end] != _QUOTE:
            break
        spans[count, 0], spans[count, 1] = at, end + 1
        at = end + 1
        if at < len(text) and text[at] == _CLOSE:
            return count + 1
        if at == len(text) or text[at] != _COMMA:
            break
        at += 1
    return 0


@kernel
def scan(text: Bytes, start: int, most: int) -> IntTable:
    """Return the spans of an array that starts just before `start`, if it has up to `most` plain strings."""
    spans = np.empty((min(most, (len(text) - start) // 3), 2), np.int64)
    return spans[: _scan_into(text, start, spans)]


@helper
def _hash(text: Bytes, start: int, stop: int) -> int:
    total = stop - start
    if total < 8:
        for at in range(start, stop):
            total = total * 256 + text[at]
    else:
        for at in range(start, stop, 8):
            total = (total ^ (total >> 29) ^ read_word(text, min(at, stop - 8))) * _MIX
    return ((total ^ (total >> 32)) * _MIX) >> 32


@helper
def _same(text: Bytes, start: int, other: Bytes, other_start: int, length: int) -> bool:
    difference = 0
    if length < 8:
        for i in range(length):
            difference |= text[start + i] ^ other[other_start + i]
    else:
        for step in range(0, length, 8):
            i = min(step, length - 8)
            difference |= read_word(text, start + i) ^ read_word(other, other_start + i)
    return difference == 0


@helper
def _slot(table: IntTable, known: Bytes, text: Bytes, start: int, stop: int) -> int:
    """Return the slot that holds this name, or the free one where it would go."""
    slot = _hash(text, start, stop) & (len(table) - 1)
    while table[slot, 0] != NONE and not (
        table[slot, 1] == stop - start and _same(text, start, known, table[slot, 0], stop - start)
    ):
        slot = (slot + 1) & (len(table) - 1)
    return slot


@kernel
def hash_table(known: Bytes, spans: IntTable, values: Ints) -> IntTable:
    """A slot is where a name starts in `known`, its length and its value; or all NONE."""
    size = 2
    while size < 2 * len(spans):
        size *= 2
    table = np.full((size, 3), NONE)
    for i in range(len(spans)):
        slot = _slot(table, known, known, spans[i, 0], spans[i, 1])
        table[slot, 0], table[slot, 1], table[slot, 2] = spans[i, 0], spans[i, 1] - spans[i, 0], values[i]
    return table


@helper
def _look_up_into(table: IntTable, known: Bytes, text: Bytes, spans: IntTable, found: Ints) -> None:
    for i in range(len(found)):
        found[i] = table[_slot(table, known, text, spans[i, 0], spans[i, 1]), 2]


@kernel
def look_up(table: IntTable, known: Bytes, text: Bytes, spans: IntTable) -> Ints:
    """Return the value of each name, or NONE."""
    found = np.empty(len(spans), np.int64)
    _look_up_into(table, known, text, spans, found)
    return found


@helper
def _copy(source: Bytes, start: int, stop: int, out: Bytes, at: int) -> int:
    length = stop - start
    if length < 8:
        for i in range(length):
            out[at + i] = source[start + i]
    else:
        for step in range(0, length, 8):
            i = min(step, length - 8)
            write_word(out, at + i, read_word(source, start + i))
    return at + length


@helper
def _join_into(
    text: Bytes, spans: IntTable, choices: Ints, frames: Bytes, cuts: IntTable, out: Bytes
) -> None:
    at = 0
    for i, choice in enumerate(choices):
        if cuts[choice, 0] < cuts[choice, 2]:
            at = _copy(frames, cuts[choice, 0], cuts[choice, 1], out, at)
            at = _copy(text, spans[i, 0], spans[i, 1], out, at)
            at = _copy(frames, cuts[choice, 1], cuts[choice, 2], out, at)


@kernel
def join(text: Bytes, spans: IntTable, choices: Ints, frames: Bytes, cuts: IntTable) -> Bytes:
    """Write each name inside the frame that it chooses. An empty frame leaves the name out.

    cuts: by frame, where it starts in `frames`, where the name goes, and where it stops.
    """
    size = 0
    for i, choice in enumerate(choices):
        frame = cuts[choice, 2] - cuts[choice, 0]
        size += (frame + spans[i, 1] - spans[i, 0]) * (frame > 0)
    out = np.empty(size, np.uint8)
    _join_into(text, spans, choices, frames, cuts, out)
    return out
