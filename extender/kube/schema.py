"""Shared pieces of the schemas. A schema lists only the fields that we read; null means absent."""

from datetime import UTC, datetime
from typing import Annotated, TypeVar, cast

from pydantic import AfterValidator, Field, PlainValidator, TypeAdapter, ValidateAs, ValidationError
from typing_extensions import TypedDict

from extender.kube.invisible import invisible_in, to_retype

T = TypeVar("T")


class InputError(ValueError):
    """Input that cannot be used. The message names the field and the cause."""


def validate(schema: TypeAdapter[T], value: object, where: str = "") -> T:
    try:
        return schema.validate_python(value, strict=True)
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:253]}" for part in first["loc"])
        cause = first["msg"].removeprefix("Value error, ")
        if (found := invisible_in(first["input"])) and found not in cause:
            cause += f". It {to_retype(first['input'])}"
        raise InputError(f"{(where + path).lstrip('.') or 'body'}: {cause}") from None


def quote(value: object) -> str:
    """Shorten and escape a user's value, for use in a message."""
    if not isinstance(value, str):
        return type(value).__name__
    found = invisible_in(value[:80])
    return repr(value[:80]) + (f", with {found}," if found else "")


def printable(text: str) -> str:
    """Escape the control characters in a user's text, for a terminal or a log."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def timestamp(seconds: float, precision: str = "seconds") -> str:
    """Write seconds since the epoch as the API does."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec=precision).replace("+00:00", "Z")


def read_time(value: object) -> float:
    try:
        # YAML hands over an unquoted time already parsed.
        time = value if isinstance(value, datetime) else datetime.fromisoformat(cast(str, value))
    except (TypeError, ValueError):
        raise ValueError(f"{quote(value)} is not a time such as 2025-01-31T12:00:00Z") from None
    if time.tzinfo is None:
        raise ValueError("the time has no zone; add Z for UTC")
    return time.timestamp()


Labels = tuple[tuple[str, str], ...]  # sorted by key


def _labels(labels: dict[str, str | None]) -> Labels:
    return tuple((key, labels[key] or "") for key in sorted(labels))


# Characters. Longer annotations are documents, such as kubectl's last applied configuration.
MAX_ANNOTATION = 253
TOO_LONG = "(too long to keep)"


def _annotations(annotations: dict[str, str | None]) -> Labels:
    return tuple(
        (key, TOO_LONG if len(text) > MAX_ANNOTATION else text) for key, text in _labels(annotations)
    )


# Stopping at the first bad item keeps a long bad list as cheap as a short one.
List = Annotated[list[T], Field(fail_fast=True)]
Map = Annotated[dict[str, T], Field(fail_fast=True)]
Name = Annotated[str, Field(min_length=1)]
Int32 = Annotated[int, Field(ge=-(2**31), lt=2**31)]
Int64 = Annotated[int, Field(ge=-(2**63), lt=2**63)]
Time = Annotated[float, PlainValidator(read_time)]  # seconds since the epoch
Present = Annotated[bool, PlainValidator(lambda _: True)]  # an object whose content we do not read
LabelsField = Annotated[Labels, ValidateAs(Map[str | None], _labels)]
AnnotationsField = Annotated[Labels, ValidateAs(Map[str | None], _annotations)]


class OwnerReferenceSchema(TypedDict, total=False):
    """The fields that we read from an item of ownerReferences."""

    apiVersion: str | None
    kind: str | None
    name: str | None
    uid: str | None
    controller: bool | None


class Metadata(TypedDict, total=False):
    """The fields that we read from any object's metadata."""

    name: str | None
    namespace: str | None
    uid: str | None
    labels: LabelsField | None
    annotations: AnnotationsField | None
    generation: int | None
    creationTimestamp: Time | None
    deletionTimestamp: Time | None
    deletionGracePeriodSeconds: Int64 | None
    ownerReferences: List[OwnerReferenceSchema] | None


def _named(metadata: Metadata) -> Metadata:
    if not metadata.get("name"):
        raise ValueError("name is required")
    return metadata


NamedMetadata = Annotated[Metadata, AfterValidator(_named)]
