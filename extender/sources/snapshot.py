"""Snapshots: what `kubectl get -A -o json` (or yaml) prints, or `kubectl cluster-info dump` saves."""

import pickle
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from extender.cache.sharing import with_shared_parts
from extender.kube import streams
from extender.kube.documents import OnRepeat, naming, refuse
from extender.kube.kinds import KINDS, ON_DEMAND, Kind, Record, kind_of, read, read_cautiously
from extender.kube.owner import GroupKind, Owner, OwnerReference, read_owner
from extender.kube.pod import Pod
from extender.kube.schema import InputError
from extender.kube.streams.parts import Part
from extender.sources import dump

SAMPLE = Path(__file__).with_name("sample.yaml")
SAMPLE_TIME = 1_736_942_400  # seconds since the epoch: the moment that it shows
MAX_OBJECTS = 2_000_000  # Kubernetes supports 150,000 pods
MAX_BYTES = 16 * 2**30  # of a file. kubectl prints about 3 GB for that many

K = TypeVar("K", bound=str)


class Found(NamedTuple):
    """One object of a snapshot file, as JSON."""

    kind: str
    raw: Any
    where: str  # its place in the file


def load(path: Path, on_object: Callable[[Found], object] = lambda _: None) -> list[Record]:
    """Return the records in a file or a folder. Raises InputError, naming the file and the field.

    `on_object` is given each object, once it has been read.
    """

    def found() -> Iterator[Found]:
        for each in objects(path):
            yield each
            on_object(each)

    with naming(path):
        can_read_again = path.is_file() or path.is_dir()
        return _records(found(), objects(path) if can_read_again else ())


def records_of(found: list[Found]) -> list[Record]:
    return _records(found, found)


def _records(found: Iterable[Found], again: Iterable[Found]) -> list[Record]:
    """Read the objects of the watched kinds and those that own pods, and pass over the rest."""
    records: dict[tuple[Kind, str], Record] = {}
    others: list[tuple[str, bytes]] = []
    for each in found:
        kind = kind_of(each.kind, each.raw.get("apiVersion"))
        if kind and kind in ON_DEMAND:  # the server does without these, so a fault in one stops nothing
            if salvaged := read_cautiously(kind, each.raw):
                records.setdefault((kind, salvaged.key), salvaged)
        elif kind:
            record = read(kind, each.raw, each.where)
            record = with_shared_parts(record) if isinstance(record, Pod) else record
            if records.setdefault((kind, record.key), record) != record:
                place = each.where or "document"
                raise InputError(f"{place}: an earlier, different {kind} is also {record.key!r}")
        if kind != "Pod":  # it may own one. Packed, it takes a tenth of the memory
            others.append((each.kind.lower(), zlib.compress(pickle.dumps(each), 1)))
    if all(kind in ON_DEMAND for kind, _ in records):
        raise InputError("holds no nodes, pods, namespaces or PDBs")
    wanted = {
        each for record in records.values() if isinstance(record, Pod) for each in record.owner_references
    }
    owning = {kind.kind for kind, _ in wanted}
    unpacked = (pickle.loads(zlib.decompress(packed)) for kind, packed in others if kind in owning)
    # Pods seldom own pods, and are most of the file, so reading it twice is better than keeping them.
    pods = (each for each in again if each.kind.lower() == "pod") if "pod" in owning else ()
    return [*records.values(), *_owners(chain(unpacked, pods), wanted)]


def _owners(found: Iterable[Found], wanted: set[OwnerReference]) -> Iterable[Owner]:
    seen: dict[tuple[GroupKind, str], Owner] = {}
    for each in found:
        owner = read_owner(GroupKind.of(str(each.raw.get("apiVersion") or ""), each.kind), each.raw)
        if owner and (key := (owner.kind, owner.uid)) in wanted:
            each.raw["metadata"].pop("managedFields", None)  # a list, which no rule can lead into
            seen[key] = owner._replace(whole=_agreed(seen[key].whole, each.raw) if key in seen else each.raw)
    return seen.values()


