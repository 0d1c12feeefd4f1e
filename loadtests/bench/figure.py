"""One measurement beside its baseline."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

MAX_MEMORY = 2**30 / 1e6  # MB: the chart's limit for the sidecar


class Figure(NamedTuple):
    group: str
    name: str
    unit: str
    ours: float
    baseline: float
    against: str  # what the baseline is
    # The target for the ratio, if there is one.
    least: float | None = None
    most: float | None = None
    # Where each side is the median of several runs.
    our_runs: tuple[float, ...] = ()
    baseline_runs: tuple[float, ...] = ()

    @classmethod
    def of_runs(
        cls,
        group: str,
        name: str,
        unit: str,
        ours: Sequence[float],
        baseline: Sequence[float],
        against: str,
        least: float | None = None,
    ) -> "Figure":
        return cls(
            group,
            name,
            unit,
            median(ours),
            median(baseline),
            against,
            least,
            None,
            tuple(ours),
            tuple(baseline),
        )

    @property
    def ratio(self) -> float | None:
        return self.ours / self.baseline if self.baseline else None

    @property
    def is_met(self) -> bool | None:
        if self.least is not None:
            return self.ours >= self.least * self.baseline
        return None if self.most is None else self.ours <= self.most * self.baseline

    @property
    def target(self) -> str:
        if self.least is not None:
            return f"≥ {self.least:.3g}"
        return "" if self.most is None else f"≤ {self.most:.3g}"
