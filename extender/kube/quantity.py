"""Kubernetes quantities, such as 250m or 1.5Gi. No Python client parses exactly the valid ones."""

import functools
import math
import re
from fractions import Fraction
from typing import Annotated

from pydantic import PlainValidator

from extender.kube.schema import quote

MAX_LENGTH = 100
# Past these, any quantity of MAX_LENGTH digits is already below a thousandth or above 2**63.
MAX_EXPONENT = 200

_FORM = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:[eE]([+-]?\d+)|([KMGTPE]i|[numkMGTPE])?)", re.ASCII)
_SUFFIXES = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate([*"num", None, *"kMGTPE"], start=-3)},
    **{f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", start=1)},
}


@functools.lru_cache(maxsize=4096)
def _parse(text: str) -> int:
    form = _FORM.fullmatch(text.strip()) if len(text) <= MAX_LENGTH else None
    if not form:
        raise ValueError(f"{quote(text)} is not a quantity such as 250m, 2 or 1.5Gi")
    number, exponent, suffix = form.groups()
    power = max(-MAX_EXPONENT, min(int(exponent or 0), MAX_EXPONENT))
    amount = Fraction(number) * _SUFFIXES[suffix] * Fraction(10) ** power
    if amount < 0:
        raise ValueError(f"{quote(text)} is negative")
    return math.ceil(amount * 1000)


def thousandths(quantity: object) -> int:
    """The quantity times 1,000, rounded up as the API server rounds it."""
    if not isinstance(quantity, str | int | float):
        raise ValueError(f"expected a quantity such as 250m, 2 or 1.5Gi, not {quote(quantity)}")
    return _parse(str(quantity))


Quantity = Annotated[int, PlainValidator(lambda value: 0 if value is None else thousandths(value))]
