# ruff: noqa: I001
import numpy as np
from scoring.plugins import Candidates, Floats, scorer


@scorer
def keep_cores(candidates: Candidates, cores_per_gpu: float = 6) -> Floats:
    """Leave each free GPU enough cores to be of use."""
    gpus = candidates.free("nvidia.com/gpu") - candidates.pod.request("nvidia.com/gpu")
    cores = (candidates.free("cpu") - candidates.pod.request("cpu")) / 1000
    return np.minimum(cores - cores_per_gpu * gpus, 0)
