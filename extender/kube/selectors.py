"""Label selectors. All four operators collapse into one form of requirement."""

import re
from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple, Required

from pydantic import ValidateAs
from typing_extensions import TypedDict

from extender.kube.schema import Labels, LabelsField, List, quote

Operator = Literal["In", "NotIn", "Exists", "DoesNotExist"]

_NAME = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_KEY = re.compile(rf"([a-z0-9]([a-z0-9.-]{{0,251}}[a-z0-9])?/)?{_NAME}")
_VALUE = re.compile(f"({_NAME})?")


class Requirement(NamedTuple):
    """One clause of a selector: the label exists, with one of `values` if any are given; or the opposite."""

    key: str
    values: frozenset[str] | None
    negated: bool = False

    def holds(self, value: str | None) -> bool:
        return (value is not None and (self.values is None or value in self.values)) != self.negated


Selector = tuple[Requirement, ...]  # all must hold

EVERYTHING: Selector = ()
NOTHING: Selector = (Requirement("", frozenset()),)


def matches(selector: Selector, labels: Labels) -> bool:
    by_key = dict(labels)
    return all(requirement.holds(by_key.get(requirement.key)) for requirement in selector)


def having(labels: Iterable[tuple[str, str]]) -> Selector:
    """Return the selector that matchLabels with these labels stands for."""
    return tuple(requirement(key, "In", (value,)) for key, value in labels)


def checked_key(key: str, of: str = "label") -> str:
    if not _KEY.fullmatch(key):
        raise ValueError(f"{quote(key)} is not a valid {of} key")
    return key


def requirement(key: str, operator: Operator, values: tuple[str, ...]) -> Requirement:
    checked_key(key)
    for value in values:
        if not _VALUE.fullmatch(value):
            raise ValueError(f"{quote(value)} is not a valid label value")
    takes_values = operator in ("In", "NotIn")
    if takes_values != bool(values):
        raise ValueError(f"values must {'not ' if takes_values else ''}be empty for operator {operator}")
    return Requirement(key, frozenset(values) or None, operator in ("NotIn", "DoesNotExist"))


class _Expression(TypedDict, total=False):
    key: Required[str]
    operator: Required[Operator]
    values: List[str] | None


def _from_expression(expression: _Expression) -> Requirement:
    return requirement(expression["key"], expression["operator"], tuple(expression.get("values") or ()))


class _Selector(TypedDict, total=False):
    matchLabels: LabelsField | None
    matchExpressions: List[Annotated[Requirement, ValidateAs(_Expression, _from_expression)]] | None


def _from_selector(selector: _Selector) -> Selector:
    return (*having(selector.get("matchLabels") or ()), *(selector.get("matchExpressions") or ()))


SelectorField = Annotated[Selector, ValidateAs(_Selector, _from_selector)]


def or_nothing(selector: Selector | None) -> Selector:
    """A null or absent selector matches nothing, where an empty one matches everything."""
    return NOTHING if selector is None else selector
