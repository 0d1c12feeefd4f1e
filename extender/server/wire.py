"""The extender protocol's requests and replies (k8s.io/kube-scheduler/extender/v1).

No reply holds a null: in a preempt reply, one would crash the scheduler.
"""

from collections.abc import Mapping
from itertools import compress
from typing import Any, NamedTuple

import orjson
from pydantic import TypeAdapter
from typing_extensions import TypedDict

from extender.kube.incoming import Incoming, read_incoming
from extender.kube.kinds import Record, read
from extender.kube.schema import InputError, Int32, List, Map, Name, quote, validate
from extender.preemption.request import PreemptRequest
from extender.verbs.filter import MESSAGES, UNRESOLVABLE, Verdict
from extender.verbs.preempt.decision import Decision
from extender.verbs.preempt.offer import Offer
from scoring.arrays import Ints

# A real Node is 5 to 25 KB, so this is twice the largest request from 5,000 nodes.
MAX_BODY = 256 * 2**20


class NodesRequest(NamedTuple):
    """A filter or prioritize call: the pod, and the nodes that it is asked about."""

    incoming: Incoming
    names: list[str]
    # If whole Nodes were sent: their records by name, and their JSON in order.
    nodes: dict[str, Record]
    items: list[object] | None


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


class _Args(TypedDict, total=False):
    Pod: dict[str, Any] | None
    Nodes: _NodeList | None
    NodeNames: List[str] | None
    NodeNameToVictims: Map[_Victims | None] | None
    NodeNameToMetaVictims: Map[_MetaVictims | None] | None


_ARGS = TypeAdapter(_Args)
_FIELDS = {field.lower(): field for field in _Args.__annotations__}


def _read_args(body: bytes) -> _Args:
    try:
        value = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise InputError(f"body: not valid JSON: {error}") from None
    if isinstance(value, dict):  # Go matches field names in any case
        value = {_FIELDS.get(key.lower(), key): item for key, item in value.items()}
    args = validate(_ARGS, value)
    if args.get("Pod") is None:
        raise InputError("Pod: Field required")
    return args


def read_nodes_request(body: bytes) -> NodesRequest:
    args = _read_args(body)
    incoming = read_incoming(args["Pod"])
    names, node_list = args.get("NodeNames") or [], args.get("Nodes")
    if names or node_list is None:
        return NodesRequest(incoming, names, {}, None)
    nodes, items = {}, {}
    for i, item in enumerate(node_list.get("items") or ()):
        node = read("Node", item, f"Nodes.items[{i}]")
        nodes[node.key], items[node.key] = node, item
    return NodesRequest(incoming, list(nodes), nodes, list(items.values()))


def read_preempt_request(body: bytes) -> PreemptRequest:
    args = _read_args(body)
    meta, whole = args.get("NodeNameToMetaVictims") or {}, args.get("NodeNameToVictims") or {}
    if meta:
        offer = {node: [pod["UID"] for pod in (each or {}).get("Pods") or ()] for node, each in meta.items()}
    else:
        offer = {
            node: [pod["metadata"]["uid"] for pod in (each or {}).get("Pods") or ()]
            for node, each in whole.items()
        }
    violations = {node: each.get("NumPDBViolations") or 0 for node, each in (meta or whole).items() if each}
    return PreemptRequest(
        args["Pod"], offer, violations, "NodeNameToMetaVictims" if meta else "NodeNameToVictims"
    )


def filter_reply(request: NodesRequest, verdicts: Ints, error: str | None = None) -> bytes:
    """Encode the verdicts. Unless `error` is given, the reply has one if only an unknown node might pass."""
    names, codes = request.names, verdicts.tolist()
    if error is None and all(codes) and Verdict.UNKNOWN_NODE in codes:
        # An error is retried in seconds. A rejected pod would wait for an event that has already passed.
        error = (
            f"NodeNames: node {quote(names[codes.index(Verdict.UNKNOWN_NODE)])} is unknown to kube-reprieve"
        )
    passes = (verdicts == Verdict.PASSES.value).tolist()
    failed = [(names[i], codes[i]) for i in (verdicts > Verdict.LEFT_OUT.value).nonzero()[0].tolist()]
    reply: dict[str, object] = {
        "NodeNames": list(compress(names, passes)),
        "FailedNodes": {name: MESSAGES[code] for name, code in failed if code not in UNRESOLVABLE},
        "FailedAndUnresolvableNodes": {name: MESSAGES[code] for name, code in failed if code in UNRESOLVABLE},
        "Error": error or "",
    }
    if request.items is not None:  # the scheduler goes on to score these objects, so they go back whole
        reply["Nodes"] = {"items": list(compress(request.items, passes))}
    try:
        return orjson.dumps(reply)
    except orjson.JSONEncodeError:
        raise InputError("Nodes.items: nested deeper than 250 levels") from None


def rejection(names: list[str], message: str) -> bytes:
    failed = dict.fromkeys(names, message)
    return orjson.dumps(
        {"NodeNames": [], "FailedNodes": failed, "FailedAndUnresolvableNodes": {}, "Error": ""}
    )


def prioritize_reply(request: NodesRequest, scores: Ints) -> bytes:
    pairs = zip(request.names, scores.tolist(), strict=True)
    return orjson.dumps([{"Host": name, "Score": score} for name, score in pairs])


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
