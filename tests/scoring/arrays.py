import numpy as np

from extender.cache.storage import ints
from scoring.arrays import Ragged


def ragged(rows):
    lengths = ints(map(len, rows))
    return Ragged(np.cumsum(lengths) - lengths, np.cumsum(lengths), ints(n for row in rows for n in row))
