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
    """Seed numba's own generators, which only compiled code can reach."""
    random.seed(seed)
    np.random.seed(seed)
