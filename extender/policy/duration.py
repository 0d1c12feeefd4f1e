"""Durations, as Go writes them (1h30m) or as people do (90 minutes)."""

import re

from extender.kube.schema import quote

_UNITS = {
    name: seconds
    for names, seconds in {
        "ns": 1e-9,
        "us \N{MICRO SIGN}s \N{GREEK SMALL LETTER MU}s": 1e-6,
        "ms": 1e-3,
        "s sec secs second seconds": 1,
        "m min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": 86400,
    }.items()
    for name in names.split()
}
_PART = re.compile(r"([0-9]{1,20}(?:\.[0-9]*)?|\.[0-9]+)\s*([^\W\d]+)\s*")


def seconds(text: str) -> float:
    """Parse a duration into seconds. Raises ValueError."""
    rest = text.strip().lower().removeprefix("+")
    if rest == "0":
        return 0
    total, at = 0.0, 0
    while (part := _PART.match(rest, at)) and part[2] in _UNITS:
        total, at = total + float(part[1]) * _UNITS[part[2]], part.end()
    if at == 0 or at < len(rest):
        raise ValueError(f"{quote(text)} is not a duration with a unit, such as 90s, 10m or 1h30m")
    return total
