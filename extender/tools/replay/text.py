"""What a replay prints."""

from collections.abc import Iterator
from typing import Any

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
    yield from (f"FAILED: {cause}" for cause in _plugin_failures(played))
    yield f"{_differing(played)}."


def figures(played: Played) -> dict[str, Any]:
    """Return the parts of the JSON document that a replay has measured."""
    calls = [
        {
            "name": route,
            "count": len(times),
            "medianMs": float(np.percentile(times, 50)),
            "p99Ms": float(np.percentile(times, 99)),
        }
        for route, times in sorted(played.milliseconds.items())
    ]
    failures = _plugin_failures(played) + ([_differing(played)] if played.differences else [])
    return {
        "failures": failures,
        "calls": calls,
        "differences": [each._asdict() for each in played.differences],
    }


def _differing(played: Played) -> str:
    total = sum(map(len, played.milliseconds.values()))
    return f"{len(played.differences):,} of {total:,} answers differ from the recording"


def _plugin_failures(played: Played) -> list[str]:
    errors = played.plugin_errors.items()
    return [f"{count} x a plugin failed and was left out: {plugin}" for plugin, count in errors]


def _percentiles(times: list[float]) -> list[str]:
    return [f"{each:.2f}" for each in np.percentile(times, [50, 99])]
