"""A large request is cut down before it is parsed, and must read as a small one does."""

import json

import pytest

from extender.cache.storage import ints
from extender.kube.schema import InputError
from extender.server import bodies, wire
from tests.build import node, pod

POD = pod("p")
NODES = [node("a", zone="east"), node('é"]}', zone="west")]
VICTIMS = {"a": {"Pods": [pod("v", "a"), pod("w", "a")], "NumPDBViolations": 1}, "b": {"Pods": None}}
BODIES = {
    "Nodes": {"Pod": POD, "Nodes": {"metadata": {}, "items": NODES}, "NodeNames": None},
    "no Nodes": {"Pod": POD, "Nodes": {"items": None}},
    "names": {"Pod": POD, "Nodes": None, "NodeNames": ["a", 'é"]}']},
    "a decoy": {"Other": {"Nodes": {"items": [{}]}}, "Pod": POD, "Nodes": {"items": NODES}},
    "lower case": {"pod": POD, "nodes": {"items": NODES}},
    "a Node that is no object": {"Pod": POD, "Nodes": {"items": [NODES[0], 7]}},
    "a Node with a bad field": {"Pod": POD, "Nodes": {"items": [NODES[0], NODES[1] | {"status": 7}]}},
    "victims": {"Pod": POD, "NodeNameToVictims": VICTIMS, "NodeNameToMetaVictims": None},
    "a node without victims": {"Pod": POD, "NodeNameToVictims": VICTIMS | {"c": None}},
    "a victim without a UID": {"Pod": POD, "NodeNameToVictims": {"a": {"Pods": [{"metadata": {}}]}}},
    "no pod": {"Nodes": {"items": NODES}},
}


def outcome(body):
    try:
        request = wire.read_nodes_request(body)
        reply = wire.filter_reply(request, ints(0 for _ in request.names))
        return request.nodes, json.loads(reply), wire.read_preempt_request(body, {})
    except InputError as error:
        return str(error)


@pytest.mark.parametrize("cut", [None, -20], ids=["whole", "cut short"])
@pytest.mark.parametrize("args", BODIES.values(), ids=BODIES)
def test_a_large_body_reads_as_a_small_one(monkeypatch, args, cut):
    body = json.dumps(args, indent=1, ensure_ascii=False).encode()[:cut]
    expected = outcome(body)
    monkeypatch.setattr(bodies, "LARGE", 0)
    assert outcome(body) == expected
