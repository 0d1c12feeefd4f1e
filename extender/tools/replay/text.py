"""What a replay prints."""

from collections.abc import Iterator

import numpy as np

from extender.tools.replay.player import Played
from extender.tools.table import table

NOTICEABLE = 0.5  # seconds behind


def lines(played: Played) -> Iterator[str]:
    if played.differences:
        yield from table(("TIME", "CALL", "POD", "DIFFERENCE"), played.differences)
        yield ""
    rows = (
        (route, len(times), sum(each.route == route for each in played.differences), *_percentiles(times))
        for route, times in sorted(played.milliseconds.items())
    )
    yield from table(("CALL", "PLAYED", "DIFFERENT", "MEDIAN MS", "P99 MS"), rows)
    if played.behind > NOTICEABLE:
        yield f"The replay fell up to {played.behind:.1f} s behind that speed."
    total = sum(map(len, played.milliseconds.values()))
    yield f"{len(played.differences):,} of {total:,} answers differ from the recording."


def _percentiles(times: list[float]) -> list[str]:
    return [f"{each:.2f}" for each in np.percentile(times, [50, 99])]
