"""The extender protocol's requests and replies (k8s.io/kube-scheduler/extender/v1).

No reply holds a null: in a preempt reply, one would crash the scheduler.
"""

import secrets
from collections.abc import Container, Mapping
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple

import orjson
from pydantic import TypeAdapter
from typing_extensions import TypedDict

from extender.kube.incoming import Incoming, read_incoming
from extender.kube.kinds import Record, read
from extender.kube.schema import InputError, Int32, List, Map, Name, quote, validate
from extender.model.affinity_filter import MESSAGES, UNRESOLVABLE, Verdict
from extender.model.default_preemption import MIN_CANDIDATE_NODES, Offer
from extender.preempt.decision import Decision
from extender.preempt.request import PreemptRequest, Scope
from extender.server import bodies
from extender.server.node_names import MAX_NODES, Frames, Names, scan
from scoring.arrays import Ints
from scoring.scaling import MAX_SCORE

MAX_WHOLE_NODES = 50_000  # each is put into the cache for the request, so the limit is below that of names
MAX_REMEMBERED = 2**18  # bytes of a request without its names
_NAMES_START = b'"NodeNames":['
_PLACEHOLDER = secrets.token_hex(8)


class NodesRequest(NamedTuple):
    """A filter or prioritize call: the pod, and the nodes that it is asked about."""

    incoming: Incoming
    names: Names
    # If whole Nodes were sent: their records by name, and their JSON in order.
    nodes: dict[str, Record]
    items: list[object] | None  # each is parsed, or a memoryview of the text


class _NodeList(TypedDict, total=False):
    items: list[Any] | None


class _MetaPod(TypedDict):
    UID: Name


class _MetaVictims(TypedDict, total=False):
    Pods: List[_MetaPod] | None
    NumPDBViolations: Int32 | None


class _Uid(TypedDict):
    uid: Name


class _Victim(TypedDict):
    metadata: _Uid


class _Victims(TypedDict, total=False):
    Pods: List[_Victim] | None
    NumPDBViolations: Int32 | None


class Args(TypedDict, total=False):
    """The fields of all the verbs' requests."""

    Pod: dict[str, Any] | None
    Nodes: _NodeList | None
    NodeNames: List[str] | None
    NodeNameToVictims: Map[_Victims | None] | None
    NodeNameToMetaVictims: Map[_MetaVictims | None] | None


_ARGS = TypeAdapter(Args)
_FIELDS = {field.lower(): field for field in Args.__annotations__}


def parse_args(body: bytes) -> Any:
    value = bodies.parse(body)
    if isinstance(value, dict):  # Go matches field names in any case
        value = {_FIELDS.get(key.lower(), key): item for key, item in value.items()}
        for field in ("NodeNames", "NodeNameToVictims", "NodeNameToMetaVictims"):
            if isinstance(nodes := value.get(field), list | dict) and len(nodes) > MAX_NODES:
                raise InputError(f"{field}: more than {MAX_NODES:,} nodes")
    return value


def _read_args(body: bytes) -> Args:
    args = validate(_ARGS, parse_args(body))
    if args.get("Pod") is None:
        raise InputError("Pod: Field required")
    return args


def read_nodes_request(body: bytes) -> NodesRequest:
    start = body.find(_NAMES_START) + len(_NAMES_START)
    if body.endswith(_NAMES_START, 0, start) and len((scanned := scan(body, start)).spans):
        rest = b'%b"%b"%b' % (body[:start], _PLACEHOLDER.encode(), body[scanned.spans[-1, 1] :])
        if len(rest) <= MAX_REMEMBERED and (incoming := _read_without_names(rest)):
            return NodesRequest(incoming, scanned, {}, None)
    body, texts = bodies.slimmed(body)
    args = _read_args(body)
    incoming = read_incoming(args["Pod"])
    names, node_list = args.get("NodeNames") or [], args.get("Nodes")
    if names or node_list is None:
        return NodesRequest(incoming, Names.of(names), {}, None)
    nodes, items, sent = {}, {}, node_list.get("items") or []
    if len(sent) > MAX_WHOLE_NODES:
        raise InputError(f"Nodes.items: more than {MAX_WHOLE_NODES:,} nodes")
    for i, item in enumerate(sent):
        node = read("Node", item, f"Nodes.items[{i}]")
        nodes[node.key], items[node.key] = node, texts[i] if len(texts) == len(sent) else item
    return NodesRequest(incoming, Names.of(nodes), nodes, list(items.values()))


@lru_cache(maxsize=1)  # prioritize follows filter, with the same pod
def _read_without_names(body: bytes) -> Incoming | None:
    try:
        args = _read_args(body)
    except InputError:  # its message would have the wrong place in the body
        return None
    # The key that was found may be part of something else.
    return read_incoming(args["Pod"]) if args.get("NodeNames") == [_PLACEHOLDER] else None


def read_without_kernels(body: bytes) -> tuple[Incoming, list[str]]:
    """Return a filter request's pod and node names, even if the kernels are not compiled yet."""
    args = _read_args(bodies.slimmed(body)[0])
    return read_incoming(args["Pod"]), args.get("NodeNames") or []


