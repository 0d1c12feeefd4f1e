"""Finding the items of a long JSON list while it is still arriving."""

import numpy as np

from scoring.arrays import Bytes, Ints
from scoring.jit import kernel

_QUOTE, _BACKSLASH, _OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY = b'"\\{}[]'
STATE_SIZE = 4


@kernel
def edges(text: Bytes, state: Ints) -> Ints:
    """Where each item starts and stops, in turn: an object or array inside an array of the top object.

    state: zeros at first; it carries over from one piece of the document to the next.
    """
    found, count = np.empty(len(text), np.int64), 0
    depth, in_string, escaped, in_array = state[0], state[1], state[2], state[3]
    for at, byte in enumerate(text):
        if in_string:
            in_string = escaped or byte != _QUOTE
            escaped = not escaped and byte == _BACKSLASH
        elif byte == _QUOTE:
            in_string = 1
        elif byte in (_OPEN_OBJECT, _OPEN_ARRAY):
            depth += 1
            in_array = byte == _OPEN_ARRAY if depth == 2 else in_array
            if depth == 3 and in_array:
                found[count], count = at, count + 1
        elif byte in (_CLOSE_OBJECT, _CLOSE_ARRAY):
            depth -= 1
            if depth == 2 and in_array:
                found[count], count = at + 1, count + 1
    state[0], state[1], state[2], state[3] = depth, in_string, escaped, in_array
    return found[:count]
