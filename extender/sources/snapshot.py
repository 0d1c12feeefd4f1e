"""Snapshot files: what `kubectl get nodes,pods,namespaces,pdb -A -o json` (or yaml) prints."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from extender.kube.records import KINDS, Kind, Record, read
from extender.kube.schema import InputError

SAMPLE = Path(__file__).with_name("sample.yaml")

MAX_DEPTH = 200  # of YAML; libyaml's loader recurses in C
MAX_ALIASED = 1_000_000  # YAML values that aliases may repeat


def load(path: Path) -> list[Record]:
    """Raises InputError, naming the file and the field."""
    try:
        records: dict[tuple[Kind, str], Record] = {}
        for kind, raw, where in objects(path):
            record = read(kind, raw, where)
            if records.setdefault((kind, record.key), record) != record:
                raise InputError(
                    f"{where or 'document'}: an earlier, different {kind} is also {record.key!r}"
                )
        if not records:
            raise InputError("holds no nodes, pods, namespaces or PDBs")
        return list(records.values())
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise InputError(f"{path}: {error.strerror if isinstance(error, OSError) else error}") from None


def sample_pods() -> dict[str, Any]:
    """The sample's pods as JSON, by name, to put in requests."""
    pods: list[Any] = [raw for kind, raw, _ in objects(SAMPLE) if kind == "Pod"]
    return {pod["metadata"]["name"]: pod for pod in pods}


def objects(path: Path) -> Iterator[tuple[Kind, object, str]]:
    """Each object of a mirrored kind, with its place in the file. Other kinds are passed over."""
    documents = _documents(path.read_bytes())
    for i, document in enumerate(documents):
        if document is not None:
            yield from _unwrap(document, f"document[{i}]" if len(documents) > 1 else "", None)


def _unwrap(value: object, where: str, implied_kind: str | None) -> Iterator[tuple[Kind, object, str]]:
    if isinstance(value, list):
        for i, item in enumerate(value):
            yield from _unwrap(item, f"{where}[{i}]", implied_kind)
        return
    if not isinstance(value, dict):
        raise InputError(f"{where or 'document'}: expected a Kubernetes object or List")
    kind = value.get("kind") or implied_kind
    if "items" in value:
        # The items of the API server's own lists, such as PodList, do not state their kind.
        implied = str(kind or "").removesuffix("List")
        yield from _unwrap(value["items"] or [], f"{where}.items".lstrip("."), implied)
    elif not isinstance(kind, str) or not kind:
        raise InputError(f"{where or 'document'}: kind is required")
    else:
        yield from ((known, value, where) for known in KINDS if known.lower() == kind.lower())


def _documents(data: bytes) -> list[object]:
    try:
        return [json.loads(data)]  # many times faster than reading it as YAML
    except json.JSONDecodeError as error:
        if error.doc.lstrip().startswith("{"):
            raise
    try:
        _check_size(data)
        return list(yaml.load_all(data, yaml.CSafeLoader))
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
