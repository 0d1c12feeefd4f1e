"""Reading groups of rows, such as the pods of a node, that are kept as linked lists."""

import numpy as np

from scoring.arrays import NONE, Ints
from scoring.jit import kernel


@kernel
def members(first: Ints, following: Ints, size: Ints, groups: Ints) -> tuple[Ints, Ints]:
    """Return (rows, bounds): the members of `groups[i]` are `rows[bounds[i]:bounds[i + 1]]`.

    `first` and `size` give each group's first row and its length. `following` gives each row's next row.
    """
    bounds = np.zeros(len(groups) + 1, np.int64)
    for i, group in enumerate(groups):
        bounds[i + 1] = bounds[i] + size[group]
    rows = np.empty(bounds[-1], np.int64)
    for i, group in enumerate(groups):
        at, row = bounds[i], first[group]
        while row != NONE:
            rows[at] = row
            at, row = at + 1, following[row]
    return rows, bounds
