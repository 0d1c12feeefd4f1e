"""Label selectors over interned tokens.

A label set holds two tokens for each label: one for its key, and one for the key with its value. Every
selector operator is then a clause "holds any of these tokens", negated for NotIn and DoesNotExist.
"""

import numpy as np

from scoring.arrays import Bools, Ints, Ragged
from scoring.jit import helper, kernel


@helper
def _holds_any(labels: Ints, sorted_tokens: Ints) -> bool:
    for token in labels:
        low, high = 0, len(sorted_tokens)
        while low < high:
            middle = (low + high) // 2
            if sorted_tokens[middle] == token:
                return True
            if sorted_tokens[middle] < token:
                low = middle + 1
            else:
                high = middle
    return False


@helper
def _satisfies(labels: Ints, selector: Ints) -> bool:
    at = 0
    while at < len(selector):
        end = at + 2 + selector[at + 1]
        if _holds_any(labels, selector[at + 2 : end]) == (selector[at] == 1):
            return False
        at = end
    return True


@kernel
def match(selector: Ints, label_sets: Ragged, rows: Ints) -> Bools:
    """Return, for each of these label sets, whether it satisfies every clause.

    `selector` holds the clauses end to end, each `negated, n, token_1 .. token_n` with its tokens ascending.
    """
    matches = np.empty(len(rows), np.bool_)
    for i, row in enumerate(rows):
        matches[i] = _satisfies(label_sets.values[label_sets.start[row] : label_sets.stop[row]], selector)
    return matches


@kernel
def selecting(selectors: Ragged, rows: Ints, labels: Ints) -> Bools:
    """Return, for each of these selectors, whether one label set satisfies it. They are as for `match`."""
    matches = np.empty(len(rows), np.bool_)
    for i, row in enumerate(rows):
        matches[i] = _satisfies(labels, selectors.values[selectors.start[row] : selectors.stop[row]])
    return matches
