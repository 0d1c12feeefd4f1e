import asyncio
import copy
import gc
import io
import json
import random
import tracemalloc

import pytest

from extender.model.affinity_filter import MESSAGES, Verdict
from extender.server import bodies
from tests import build, generate
from tests.build import REQUIRED, ZONE, expression, node, offer, pod, term
from tests.reference.affinity import ANTI_AFFINITY

NODES = [node("a", zone="east"), node("b", zone="west")]
DB = pod("db", "a", 4, labels={"app": "db"})
AVOIDS_DB = pod("new", apart=[term("db", ZONE)], prefer=[(-1, term("db", ZONE))])
URGENT = pod("urgent", cpu=2, priority=10)
VERBS = ["filter", "prioritize", "preempt"]
NOTHING_FAILED = {"FailedNodes": {}, "FailedAndUnresolvableNodes": {}, "Error": ""}


@pytest.fixture
async def client(serve):
    return await serve(build.cluster(*NODES, DB))


async def call(client, verb, **args):
    response = await client.post(f"/{verb}", json=args)
    assert response.status == 200
    return await response.json()


async def refusal(client, verb, body):
    response = await client.post(f"/{verb}", data=io.BytesIO(body) if isinstance(body, bytes) else body)
    reply = await response.json()
    assert (response.status == 200) == (verb == "filter")
    assert response.status != 500
    assert not reply.get("NodeNames")
    assert not reply.get("NodeNameToMetaVictims")
    return reply["Error"]


async def test_filter_by_names(client):
    reply = await call(client, "filter", Pod=AVOIDS_DB, Nodes=None, NodeNames=["a", "b"])
    assert reply == NOTHING_FAILED | {"NodeNames": ["b"], "FailedNodes": {"a": ANTI_AFFINITY}}


async def test_whole_nodes_come_back_whole(client):
    reply = await call(client, "filter", Pod=AVOIDS_DB, Nodes={"items": NODES}, NodeNames=None)
    assert (reply["Nodes"], reply["FailedNodes"]) == ({"items": [NODES[1]]}, {"a": ANTI_AFFINITY})


async def test_whole_nodes_are_judged_as_sent_and_not_kept(client):
    nodes = {"items": [node("b", zone="east"), node("c", zone="north")]}
    assert (await call(client, "filter", Pod=AVOIDS_DB, Nodes=nodes))["NodeNames"] == ["c"]
    reply = await call(client, "filter", Pod=AVOIDS_DB, NodeNames=["b", "c"])
    assert reply == NOTHING_FAILED | {
        "NodeNames": ["b"],
        "FailedAndUnresolvableNodes": {"c": MESSAGES[Verdict.UNKNOWN_NODE]},
    }


async def test_a_pod_that_only_an_unknown_node_could_take_gets_an_error(client):
    reply = await call(client, "filter", Pod=AVOIDS_DB, NodeNames=["a", "c"])
    assert reply["Error"] == "NodeNames: node 'c' is unknown to kube-reprieve"


@pytest.mark.parametrize(
    "nodes", [{"NodeNames": ["a", "b"]}, {"Nodes": {"items": NODES}}, {"nodenames": ["a", "b"]}]
)
async def test_prioritize(client, nodes):
    response = await client.post("/prioritize", json={"Pod": AVOIDS_DB, **nodes})
    assert await response.text() == '[{"Host":"a","Score":0},{"Host":"b","Score":10}]'


@pytest.mark.parametrize(
    "victims",
    [
        {"NodeNameToMetaVictims": offer(a=["db"]), "NodeNameToVictims": None},
        {"NodeNameToMetaVictims": None, "NodeNameToVictims": {"a": {"Pods": [DB], "NumPDBViolations": 0}}},
    ],
)
async def test_preempt(client, victims):
    assert await call(client, "preempt", Pod=URGENT, **victims) == {"NodeNameToMetaVictims": offer(a=["db"])}
    metrics = await (await client.get("/metrics")).text()
    assert 'reprieve_preemptions_total{outcome="evict"} 1.0' in metrics
    assert "reprieve_victims_total 1.0" in metrics


@pytest.mark.parametrize("field", ["NodeNameToMetaVictims", "NodeNameToVictims"])
@pytest.mark.parametrize(
    "empty", [None, {}, {"a": None}, {"a": {}}, {"a": {"Pods": None}}, {"b": {"Pods": []}}]
)
async def test_empty_offers_are_valid(client, field, empty):
    assert await call(client, "preempt", Pod=URGENT, **{field: empty}) == {"NodeNameToMetaVictims": {}}


