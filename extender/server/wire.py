"""The extender protocol's requests and replies (k8s.io/kube-scheduler/extender/v1).

No reply holds a null: in a preempt reply, one would crash the scheduler.
"""

from collections.abc import Iterable, Mapping
from itertools import compress
from typing import Any, NamedTuple

import msgspec
import numpy as np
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
from extender.server.bodies import MAX_NODES
from extender.server.whole_objects import slimmed
from scoring.arrays import Bools, Ints

MAX_WHOLE_NODES = 50_000  # each is put into the cache for the request, so the limit is below that of names

# By verdict: whether the reply lists such a node in this field. A failure with no message is in neither.
_IS_FAILED = np.array([each in MESSAGES and each not in UNRESOLVABLE for each in Verdict])
_IS_UNRESOLVABLE = np.array([each in UNRESOLVABLE for each in Verdict])
_MESSAGE = np.array([MESSAGES.get(each) for each in Verdict], object)


class NodesRequest(NamedTuple):
    """A filter or prioritize call: the pod, and the nodes that it is asked about."""

    incoming: Incoming
    names: list[str]
    # If whole Nodes were sent: their records by name, and their JSON in order.
    nodes: dict[str, Record]
    items: list[object] | None  # each is parsed, or the text as it was sent


class _HostPriority(msgspec.Struct, gc=False):
    """An item of prioritize's reply. Thousands of dicts take several times as long to make and write."""

    Host: str
    Score: int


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
    slim = slimmed(body)
    args = _read_args(slim.body)
    incoming = read_incoming(args["Pod"])
    names = args.get("NodeNames") or []
    node_list = args.get("Nodes")
    if names or node_list is None:
        return NodesRequest(incoming, names, {}, None)
    sent = node_list.get("items") or []
    if len(sent) > MAX_WHOLE_NODES:
        raise InputError(f"Nodes.items: more than {MAX_WHOLE_NODES:,} nodes")
    nodes = {}
    items = {}
    for i, item in enumerate(sent):
        node = read("Node", item, f"Nodes.items[{i}]")
        nodes[node.key] = node
        items[node.key] = slim.nodes[i] if slim.nodes else item
    return NodesRequest(incoming, list(nodes), nodes, list(items.values()))


def read_preempt_request(body: bytes, query: Mapping[str, str]) -> PreemptRequest:
    """A key of the query that this release does not know is passed over."""
    if query.get("nodes", "offered") not in ("all", "offered"):
        raise InputError(f"nodes: {quote(query['nodes'])} is neither all nor offered")
    args = _read_args(slimmed(body).body)
    meta, whole = args.get("NodeNameToMetaVictims") or {}, args.get("NodeNameToVictims") or {}
    if meta:
        offer = {node: [pod["UID"] for pod in (each or {}).get("Pods") or ()] for node, each in meta.items()}
    else:
        offer = {
            node: [pod["metadata"]["uid"] for pod in (each or {}).get("Pods") or ()]
            for node, each in whole.items()
        }
    violations = {node: each.get("NumPDBViolations") or 0 for node, each in (meta or whole).items() if each}
    is_modelled = query.get("nodes") == "all"
    scope = Scope(
        all_nodes=is_modelled and len(offer) >= MIN_CANDIDATE_NODES,  # a smaller offer is complete
        keep=frozenset(filter(None, query.get("keep", "").split(","))),
        is_modelled=is_modelled,
    )
    field = "NodeNameToMetaVictims" if meta else "NodeNameToVictims"
    return PreemptRequest(args["Pod"], offer, violations, field, scope)


def filter_reply(request: NodesRequest, verdicts: Ints, error: str | None = None) -> bytes:
    """Encode the verdicts. Unless `error` is given, the reply has one if only an unknown node might pass."""
    if error is None and verdicts.all() and (unknown := verdicts == Verdict.UNKNOWN_NODE.value).any():
        # An error is retried in seconds. A rejected pod would wait for an event that has already passed.
        name = request.names[unknown.argmax()]
        error = f"NodeNames: node {quote(name)} is unknown to kube-reprieve"
    reply: dict[str, object] = {
        "NodeNames": _names_where(request, verdicts == 0),
        "FailedNodes": _messages(request, verdicts, _IS_FAILED[verdicts]),
        "FailedAndUnresolvableNodes": _messages(request, verdicts, _IS_UNRESOLVABLE[verdicts]),
        "Error": error or "",
    }
    if request.items is not None:
        # The scheduler goes on to score these objects, so they go back whole.
        passing = compress(request.items, verdicts == 0)
        return b"".join([orjson.dumps(reply)[:-1], b',"Nodes":{"items":[', *_with_commas(passing), b"]}}"])
    return orjson.dumps(reply)


def _names_where(request: NodesRequest, wanted: Bools) -> list[str]:
    return [request.names[i] for i in wanted.nonzero()[0].tolist()]


def _messages(request: NodesRequest, verdicts: Ints, wanted: Bools) -> dict[str, str]:
    return dict(zip(_names_where(request, wanted), _MESSAGE[verdicts[wanted]].tolist(), strict=True))


def _with_commas(nodes: Iterable[object]) -> list[bytes | memoryview]:
    """Return the pieces of a JSON array. As `orjson.Fragment`s, the Nodes would be copied once more."""
    pieces: list[bytes | memoryview] = []
    try:
        for node in nodes:
            pieces += [b",", memoryview(node) if isinstance(node, msgspec.Raw) else orjson.dumps(node)]
    except orjson.JSONEncodeError:
        raise InputError("Nodes.items: nested deeper than 250 levels") from None
    return pieces[1:]


def rejection(names: list[str], message: str) -> bytes:
    failed = dict.fromkeys(names, message)
    return orjson.dumps(
        {"NodeNames": [], "FailedNodes": failed, "FailedAndUnresolvableNodes": {}, "Error": ""}
    )


def prioritize_reply(request: NodesRequest, scores: Ints) -> bytes:
    return msgspec.json.encode(list(map(_HostPriority, request.names, scores.tolist())))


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
