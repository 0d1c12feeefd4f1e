"""What a scorer sees, and what it returns."""

from collections.abc import Callable, Iterable
from typing import Protocol

from scoring.arrays import Floats, Ints
from scoring.topology import Placed


class Candidates(Protocol):
    """The feasible nodes for one pod. Each method does its work when it is called."""

    @property
    def nodes(self) -> Ints:
        """Their rows; never empty."""

    def preferences(self) -> Iterable[Placed]:
        """The running pods that attract (positive weight) or repel the pod, by topology key."""


# Scores all candidates at once, from 0 (worst) to 1 (best).
Scorer = Callable[[Candidates], Floats]
