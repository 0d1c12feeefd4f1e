"""Seeding every global generator that a plugin may draw from."""

import random

import numpy as np

from scoring.jit import kernel


def seed_all(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    _seed_numba(seed)


@kernel
def _seed_numba(seed: int) -> None:
    """Compiled code has generators of its own, which only compiled code can seed."""
    random.seed(seed)
    np.random.seed(seed)
