"""The confidence interval of a mean, by Student's t."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from statistics import fmean, stdev
from typing import NamedTuple

CONFIDENCE = 0.95
_STEPS = 10**9  # in which a right angle is searched


class Interval(NamedTuple):
    """A mean, and the ends of its confidence interval."""

    mean: float
    low: float
    high: float


def paired(values: Sequence[float], baseline: Sequence[float]) -> Interval:
    """Return the mean difference of two or more pairs."""
    differences = [value - other for value, other in zip(values, baseline, strict=True)]
    mean = fmean(differences)
    margin = critical_t(len(differences) - 1) * stdev(differences) / math.sqrt(len(differences))
    return Interval(mean, mean - margin, mean + margin)


@cache
def critical_t(freedom: int) -> float:
    """Return the t that holds CONFIDENCE between -t and t. scipy has it too, but is a large dependency."""
    step = math.pi / 2 / _STEPS
    steps = bisect_left(range(_STEPS), CONFIDENCE, key=lambda n: _probability(n * step, freedom))
    return math.sqrt(freedom) * math.tan(steps * step)


def _probability(angle: float, freedom: int) -> float:
    """Return P(|T| < sqrt(freedom) * tan(angle)), which is a finite series for whole degrees of freedom."""
    is_odd = freedom % 2
    term = math.cos(angle) if is_odd else 1.0
    series = 0.0
    for power in range(is_odd, freedom - 1, 2):
        series += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return (angle + math.sin(angle) * series) * 2 / math.pi if is_odd else math.sin(angle) * series
