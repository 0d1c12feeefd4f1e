"""The scorer that stands in for InterPodAffinity's."""

from scoring.plugins import Candidates, Floats, scorer


@scorer
def affinity(candidates: Candidates) -> Floats:
    """Follow preferred pod affinity and anti-affinity, as InterPodAffinity does."""
    return candidates.affinity()
