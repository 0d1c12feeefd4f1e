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
    """Return the node that an unbound claim is being provisioned for, or "" if there is none.

    The scheduler accepts only that node for the claim's pods, until the claim has a volume.
    """
    if claim is None or claim["spec"].get("volumeName"):
        return ""
    return str((claim["metadata"].get("annotations") or {}).get(SELECTED_NODE, ""))
