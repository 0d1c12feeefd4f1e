"""Scorers that go by how full a node would be, as NodeResourcesFit's strategies do."""

import numpy as np

from scoring.plugins import Candidates, Floats, scorer

RESOURCES = ("cpu", "memory", "nvidia.com/gpu")


@scorer
def least_allocated(candidates: Candidates, resources: tuple[str, ...] = RESOURCES) -> Floats:
    """Prefer the node that would be emptiest."""
    return -_fullness(candidates, resources)


@scorer
def bin_pack(candidates: Candidates, resources: tuple[str, ...] = RESOURCES) -> Floats:
    """Prefer the node that would be fullest."""
    return _fullness(candidates, resources)


def _fullness(candidates: Candidates, resources: tuple[str, ...]) -> Floats:
    """Return each node's mean share in use with the pod on it, over the resources that the node has."""
    shares, counted = np.zeros(len(candidates)), np.zeros(len(candidates))
    for resource in resources:
        request = candidates.pod.request(resource)
        if request or "/" not in resource:  # a device matters only to a pod that uses it
            allocatable = candidates.allocatable(resource)
            used = np.minimum(candidates.requested(resource) + request, allocatable)
            shares += used / np.maximum(allocatable, 1)
            counted += allocatable > 0
    return shares / np.maximum(counted, 1)
