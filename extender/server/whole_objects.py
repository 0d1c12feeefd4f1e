"""Cutting the whole Nodes and victims of a large request down to the fields that we read.

A scheduler without `nodeCacheCapable` sends them, and parsed at once they would take gigabytes. msgspec
passes over the fields that a struct lacks, and leaves a `Raw` field as a view of the body.
"""

from collections import Counter
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, ClassVar, NamedTuple

import msgspec
import orjson
from msgspec import UNSET, Raw, Struct, UnsetType

from extender.kube.schema import InputError
from extender.server import bodies

MAX_WHOLE = 200_000  # Nodes or victims that are sent as objects

_NULL = Raw(b"null")
_counts: ContextVar[Counter[type]] = ContextVar("counts")  # of the body that is being decoded


class Slimmed(NamedTuple):
    """A body that is ready to parse."""

    body: bytes
    nodes: list[Raw]  # as they were sent, if they were cut down


class _Counted(Struct):
    """Stops the decoder at the limit. msgspec's own `max_length` applies only once a list is in memory."""

    limit: ClassVar[int] = MAX_WHOLE
    refusal: ClassVar[str]

    def __post_init__(self) -> None:
        counts = _counts.get()
        counts[type(self)] += 1
        if counts[type(self)] > self.limit:
            raise InputError(self.refusal.format(self.limit))


class _Node(_Counted):
    refusal = "Nodes: more than {:,} objects"


class _NodeList(Struct):
    items: list[_Node] | None = None


class _RawNodeList(Struct):
    items: list[Raw] | None = None


class _Metadata(Struct):
    uid: Raw | UnsetType = UNSET


class _Victim(_Counted):
    refusal = "NodeNameToVictims: more than {:,} objects"
    metadata: _Metadata | None = None


class _Victims(_Counted):
    limit = bodies.MAX_NODES
    refusal = "NodeNameToVictims: more than {:,} nodes"
    Pods: list[_Victim] | None = None
    NumPDBViolations: Raw = _NULL


class _Args(Struct):
    Pod: Raw
    Nodes: Raw = _NULL
    NodeNames: Raw = _NULL
    NodeNameToVictims: dict[str, _Victims] | None = None
    NodeNameToMetaVictims: Raw = _NULL


def slimmed(body: bytes) -> Slimmed:
    if len(body) <= bodies.LARGE:
        return Slimmed(body, [])
    _counts.set(Counter())
    try:
        args = msgspec.json.decode(body, type=_Args)
        nodes = _split(args.Nodes)
    except (ValueError, RecursionError) as error:
        if isinstance(error.__cause__, InputError):
            raise error.__cause__ from None
        return Slimmed(body, [])  # the scheduler sends no such body. Parsing it will say what is wrong
    if not nodes and not args.NodeNameToVictims:
        return Slimmed(body, [])
    if nodes:
        args.Nodes = Raw(msgspec.json.encode(_RawNodeList([_slim_node(each) for each in nodes])))
    return Slimmed(msgspec.json.encode(args), nodes)


def _split(node_list: Raw) -> list[Raw]:
    # A `Raw` has no hook that could count it, so the first pass only counts.
    if msgspec.json.decode(node_list, type=_NodeList | None) is None:
        return []
    return msgspec.json.decode(node_list, type=_RawNodeList).items or []


def _slim_node(text: Raw) -> Raw:
    bodies.check_size(len(text))  # before it is copied
    node: dict[str, Any] = bodies.parse(bytes(text))
    with suppress(KeyError, AttributeError, TypeError):  # the schema will say what is wrong
        node["metadata"].pop("managedFields", None)
    with suppress(KeyError, AttributeError):
        node["status"] = {key: node["status"].get(key) for key in ("allocatable", "nodeInfo")}
    kept = {key: node[key] for key in ("metadata", "spec", "status") if key in node}
    try:
        # The copy is no longer than the text. orjson's own result takes a kilobyte or more.
        return Raw(bytearray(orjson.dumps(kept)))
    except orjson.JSONEncodeError:
        raise InputError("Nodes: nested deeper than 250 levels") from None
