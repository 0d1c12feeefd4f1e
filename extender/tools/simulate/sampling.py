"""Drawing a workload like the trace, so that seeds show how much a result depends on the very jobs."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from extender.tools.simulate.load import copy_of
from extender.tools.simulate.trace import Arrival, Trace


def bootstrapped(trace: Trace, random: np.random.Generator) -> Trace:
    """Draw as many arrivals as the trace has, with replacement."""
    arrivals, copies = list[Arrival](), Counter[int]()
    for i, created in _draws(trace.arrivals, random):
        copies[i] += 1
        arrivals.append(_moved(copy_of(trace.arrivals[i], copies[i]), created))
    return trace._replace(arrivals=arrivals)


def _draws(arrivals: list[Arrival], random: np.random.Generator) -> Iterator[tuple[int, float | None]]:
    """Yield the index of each arrival that is drawn, with its new time."""
    # Those of the first moment are the cluster's standing load, so they are drawn apart and stay there.
    now = arrivals[0].created
    first = sum(each.created == now for each in arrivals)
    for i in random.integers(first, size=first).tolist():
        yield i, now
    times = [each.created or 0 for each in arrivals]
    for i in _in_blocks(len(arrivals) - first, random):
        now = (now or 0) + times[first + i] - times[first + i - 1]
        yield first + i, now


def _in_blocks(size: int, random: np.random.Generator) -> list[int]:
    """A circular block bootstrap. Runs of neighbours keep a trace's bursts, which make jobs wait."""
    if not size:
        return []
    length = math.isqrt(size)
    starts = random.integers(size, size=math.ceil(size / length))
    return list(map(int, (starts[:, None] + np.arange(length)).ravel()[:size] % size))


def _moved(arrival: Arrival, created: float | None) -> Arrival:
    if created is None or arrival.created is None:
        return arrival
    deleted = None if arrival.deleted is None else created + (arrival.deleted - arrival.created)
    return arrival._replace(created=created, deleted=deleted)
