"""Bounding what is kept of a pod's labels and annotations. A legal pod can have 30,000 of each."""

from collections.abc import Collection
from itertools import islice
from typing import Any

MAX_KEYS = 100  # of each. Pods have a few dozen at most


def trimmed(raw: Any, wanted: Collection[str]) -> Any:
    """Return a pod's JSON with its first keys, and the wanted ones. Within the limit, that is `raw`."""
    metadata = raw.get("metadata") if isinstance(raw, dict) else None
    if not isinstance(metadata, dict):
        return raw
    kept = {}
    for field in ("labels", "annotations"):
        found = metadata.get(field)
        if isinstance(found, dict) and len(found) > MAX_KEYS:
            kept[field] = dict(islice(found.items(), MAX_KEYS))
            kept[field] |= {key: found[key] for key in wanted if key in found}
    return raw | {"metadata": metadata | kept} if kept else raw
