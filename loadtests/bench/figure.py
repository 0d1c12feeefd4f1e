"""One measurement beside its baseline."""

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
            return f"≥ {self.least:g}"
        return "" if self.most is None else f"≤ {self.most:.3g}"
