"""Fragmentation gradient descent (Weng et al., "Beware of Fragmentation", USENIX ATC 2023), for whole GPUs.

A node's fragmentation is how many of its free GPUs a pod drawn from the workload is expected to be unable to
use: all of them if the pod does not fit there, and otherwise none. The paper also counts all of them for a
pod that wants no GPU. That changes every node's score alike, so such pods are left out of the mix.
"""

import numba
import numpy as np

from scoring.plugins import Candidates, Floats, scorer

MOST_REQUESTS = 256  # the commonest ones stand for the workload, which bounds the time per node


@scorer
def gpu_fragmentation(candidates: Candidates, gpu: str = "nvidia.com/gpu") -> Floats:
    """Prefer the node where the pod strands the fewest GPUs, given the cluster's mix of requests."""
    resources = gpu, "cpu", "memory"
    requests, pods = candidates.mix(*resources)
    with_gpus = np.flatnonzero(requests[:, 0])
    common = with_gpus[np.argsort(-pods[with_gpus], kind="stable")[:MOST_REQUESTS]]
    return _reduction(
        np.stack([candidates.free(resource) for resource in resources]),
        np.array([candidates.pod.request(resource) for resource in resources]),
        requests[common].T.copy(),
        pods[common],
    )


@numba.njit()
def _reduction(free: Floats, request: Floats, mix: Floats, pods: Floats) -> Floats:
    """Return how much the pod lowers each node's fragmentation, times the number of pods in the mix.

    The shapes are free (3, N), request (3,), mix (3, M) and pods (M,). The rows are GPUs, CPU and memory.
    """
    reduction = np.zeros(free.shape[1])
    for node in range(free.shape[1]):
        gpus, cpu, memory = free[0, node], free[1, node], free[2, node]
        if gpus > 0:
            left = gpus - request[0], cpu - request[1], memory - request[2]
            unfit_before = unfit_after = 0  # integers, so that the sums can be vectorised
            for m in range(len(pods)):
                count = int(pods[m])
                unfit_before += count * ((mix[0, m] > gpus) | (mix[1, m] > cpu) | (mix[2, m] > memory))
                unfit_after += count * ((mix[0, m] > left[0]) | (mix[1, m] > left[1]) | (mix[2, m] > left[2]))
            reduction[node] = gpus * unfit_before - left[0] * unfit_after
    return reduction