def read_preempt_request(body: bytes, query: Mapping[str, str]) -> PreemptRequest:
    """A key of the query that this release does not know is passed over."""
    if query.get("nodes", "offered") not in ("all", "offered"):
        raise InputError(f"nodes: {quote(query['nodes'])} is neither all nor offered")
    args = _read_args(bodies.slimmed(body)[0])
    meta, whole = args.get("NodeNameToMetaVictims") or {}, args.get("NodeNameToVictims") or {}
    if meta:
        offer = {node: [pod["UID"] for pod in (each or {}).get("Pods") or ()] for node, each in meta.items()}
    else:
        offer = {
            node: [pod["metadata"]["uid"] for pod in (each or {}).get("Pods") or ()]
            for node, each in whole.items()
        }
    violations = {node: each.get("NumPDBViolations") or 0 for node, each in (meta or whole).items() if each}
    # An offer of fewer nodes has all those that can make room.
    all_nodes = query.get("nodes") == "all" and len(offer) >= MIN_CANDIDATE_NODES
    scope = Scope(all_nodes, keep=frozenset(filter(None, query.get("keep", "").split(","))))
    field = "NodeNameToMetaVictims" if meta else "NodeNameToVictims"
    return PreemptRequest(args["Pod"], offer, violations, field, scope)


def _failures(wanted: Container[Verdict]) -> Frames:
    return Frames((b"", b":" + orjson.dumps(MESSAGES[each])) if each in wanted else None for each in Verdict)


_PASSING = Frames(None if each else (b"", b"") for each in Verdict)
_FAILED, _UNRESOLVABLE = _failures(MESSAGES.keys() - UNRESOLVABLE), _failures(UNRESOLVABLE)
_SCORES = Frames((b'{"Host":', b',"Score":%d}' % score) for score in range(MAX_SCORE + 1))
_FILTER_REPLY = b'{"NodeNames":[%b],"FailedNodes":{%b},"FailedAndUnresolvableNodes":{%b},"Error":%b'


def filter_reply(request: NodesRequest, verdicts: Ints, error: str | None = None) -> bytes:
    """Encode the verdicts. Unless `error` is given, the reply has one if only an unknown node might pass."""
    if error is None and verdicts.all() and (unknown := verdicts == Verdict.UNKNOWN_NODE.value).any():
        # An error is retried in seconds. A rejected pod would wait for an event that has already passed.
        name = request.names.at(int(unknown.argmax()))
        error = f"NodeNames: node {quote(name)} is unknown to kube-reprieve"
    lists = (frames.join(request.names, verdicts) for frames in (_PASSING, _FAILED, _UNRESOLVABLE))
    reply = _FILTER_REPLY % (*lists, orjson.dumps(error or ""))
    if request.items is None:
        return reply + b"}"
    # The scheduler goes on to score these objects, so they go back whole.
    pieces: list[bytes | memoryview] = []
    try:
        for item in compress(request.items, verdicts == 0):
            pieces += [b",", item if isinstance(item, memoryview) else orjson.dumps(item)]
    except orjson.JSONEncodeError:
        raise InputError("Nodes.items: nested deeper than 250 levels") from None
    return b"".join([reply, b',"Nodes":{"items":[', *pieces[1:], b"]}}"])


def rejection(names: list[str], message: str) -> bytes:
    failed = dict.fromkeys(names, message)
    return orjson.dumps(
        {"NodeNames": [], "FailedNodes": failed, "FailedAndUnresolvableNodes": {}, "Error": ""}
    )


def prioritize_reply(request: NodesRequest, scores: Ints) -> bytes:
    return b"[%b]" % _SCORES.join(request.names, scores)


def preempt_reply(request: PreemptRequest, decision: Decision) -> bytes:
    if decision.victims:
        uids = [victim.uid for victim in decision.victims]
        return victims_reply({decision.node: uids}, {decision.node: decision.violations})
    if decision.unknown:
        node, uid = decision.unknown
        cause = ": the node is unknown" if uid is None else f".Pods: UID {quote(uid)} is unknown on this node"
        return error_reply("preempt", f"{request.field}.{node[:253]}{cause}")
    return victims_reply({}, {})


def victims_reply(victims: Offer, violations: Mapping[str, int]) -> bytes:
    by_node = {
        node: {"Pods": [{"UID": uid} for uid in uids], "NumPDBViolations": violations.get(node, 0)}
        for node, uids in victims.items()
    }
    return orjson.dumps({"NodeNameToMetaVictims": by_node})


def error_reply(verb: str, message: str) -> bytes:
    """The scheduler reads `Error` only from filter. Elsewhere it is for whoever calls by hand."""
    empty: dict[str, dict[str, object]] = {
        "filter": {"NodeNames": [], "FailedNodes": {}, "FailedAndUnresolvableNodes": {}},
        "preempt": {"NodeNameToMetaVictims": {}},
    }
    return orjson.dumps({**empty.get(verb, {}), "Error": message})