@pytest.mark.parametrize(
    "nodes", [{}, {"NodeNames": None}, {"NodeNames": []}, {"Nodes": {"items": None}}, {"Nodes": {}}]
)
async def test_empty_results_are_empty_and_not_null(client, nodes):
    whole = {"Nodes": {"items": []}} if "Nodes" in nodes else {}
    assert await call(client, "filter", Pod=URGENT, **nodes) == NOTHING_FAILED | {"NodeNames": []} | whole
    assert await call(client, "prioritize", Pod=URGENT, **nodes) == []


@pytest.mark.parametrize(
    ("offered", "error"),
    [
        (offer(a=["who"]), "NodeNameToMetaVictims.a.Pods: UID 'who' is unknown on this node"),
        (offer(z=["db"]), "NodeNameToMetaVictims.z: the node is unknown"),
    ],
)
async def test_an_unknown_victim_or_node_evicts_nobody(client, offered, error):
    reply = await call(client, "preempt", Pod=URGENT, NodeNameToMetaVictims=offered)
    assert reply == {"NodeNameToMetaVictims": {}, "Error": error}


def with_pod(**fields):
    return {"Pod": pod("new", **fields)}


def with_selector(selector):
    return with_pod(apart=[term(labelSelector=selector)])


TERM = f"Pod.spec.affinity.podAntiAffinity.{REQUIRED}[0]"
BAD = [
    (b"", "body: not valid JSON"),
    (b"\xff", "body: not valid JSON"),
    (b"[" * 100_000, "body: not valid JSON"),
    ([], "body: Input should be a valid dictionary"),
    ({}, "Pod: Field required"),
    ({"Pod": "p"}, "Pod: Input should be a valid dictionary"),
    ({"Pod": {}}, "Pod.metadata: Field required"),
    (with_pod() | {"NodeNames": "a"}, "NodeNames: Input should be a valid list"),
    (with_pod() | {"NodeNames": ["a", None]}, "NodeNames[1]: Input should be a valid string"),
    (with_pod() | {"NodeNameToMetaVictims": {"a": {"Pods": [None]}}}, "NodeNameToMetaVictims.a.Pods[0]: "),
    (
        with_pod() | {"NodeNameToVictims": {"a": {"Pods": [{"metadata": {}}]}}},
        "NodeNameToVictims.a.Pods[0].metadata.uid",
    ),
    (with_pod(priority="5"), "Pod.spec.priority: Input should be a valid integer"),
    (with_pod(priority=2**31), "Pod.spec.priority: Input should be less than"),
    (
        with_pod(preemptionPolicy="never"),
        "Pod.spec.preemptionPolicy: Input should be 'PreemptLowerPriority' or",
    ),
    (
        with_pod(requests={"cpu": "1K"}),
        "Pod.spec.containers[0].resources.requests.cpu: '1K' is not a quantity",
    ),
    (with_pod(requests={f"a/{i}": "1" for i in range(64)}), "Pod.spec: requests more than 64 kinds"),
    (with_pod(apart=[term("db", key="")]), f"{TERM}.topologyKey: "),
    (with_selector(expression("a", "Gt", "1")), f"{TERM}.labelSelector.matchExpressions[0].operator: "),
    (
        with_selector(expression("a", "In")),
        f"{TERM}.labelSelector.matchExpressions[0]: values must not be empty",
    ),
    (
        with_selector(expression("a", "Exists", "b")),
        f"{TERM}.labelSelector.matchExpressions[0]: values must be empty",
    ),
    (with_selector({"matchLabels": {"a b": "c"}}), f"{TERM}.labelSelector: 'a b' is not a valid label key"),
    (
        with_selector({"matchLabels": {"a": "b\n"}}),
        f"{TERM}.labelSelector: 'b\\n' is not a valid label value",
    ),
]


@pytest.mark.parametrize(("body", "start"), BAD, ids=[start[-40:] for _, start in BAD])
async def test_bad_input_is_refused_by_field(client, body, start):
    for verb in VERBS:
        error = await refusal(client, verb, body if isinstance(body, bytes) else json.dumps(body))
        assert error.startswith(start)


async def test_a_node_too_deep_to_send_back_is_refused(client):
    deep = node("a") | {"extra": json.loads("[" * 300 + "]" * 300)}
    assert "Nodes.items: nested" in await refusal(
        client, "filter", json.dumps(with_pod() | {"Nodes": {"items": [deep]}})
    )


