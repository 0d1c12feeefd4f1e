"""The stock scheduler's way to choose a node's victims: take the pods off, and put back each that fits."""

import numpy as np

from scoring.arrays import Bools, Ints, IntTable
from scoring.jit import kernel


@kernel
def reprieve(gives: IntTable, node: Ints, stays: Bools, slack: IntTable) -> Bools:
    """Put P pods back on N nodes, in the order given. Mark those that did not fit, which are the victims.

    gives: (P, D) what each takes back. stays: (P,) it goes back even if it does not fit.
    slack: (N, D) what each node has to spare without the pods. It is used up.
    """
    is_victim = np.zeros(len(node), np.bool_)
    for pod in range(len(node)):
        for d in range(gives.shape[1]):
            if gives[pod, d] > max(slack[node[pod], d], 0) and not stays[pod]:
                is_victim[pod] = True
        if not is_victim[pod]:
            for d in range(gives.shape[1]):
                slack[node[pod], d] -= gives[pod, d]
    return is_victim
