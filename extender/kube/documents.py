"""The limits and errors that JSON and YAML files share."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from extender.kube.schema import InputError, printable, quote
from extender.kube.spacing import RecentText, check_key, check_name

MAX_SIZE = 2**20  # bytes, for a file that is meant to fit in a ConfigMap
MAX_DEPTH = 200  # of YAML; libyaml's loader recurses in C
MAX_ALIASED = 1_000_000  # YAML values that aliases may repeat
SUFFIXES = (".json", ".yaml", ".yml")

OnRepeat = Callable[[str], object]  # is told of each repeated key. If it returns, the last value counts


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn whatever a bad file causes into an InputError that names it."""
    try:
        yield
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise InputError(f"{path}: {error.strerror if isinstance(error, OSError) else error}") from None


def read_bounded(path: Path, limit: int = MAX_SIZE) -> bytes:
    """Read at most one byte past the limit, which is enough to tell that the file is too large."""
    with path.open("rb") as file:
        return file.read(limit + 1)


@contextmanager
def without_gc() -> Iterator[None]:
    """Parsing makes millions of objects that stay, and the collector would scan them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def refuse(cause: str) -> None:
    raise InputError(cause)


def check_keys(root: yaml.Node, repeated: OnRepeat = refuse) -> None:
    """Report each key that a mapping has twice, and refuse invisible characters in keys and names.

    YAML keeps the later of two keys, so a whole list could vanish.
    """
    if isinstance(root, yaml.ScalarNode):  # its first key, if no plain space follows the colon
        check_key(root)
    waiting: list[tuple[str, Any]] = [("", root)]  # each node, after the key that it is under
    while waiting:
        outer_key, node = waiting.pop()
        # Once only. By the time of an alias, constructing it may have put the merged keys beside its own.
        if hasattr(node, "is_checked"):
            continue
        node.is_checked = True
        if isinstance(node, yaml.SequenceNode):
            waiting += ((outer_key, item) for item in node.value)
        elif isinstance(node, yaml.MappingNode):
            keys = set()
            for key, value in node.value:
                name = ""
                if isinstance(key, yaml.ScalarNode):
                    name = key.value
                    if not name.isascii():
                        check_key(key)
                    if name in keys:
                        repeated(f"line {key.start_mark.line + 1}: {printable(name[:80])}: given twice")
                    keys.add(name)
                if not isinstance(value, yaml.ScalarNode):
                    waiting.append((name, value))
                elif not value.value.isascii():
                    check_name(outer_key, name, value)


def check_size(text: str) -> None:
    size = YamlSize()
    for event in yaml.parse(text, yaml.CSafeLoader):
        size.add(event)


@contextmanager
def reading_yaml(text: RecentText) -> Iterator[None]:
    """Turn the errors of the loader that runs inside into InputError."""
    try:
        yield
    except yaml.MarkedYAMLError as error:
        raise InputError(f"neither JSON nor YAML: {text.cause(error)}") from None
    except yaml.reader.ReaderError:
        raise InputError(f"neither JSON nor YAML: {text.control_character()}") from None
    except (LookupError, AttributeError):  # as PyYAML reports `!!bool maybe`
        raise InputError("a YAML value does not suit its !! tag") from None


class YamlSize:
    """Refuses deep nesting, and aliases that would multiply a small file into a huge one."""

    def __init__(self) -> None:
        self._opened: list[tuple[str | None, int]] = []  # anchor, and the count of values before it
        self._sizes: dict[str | None, int] = {}
        self._written = self._aliased = 0

    def add(self, event: yaml.Event) -> None:
        self._written += 1
        if isinstance(event, yaml.CollectionStartEvent):
            self._opened.append((event.anchor, self._written + self._aliased))
            if len(self._opened) > MAX_DEPTH:
                raise InputError(f"nested deeper than {MAX_DEPTH} levels")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = self._opened.pop()
            self._sizes[anchor] = self._written + self._aliased - before
        elif isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in self._opened):
                line = event.start_mark.line + 1 if event.start_mark else 1
                raise InputError(f"line {line}: the anchor {quote(event.anchor)} is nested in itself")
            self._aliased += self._sizes.get(event.anchor, 0)
            if self._aliased > MAX_ALIASED:
                raise InputError(f"aliases repeat more than {MAX_ALIASED:,} values")
