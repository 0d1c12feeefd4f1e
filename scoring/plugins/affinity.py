"""Preferred pod affinity and anti-affinity, scored as InterPodAffinity does."""

import numpy as np

from scoring.arrays import Floats
from scoring.plugins.api import Candidates
from scoring.topology import domain_totals


def score(candidates: Candidates) -> Floats:
    raw = np.zeros(len(candidates.nodes))
    for placed in candidates.preferences():
        raw += domain_totals(placed, candidates.nodes)
    raw -= raw.min()
    raw /= max(raw.max(), 1)
    return raw