def _agreed(one: object, other: object) -> object:
    """Join two copies of an object. A field that differs becomes a list, which counts as unknown."""
    if isinstance(one, dict) and isinstance(other, dict):
        return {key: _agreed(one.get(key), other.get(key)) for key in one | other}
    return one if one == other else []


def gaps(records: Iterable[Record]) -> Iterator[str]:
    """Say what a snapshot lacks that nearly every cluster has."""
    types = set(map(type, records))
    held = {kind for kind, watched in KINDS.items() if watched.record in types}
    if "Node" not in held:
        yield "The snapshot has no nodes. Add them: kubectl get nodes -o json"
    if "Pod" not in held:
        yield "The snapshot has no pods, so every node counts as empty. Add them: kubectl get pods -A -o json"
    if not held & {"Namespace", "PodDisruptionBudget"}:
        yield (
            "The snapshot has no namespaces or PDBs. `kubectl cluster-info dump` saves neither, "
            "and without -A it saves the pods of only two namespaces."
        )


def saved_at(path: Path) -> float:
    """Return the moment that a snapshot shows, in seconds since the epoch."""
    return SAMPLE_TIME if path == SAMPLE else max(each.stat().st_mtime for each in dump.files(path))


def sample_pods() -> dict[str, Any]:
    """The sample's pods as JSON, by name, to put in requests."""
    return {raw["metadata"]["name"]: raw for kind, raw, _ in objects(SAMPLE) if kind == "Pod"}


def objects(path: Path, repeated: OnRepeat = refuse) -> Iterator[Found]:
    """Yield the objects of a file or a folder. The caller names `path` in errors."""
    found = (each for file in dump.files(path) for each in _in_file(path, file, repeated))
    yield from islice(found, MAX_OBJECTS)
    if next(found, None):
        raise InputError(f"holds more than {MAX_OBJECTS:,} objects")


def _in_file(path: Path, file: Path, repeated: OnRepeat) -> Iterator[Found]:
    inside = "" if file == path else str(file.relative_to(path))
    for document, item, value, head in _parts(file, inside, repeated):
        where = ":".join(filter(None, (inside, f"document[{document}]" if document else "")))
        if item:
            yield from _items(value, f"{where}.{item}".lstrip(".").replace(".[", "["), head.get("kind"), head)
        elif value is not None:
            yield from _unwrap(value, where, None)


def _parts(file: Path, inside: str, repeated: OnRepeat) -> Iterator[Part]:
    with naming(Path(inside)) if inside else nullcontext(), file.open("rb") as data:
        if file.stat().st_size > MAX_BYTES:
            raise InputError(f"larger than {MAX_BYTES // 2**30} GiB")
        yield from streams.parts(dump.without_logs(streams.chunks(data)), repeated)


def of_kinds(found: Iterable[Found], kinds: Iterable[K]) -> Iterator[tuple[K, Any, str]]:
    """Select the objects of these kinds, which may be spelt in any letter case."""
    by_lower = {kind.lower(): kind for kind in kinds}
    return ((by_lower[kind.lower()], raw, where) for kind, raw, where in found if kind.lower() in by_lower)


def _unwrap(value: object, where: str, implied_kind: str | None) -> Iterator[Found]:
    if isinstance(value, list):
        for i, item in enumerate(value):
            yield from _unwrap(item, f"{where}[{i}]", implied_kind)
        return
    if not isinstance(value, dict):
        raise InputError(f"{where or 'document'}: expected a Kubernetes object or List")
    kind = value.get("kind") or implied_kind
    if "items" in value:
        yield from _items(value["items"] or [], f"{where}.items".lstrip("."), kind, value)
    elif not isinstance(kind, str) or not kind:
        raise InputError(f"{where or 'document'}: kind is required")
    else:
        yield Found(kind, value, where)


def _items(items: object, where: str, kind: object, of_list: dict[str, Any]) -> Iterator[Found]:
    """The items of the API server's own lists, such as PodList, do not state their kind or apiVersion."""
    implied = str(kind or "").removesuffix("List")
    for item in _unwrap(items, where, implied):
        if implied:
            item.raw.setdefault("apiVersion", of_list.get("apiVersion"))
        yield item
