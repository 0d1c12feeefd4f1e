"""The array types that kernels take. Each carries the numba type that it is compiled for."""

from typing import Annotated, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

Ints = Annotated[NDArray[np.int64], numba.int64[::1]]
IntTable = Annotated[NDArray[np.int64], numba.int64[:, ::1]]
Floats = Annotated[NDArray[np.float64], numba.float64[::1]]
FloatTable = Annotated[NDArray[np.float64], numba.float64[:, ::1]]
Bools = Annotated[NDArray[np.bool_], numba.boolean[::1]]
Bytes = Annotated[NDArray[np.uint8], numba.types.Array(numba.uint8, 1, "C", readonly=True)]

NONE = -1  # no row, no domain, no column


class Ragged(NamedTuple):
    """Rows of different lengths: row i is `values[start[i]:stop[i]]`."""

    start: Ints
    stop: Ints
    values: Ints
