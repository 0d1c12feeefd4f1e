"""Preferred pod affinity and anti-affinity, scored as InterPodAffinity does."""

import numpy as np

from scoring.arrays import Floats
from scoring.jit import kernel
from scoring.plugins.api import Candidates
from scoring.topology import domain_totals


def score(candidates: Candidates) -> Floats:
    raw = np.zeros(len(candidates.nodes))
    for placed in candidates.preferences():
        raw += domain_totals(placed, candidates.nodes)
    _scale(raw)
    return raw


@kernel
def _scale(raw: Floats) -> None:
    """The worst to 0 and the best to 1."""
    low = high = raw[0]
    for value in raw:
        low, high = min(low, value), max(high, value)
    for i in range(len(raw)):
        raw[i] = (raw[i] - low) / max(high - low, 1)
