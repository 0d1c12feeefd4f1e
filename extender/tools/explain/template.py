"""One pod template of an object, and what the object's controller makes of it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from extender.kube.schema import InputError, quote

Keys = tuple[str | int, ...]  # the path to a field
GENERATED = "xxxxx"  # in place of the five random characters that end a generated name
MAX_COUNT = 2**31 - 1  # the API's counts are int32


class Field(NamedTuple):
    """A place in an object, which may be empty. Errors give its path."""

    kind: str
    raw: Any  # the whole object's JSON
    keys: Keys = ()

    def at(self, *keys: str | int) -> "Field":
        return self._replace(keys=(*self.keys, *keys))

    def up(self, levels: int = 1) -> "Field":
        return self._replace(keys=self.keys[:-levels])

    @property
    def root(self) -> "Field":
        return self._replace(keys=())

    @property
    def where(self) -> str:
        return self.kind + "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.keys)

    @property
    def value(self) -> Any:
        value = self.raw
        for key in self.keys:
            if isinstance(value, list) and isinstance(key, int):
                value = value[key]
            else:
                value = value.get(key) if isinstance(value, dict) else None
        return value

    @property
    def text(self) -> str:
        return str(self.value or "")

    @property
    def object_name(self) -> str:
        metadata = self.root.at("metadata")
        return metadata.at("name").text or metadata.at("generateName").text + GENERATED

    def children(self) -> list["Field"]:
        value = self.value
        keys = range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()
        return [self.at(key) for key in keys]

    def whole_number(self, default: int) -> int:
        if self.value is None:
            return default
        digits = str(self.value).removesuffix(".0")
        if not (digits.isascii() and digits.isdigit() and len(digits) <= 10 and int(digits) <= MAX_COUNT):
            raise InputError(f"{self.where}: {quote(str(self.value))} is not a count such as 0 or 3")
        return int(digits)


class Made(NamedTuple):
    """The pods that a controller makes of a template."""

    count: int = 1  # type: ignore[assignment]  # as the object is written
    per_replica: int = 1  # the pods that one more of its `replicas` adds
    selector: Mapping[str, str] = {}  # labels that it gives to these pods, and to no others together
    labels: Mapping[str, str] = {}  # the other labels that it adds
    annotations: Mapping[str, str] = {}
    spec: Any = None  # the pod's spec, if that is not the template's
    notes: tuple[str, ...] = ()
