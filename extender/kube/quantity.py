"""Kubernetes quantities, such as 250m or 1.5Gi. No Python client parses exactly the valid ones."""

import functools
import math
import re
from fractions import Fraction
from typing import Annotated

from pydantic import PlainValidator

from extender.kube.schema import quote

# There is no limit on length: the API server keeps padding as typed, and a pod that we cannot read is never a
# victim. Past this many digits, only whether any is not zero can matter.
MAX_DIGITS = 100
MAX_MAGNITUDE = 200  # a power of ten; beyond it, a quantity is far below a thousandth or above 2**63

_FORM = re.compile(r"([+-]?)(?=\.?\d)(\d*+)\.?(\d*+)(?:[eE]([+-]?)(\d+)|([KMGTPE]i|[numkMGTPE])?)", re.ASCII)
_SUFFIXES = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate([*"num", None, *"kMGTPE"], start=-3)},
    **{f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", start=1)},
}


def _parse(text: str) -> int:
    form = _FORM.fullmatch(text.strip())
    if not form:
        raise ValueError(f"{quote(text)} is not a quantity such as 250m, 2 or 1.5Gi")
    sign, whole, fraction, exponent_sign, exponent, suffix = form.groups()
    digits = (whole + fraction).lstrip("0")
    if not digits:
        return 0
    if sign == "-":
        raise ValueError(f"{quote(text)} is negative")
    power = int(f"{exponent_sign or ''}0{(exponent or '').lstrip('0')[:MAX_DIGITS]}")
    magnitude = max(-MAX_MAGNITUDE, min(power + len(digits) - len(fraction) - 1, MAX_MAGNITUDE))
    kept = digits[:MAX_DIGITS] + "1" * bool(digits[MAX_DIGITS:].strip("0"))
    return math.ceil(int(kept) * Fraction(10) ** (magnitude + 1 - len(kept)) * _SUFFIXES[suffix] * 1000)


_remembered = functools.lru_cache(maxsize=4096)(_parse)


def thousandths(quantity: object) -> int:
    """Return the quantity times 1,000, rounded up as the API server rounds it."""
    if not isinstance(quantity, str | int | float):
        raise ValueError(f"expected a quantity such as 250m, 2 or 1.5Gi, not {quote(quantity)}")
    text = str(quantity)
    return _remembered(text) if len(text) <= MAX_DIGITS else _parse(text)


Quantity = Annotated[int, PlainValidator(lambda value: 0 if value is None else thousandths(value))]
