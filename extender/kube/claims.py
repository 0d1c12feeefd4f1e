"""A pod's PersistentVolumeClaims, as the API server returns them."""

from collections.abc import Iterator
from typing import Any

SELECTED_NODE = "volume.kubernetes.io/selected-node"


def claim_names(pod: Any) -> Iterator[str]:
    for volume in pod["spec"].get("volumes") or ():
        if "persistentVolumeClaim" in volume:
            yield volume["persistentVolumeClaim"]["claimName"]
        elif "ephemeral" in volume:
            yield f"{pod['metadata']['name']}-{volume['name']}"


def selected_node(claim: Any) -> str:
    """The only node that the scheduler will accept for the claim's pods; empty if there is none.

    The annotation stays once the claim has a volume, but no longer binds the scheduler.
    """
    if claim is None or claim["spec"].get("volumeName"):
        return ""
    return str((claim["metadata"].get("annotations") or {}).get(SELECTED_NODE, ""))
