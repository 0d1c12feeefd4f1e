"""The input of the victim search, and the order of harm."""

from typing import NamedTuple

from scoring.arrays import Bools, Floats, Ints, IntTable, Ragged
from scoring.jit import helper


class Problem(NamedTuple):
    """N nodes, the P pods on them that may be victims, and D needs."""

    bounds: Ints  # (N + 1,) node n has pods bounds[n] to bounds[n + 1]
    need: IntTable  # (N, D) zero or less where nothing is needed
    gives: IntTable  # (P, D) never negative
    unit_size: Floats  # (D,) a pod's size is at least gives @ unit_size
    level: Floats  # (P,) importance
    cost: Ints  # (P,) positive; or 0 for a pod that is leaving anyway, which does no harm at all
    size: Floats  # (P,)
    runtime: Ints  # (P,) seconds
    offered: Bools  # (P,) the scheduler's own choice, which the answer must equal or beat
    budgets: Ragged  # by pod: the PDBs that its eviction spends, ascending
    allowed: Ints  # by PDB: disruptions left, never negative


# Harm is a sequence, compared from the left:
#
#     violations, level, cost, level, cost ... END, size, runtime
#
# with a pair for each level that has victims, highest first. END is below every level.
END = -1e18
# Sizes are sums of fractions, so equal ones can differ in their last bits.
TOLERANCE = 1e-12


@helper
def harm_length(pods: int) -> int:
    return 2 * pods + 4


@helper
def less(harm: Floats, other: Floats) -> bool:
    for i in range(len(harm)):
        if abs(harm[i] - other[i]) > TOLERANCE * abs(other[i]):
            return bool(harm[i] < other[i])
        if i >= 2 and harm[i - 2] == END:
            break
    return False


@helper
def spend(problem: Problem, pod: int, left: Ints) -> int:
    """Take one disruption from each of the pod's PDBs. Return how many of them had none left."""
    violations = 0
    for at in range(problem.budgets.start[pod], problem.budgets.stop[pod]):
        left[problem.budgets.values[at]] -= 1
        violations += left[problem.budgets.values[at]] < 0
    return violations


@helper
def refund(problem: Problem, pod: int, left: Ints) -> int:
    """Undo `spend`. Return how many violations that takes back."""
    violations = 0
    for at in range(problem.budgets.start[pod], problem.budgets.stop[pod]):
        violations += left[problem.budgets.values[at]] < 0
        left[problem.budgets.values[at]] += 1
    return violations
