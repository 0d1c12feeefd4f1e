"""A scorer that reads nodes' annotations, and a victim cost that reads pods'."""

import numpy as np

from scoring.plugins import Candidates, Floats, Victims, cost, scorer


@scorer
def cheapest_node(candidates: Candidates, key: str = "price", unpriced: float = 100) -> Floats:
    """Prefer the node with the lowest price in this annotation."""
    return -candidates.annotation(key, str(unpriced)).astype(np.float64)


@cost
def since_checkpoint(victims: Victims, key: str = "checkpoint-seconds") -> Floats:
    """Count only the work since a pod's last checkpoint, given the interval in this annotation."""
    # Tenants write this text, so it counts only where the admin trusts them, and a bad value must not raise.
    texts = np.where(victims.trusted, victims.annotation(key), "")
    interval = np.array([float(text) if text.isdecimal() else 0 for text in texts])
    unsaved = np.where(interval > 0, victims.runtime % np.maximum(interval, 1), victims.runtime)
    return victims.size() * unsaved * victims.gang_size
