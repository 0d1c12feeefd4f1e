"""Reading JSON and YAML files within limits."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml

from extender.kube.schema import InputError

MAX_SIZE = 2**20  # bytes, for a file that is meant to fit in a ConfigMap
MAX_DEPTH = 200  # of YAML; libyaml's loader recurses in C
MAX_ALIASED = 1_000_000  # YAML values that aliases may repeat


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


def documents(data: bytes) -> list[object]:
    """Parse a file as JSON, or else as any number of YAML documents."""
    try:
        return [json.loads(data)]  # many times faster than reading it as YAML
    except json.JSONDecodeError as error:
        if error.doc.lstrip().startswith("{"):
            raise
    with reading_yaml(data):
        return list(yaml.load_all(data, yaml.CSafeLoader))


@contextmanager
def reading_yaml(data: bytes) -> Iterator[None]:
    """Check the YAML's size, and turn the errors of the loader that runs inside into InputError."""
    try:
        _check_size(data)
        yield
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"neither JSON nor YAML: line {line}: {error.problem}") from None
    except (LookupError, AttributeError):  # as PyYAML reports `!!bool maybe`
        raise InputError("a YAML value does not suit its !! tag") from None


def _check_size(data: bytes) -> None:
    """Refuse deep nesting, and aliases that would multiply a small file into a huge one."""
    opened: list[tuple[str | None, int]] = []  # anchor, and the count of values before it
    sizes: dict[str | None, int] = {}
    aliased = 0
    for written, event in enumerate(yaml.parse(data, yaml.CSafeLoader)):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, written + aliased))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = written + aliased - before
        elif isinstance(event, yaml.AliasEvent):
            aliased += sizes.get(event.anchor, 0)
        if len(opened) > MAX_DEPTH:
            raise InputError(f"nested deeper than {MAX_DEPTH} levels")
        if aliased > MAX_ALIASED:
            raise InputError(f"aliases repeat more than {MAX_ALIASED:,} values")