async def test_a_large_body_is_refused_before_it_is_sent(client):
    reader, writer = await asyncio.open_connection(client.host, client.port)
    writer.write(
        f"POST /preempt HTTP/1.1\r\nHost: localhost\r\nContent-Length: {bodies.MAX_BODY + 1}\r\n\r\n".encode()
    )
    assert b" 413 " in await reader.readline()
    writer.close()


async def test_a_large_chunked_body_is_refused(serve, monkeypatch):
    async def chunks():
        for _ in range(3):
            yield b" " * 2**20

    monkeypatch.setattr(bodies, "MAX_BODY", 2**20)
    assert await refusal(await serve(build.cluster()), "filter", chunks()) == "body: larger than 1 MiB"


async def test_five_thousand_whole_nodes_are_within_the_limits(client):
    nodes = [node(f"n{i}") | {"padding": "x" * 10_000} for i in range(5000)]
    response = await client.post(
        "/filter", data=io.BytesIO(json.dumps({"Pod": AVOIDS_DB, "Nodes": {"items": nodes}}).encode())
    )
    assert (await response.json())["Nodes"]["items"] == nodes


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("verb", VERBS)
async def test_no_damage_to_a_request_causes_a_server_error(client, verb):
    rng, statuses = random.Random(0), set()
    junk = [
        None,
        True,
        -1,
        2**63,
        1e300,
        "",
        "\0",
        "1e99",
        "0001-01-01T00:00:00Z",
        [],
        [None],
        [[]],
        {},
        {"": None},
    ]
    for i in range(500):
        new = generate.preemptor(
            rng, f"p{i}", terms=0.6, age=1, volumes=build.claim(), tolerations=[{"key": "k"}]
        )
        args = copy.deepcopy(
            {"Pod": new, "Nodes": {"items": NODES}, "NodeNameToMetaVictims": offer(a=["db"])}
        )
        holder, key = rng.choice(list(places(args)))
        holder[key] = rng.choice(junk)
        response = await client.post(f"/{verb}", json=args)
        statuses.add(
            (response.status, '"Error":""' in (text := await response.text()) or "Error" not in text)
        )
    assert statuses == {(200, True), (200 if verb == "filter" else 400, False)}


async def test_a_search_that_runs_out_of_steps_is_counted(client, monkeypatch):
    monkeypatch.setattr("extender.preempt.victims.search.SEARCH_STEPS", 0)
    reply = await call(client, "preempt", Pod=URGENT, NodeNameToMetaVictims=offer(a=["db"]))
    assert reply == {"NodeNameToMetaVictims": offer(a=["db"])}
    assert "reprieve_search_limit_reached_total 1.0" in await (await client.get("/metrics")).text()


async def test_nothing_of_a_request_is_kept(client):
    async def send(i):
        await call(client, "filter", Pod=pod("new", labels={"a": f"{i}" * 200_000}), NodeNames=["a"])
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        held = [await send(i) for i in range(10)]
    finally:
        tracemalloc.stop()
    assert min(held[-4:]) - min(held[:4]) < 200_000  # a socket's buffer is sometimes still there


async def test_a_users_text_cannot_forge_a_log_line(client, caplog):
    caplog.set_level("INFO", "extender")
    await call(client, "preempt", Pod=pod("a\nforged"), NodeNameToMetaVictims=offer(**{"n\nforged": []}))
    await refusal(client, "preempt", json.dumps(with_pod(labels={"a\nforged": 1})))
    assert [message.count("\n") for message in caplog.messages if "forged" in message] == [0, 0]


async def test_nothing_is_answered_before_the_kernels_are_compiled(serve):
    client = await serve(build.cluster(*NODES, DB), started=False)
    assert [(await client.get(path)).status for path in ("/healthz", "/readyz")] == [200, 503]
    for verb in VERBS:
        assert "not ready" in await refusal(client, verb, json.dumps({"Pod": URGENT, "NodeNames": ["a"]}))


@pytest.mark.parametrize(
    ("host", "is_served"),
    [
        ("127.0.0.1:8888", True),
        ("LocalHost", True),
        ("[::1]:8888", True),
        ("rebound.example:8888", False),
        ("127.0.0.1.rebound.example", False),
        ("localhost@rebound.example", False),
        ("10.0.0.5:8888", False),
    ],
)
async def test_a_foreign_host_header_is_refused(serve, host, is_served):
    client = await serve(build.cluster())
    read = await client.get("/decisions", headers={"Host": host})
    call = await client.post("/filter", json={"Pod": pod("p"), "NodeNames": []}, headers={"Host": host})
    assert read.status == call.status == (200 if is_served else 421)
