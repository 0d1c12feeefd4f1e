"""The types of value in a policy file. Every scalar arrives as text, so `no` and `1.10` stay as typed."""

import math
import re
from difflib import get_close_matches
from typing import Annotated, ClassVar, TypeVar

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, ValidateAs
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails, PydanticCustomError

from extender.kube.invisible import invisible_in, to_retype
from extender.kube.schema import MAX_ANNOTATION, quote
from extender.kube.selectors import Operator, Selector, checked_key, having, requirement
from extender.policy import duration

T = TypeVar("T")

# Causes in the file's own terms, by pydantic's type of error.
_CAUSES = {
    "missing": "is required",
    "model_type": "expected keys and values",
    "dict_type": "expected keys and values",
    "tuple_type": "expected a list",
    "string_type": "expected one value",
    "int_type": "expected a whole number",
    "int_parsing": "expected a whole number, in digits",
    "float_parsing": "expected a number, with a point for decimals",
    "too_short": "is empty; list something, or remove the key",
}


def cause_of(error: ErrorDetails) -> str:
    value = error.get("input")
    if invisible_in(value):
        return f"{str(value)[:80]!r} {to_retype(value)}"
    if error["type"] == "too_long":
        count, limit = len(error["input"]), f"the list takes at most {error['ctx']['max_length']} items"
        if error["loc"][-1] == "protect":
            return f"has {count} rules; {limit}. One rule can list many namespaces or label values"
        return f"has {count} items; {limit}"
    return _CAUSES.get(error["type"]) or error["msg"].removeprefix("Value error, ")


def bad_key(key: str, cause: str, under: str = "") -> PydanticCustomError:
    """Return an error that points at this key of the mapping being read, or of its child `under`."""
    keys = [under, key] if under else [key]
    return PydanticCustomError("bad_key", "{cause}", {"keys": keys, "cause": cause})


class Section(pydantic.BaseModel):
    """A mapping in the policy file. Its keys may be in any letter case, and an unknown key is an error."""

    model_config = pydantic.ConfigDict(
        alias_generator=to_camel, extra="forbid", frozen=True, use_attribute_docstrings=True
    )
    # Turn this off where leaving a key out matches more pods: a key with no value is then likely a mistake.
    null_is_absent: ClassVar[bool] = True
    never_null: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def _keys(cls) -> dict[str, str]:
        """Return the section's keys as they are usually spelled, by their lower-case form."""
        return {to_camel(name).lower(): to_camel(name) for name in cls.model_fields}

    @classmethod
    def _suggestion(cls, unknown: str) -> str:
        for name, field in cls.model_fields.items():
            if isinstance(field.default, Section) and unknown in field.default._keys():
                return f"it belongs under {to_camel(name)}"
        keys = cls._keys()
        close = get_close_matches(unknown, keys, n=1)
        return f"did you mean {keys[close[0]]}?" if close else f"use {', '.join(keys.values())}"

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: object) -> object:
        """Correct the letter case of each key, refuse unknown or repeated keys, and drop null values."""
        if not isinstance(value, dict):
            return value
        known = cls._keys()
        spelled: dict[str, object] = {}
        for key, item in value.items():
            name = known.get(str(key).lower())
            if name is None:
                raise bad_key(str(key), f"unknown key; {cls._suggestion(str(key)[:80].lower())}")
            if name in spelled:
                raise bad_key(key, "given twice")
            if item is None and (name in cls.never_null or not cls.null_is_absent):
                raise bad_key(key, "has no value; check the indentation below it, or remove it")
            spelled[name] = item
        return {name: item for name, item in spelled.items() if item is not None}


def in_any_case(*words: str) -> BeforeValidator:
    by_lower = {word.lower(): word for word in words}
    return BeforeValidator(
        lambda value: by_lower.get(value.lower(), value) if isinstance(value, str) else value
    )


def _matching(pattern: str, what: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{quote(text)} is not {what}")
        return text

    return AfterValidator(check)


def split_words(value: object) -> object:
    return re.findall(r"[^\s,;]+", value) or value if isinstance(value, str) else value


def _seconds(value: object) -> float:
    return duration.seconds(value if isinstance(value, str) else "")


def _seconds_or_never(value: object) -> float:
    try:
        return math.inf if str(value).strip().lower() == "never" else _seconds(value)
    except ValueError as error:
        raise ValueError(f"{error}, or never") from None


def _as_it_looks(text: str) -> str:
    """With an invisible character at either end, a value would match no pod, and nothing would say so."""
    if invisible_in(text[:1] + text[-1:]):
        raise ValueError(to_retype(text))
    return text


def _annotation_key(key: str) -> str:
    checked_key(key.lower(), "annotation")  # as the API server checks it
    return key


# No name holds a comma or a space, so `a, b` on one line can only be a list.
Words = Annotated[tuple[T, ...], BeforeValidator(split_words)]
SomeWords = Annotated[tuple[T, ...], Field(min_length=1), BeforeValidator(split_words)]
Glob = Annotated[str, _matching(r"[a-z0-9*?-]{1,63}", "a namespace or a glob: use a-z, 0-9, -, * and ?")]
BudgetGlob = Annotated[
    str,
    _matching(
        r"([a-z0-9*?-]{1,63}/)?[A-Za-z0-9*?._:-]{1,253}", "a PDB's name or namespace/name, or a glob of one"
    ),
]
ObjectName = Annotated[str, _matching(r"[a-z0-9.-]{1,253}", "a name: use a-z, 0-9, - and .")]
KindName = Annotated[str, _matching(r"[A-Za-z0-9-]{1,63}", "a kind, such as StatefulSet")]
ApiVersion = Annotated[
    str,
    _matching(
        r"v1|[a-z0-9][a-z0-9.-]{0,252}/[a-z][a-z0-9-]{0,62}", "a group and a version, such as agones.dev/v1"
    ),
]
AnnotationKey = Annotated[str, AfterValidator(_annotation_key)]
AnnotationValue = Annotated[str, Field(max_length=MAX_ANNOTATION), AfterValidator(_as_it_looks)]
Duration = Annotated[float, BeforeValidator(_seconds, json_schema_input_type=str)]  # seconds
DurationOrNever = Annotated[float, BeforeValidator(_seconds_or_never, json_schema_input_type=str)]


class Expression(Section):
    """One requirement on a label, as in Kubernetes' matchExpressions."""

    key: str
    operator: Annotated[Operator, in_any_case("In", "NotIn", "Exists", "DoesNotExist")]
    values: Words[str] = ()


class LabelSelector(Section):
    """A Kubernetes label selector. All of its parts must match."""

    null_is_absent = False

    match_labels: dict[str, str] = {}
    match_expressions: tuple[Expression, ...] = ()


def _to_selector(value: LabelSelector) -> Selector:
    expressions = (requirement(each.key, each.operator, each.values) for each in value.match_expressions)
    return (*having(value.match_labels.items()), *expressions)


# Unknown keys are refused, because a selector with a misspelt matchLabels would match every pod.
StrictSelector = Annotated[Selector, ValidateAs(LabelSelector, _to_selector)]
