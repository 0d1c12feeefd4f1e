"""What is logged, counted and kept of each decision, and shadow mode."""

import json

import pytest

from extender.preempt.record import recorder
from tests import build
from tests.build import node, offer, pod, term
from tests.server.support import decisions, metric, preempt

GAMES = {"protect": [{"name": "games", "namespaces": ["games"]}]}
OBJECTS = [node("a"), node("b"), pod("game", "a", 4, namespace="games"), pod("batch", "b", 4, 10)]
BOTH = offer(a=["game"], b=["batch"])


async def test_a_decision_is_one_line_and_one_record(serve, caplog):
    caplog.set_level("INFO", "extender")
    client = await serve(build.cluster(*OBJECTS), **GAMES)
    assert await preempt(client, BOTH) == offer(b=["batch"])
    [line] = (message for message in caplog.messages if message.startswith("preempt "))
    game = {"pod": "games/game", "uid": "game", "priority": 0, "leaving": False, "rule": "games"}
    game["workload"] = "games/Pod/game"
    loss = {"requests": {"cpu": 4000}, "workSeconds": 0, "willBeReplaced": False}
    loss |= {"tiedToNode": False, "fitsElsewhere": False, "gangSize": 1}
    loss |= {"dependents": 0, "localData": False, "graceSeconds": 0, "replicas": 0, "readyReplicas": 0}
    loss |= {"outage": None, "pdbViolations": 0, "coreSeconds": 0, "gpuSeconds": 0}
    cost = dict.fromkeys(
        ("work lost", "local data", "grace period", "replicas down", "outage", "no room left"), 0
    )
    cost |= {"disruption": 460, "waiting": 1800}
    totals = dict.fromkeys(("gpus", "coreHoursLost", "gpuHoursLost", "outages", "pdbViolations"), 0)
    totals |= {"pods": 1, "cores": 4}
    assert await decisions(client) == [json.loads(line.removeprefix("preempt "))]
    assert await decisions(client) == [
        {
            "time": "2025-06-15T15:06:40.000Z",
            "pod": "default/urgent",
            "uid": "urgent",
            "workload": "default/Pod/urgent",
            "priority": 1000,
            "mode": "enforce",
            "policy": build.loaded(**GAMES).digest,
            "offeredNodes": 2,
            "outcome": "evict",
            "node": "b",
            "shortOf": {"cpu": 4000},
            "victims": [
                {"pod": "default/batch", "uid": "batch", "priority": 10, "leaving": False, "rule": None}
                | {"workload": "default/Pod/batch", "loss": loss, "cost": cost}
            ],
            "cost": "default",
            "pdbViolations": 0,
            "heldBy": [],
            "allNodes": False,
            "heldUntil": None,
            "heldByBudgets": [],
            "protected": {"games": 1},
            "stock": {"node": "a", "victims": [game | {"loss": loss, "cost": cost}], "totals": totals},
            "totals": totals,
            "exact": True,
            "doubt": None,
            "unknown": None,
        }
    ]
    assert await metric(client, "reprieve_spared_total", rule="games") == 1


@pytest.mark.parametrize("mode", ["enforce", "shadow"])
async def test_what_both_sides_lose_is_recorded_and_counted(serve, mode):
    api = [pod(f"api-{i}", "a", 2, owner="ReplicaSet/api", labels={"app": "api"}, age=60) for i in range(2)]
    job = pod("job", "b", 4, owner="Job", age=1800)
    client = await serve(
        build.cluster(node("a"), node("b"), *api, job, build.pdb("api", "api", 1)), mode=mode
    )
    await preempt(client, offer(a=["api-0", "api-1"], b=["job"]))
    await preempt(client, offer(a=["api-0", "api-1"]), "second")
    await preempt(client, offer(a=["api-0", "api-1"]), "third", preemptionPolicy="Never")
    keys = "outages", "pdbViolations", "coreHoursLost", "pods"
    first, second, _ = await decisions(client)
    assert [[side["totals"][key] for key in keys] for side in (first, second["stock"])] == [
        [0, 0, 2, 1],
        [1, 1, 0, 2],
    ]
    names = "outages", "pdb_violations", "work_lost_core_seconds", "chosen_pods"
    for side in ("ours", "stock"):
        assert [await metric(client, f"reprieve_{name}_total", side=side) for name in names] == [
            1,
            1,
            7200,
            3,
        ]


async def test_the_counters_tell_the_sides_apart(serve):
    pods = pod("only", "a", 4, owner="ReplicaSet", age=1), pod("job", "b", 4, owner="Job", age=1800)
    client = await serve(build.cluster(node("a"), node("b"), *pods))
    await preempt(client, offer(a=["only"], b=["job"]))
    for name, counts in (("outages", [0, 1]), ("work_lost_core_seconds", [7200, 0])):
        assert [
            await metric(client, f"reprieve_{name}_total", side=each) for each in ("ours", "stock")
        ] == counts


async def test_refusals_and_overrides_are_counted_by_rule(serve, caplog):
    client = await serve(build.cluster(*OBJECTS), **GAMES)
    assert await preempt(client, offer(a=["game"])) == {}
    assert await preempt(client, offer(a=["game"]), "dns", namespace="kube-system", priority=2_000_000_000)
    for name in ("held_back", "overrides"):
        assert await metric(client, f"reprieve_{name}_total", rule="games") == 1
    assert "'kube-system/dns' overrides 'games' to evict 'games/game'" in caplog.messages


async def test_the_record_is_bounded_and_refusals_do_not_push_evictions_out(serve, monkeypatch):
    monkeypatch.setattr(recorder, "MAX_REFUSALS", 2)
    client = await serve(build.cluster(*OBJECTS), **GAMES)
    for name in "abcde":
        await preempt(client, BOTH, name)
    assert [each["uid"] for each in await decisions(client)] == ["a", "d", "e"]


async def test_shadow_passes_the_offer_through_and_reports_the_difference(serve):
    client = await serve(build.cluster(*OBJECTS), mode="shadow", **GAMES)
    offered = BOTH | {"b": {"Pods": [{"UID": "batch"}], "NumPDBViolations": 1}, "z": BOTH["a"]}
    assert [await preempt(client, offered) for _ in range(2)] == [offered] * 2
    first, _ = await decisions(client)
    assert (first["mode"], first["node"], first["stock"]["node"]) == ("shadow", "b", "a")
    assert await metric(client, "reprieve_shadow_differences_total") == 1
    assert await metric(client, "reprieve_shadow_differences_total", rule="games") == 1
    assert (
        await metric(client, "reprieve_victims_total") == await metric(client, "reprieve_spared_total") == 0
    )


async def test_shadow_answers_whole_victims_with_their_uids(serve):
    client = await serve(build.cluster(*OBJECTS), mode="shadow")
    args = {
        "Pod": pod("p", priority=1),
        "NodeNameToVictims": {"a": {"Pods": [OBJECTS[2]], "NumPDBViolations": None}},
    }
    assert await (await client.post("/preempt", json=args)).json() == {
        "NodeNameToMetaVictims": offer(a=["game"])
    }


@pytest.mark.parametrize(("started", "fields"), [(False, {}), (True, {"apart": [term("a")] * 1001})])
async def test_shadow_passes_the_offer_through_when_it_cannot_decide(serve, started, fields):
    client = await serve(build.cluster(*OBJECTS), started=started, mode="shadow")
    assert await preempt(client, BOTH, **fields) == BOTH
    assert (await decisions(client), await metric(client, "reprieve_request_errors_total")) == ([], 1)


async def test_shadow_gives_never_no_victims(serve):
    client = await serve(build.cluster(*OBJECTS), mode="shadow")
    assert await preempt(client, BOTH, preemptionPolicy="Never") == {}


async def test_shadow_does_not_repeat_victims_that_the_scheduler_is_deleting(serve):
    cluster = build.cluster(*OBJECTS)
    client = await serve(cluster, mode="shadow")
    await preempt(client, BOTH)
    assert await preempt(client, BOTH, nominated="a") == {}
    # Once it has lost that room, the offer is a new one.
    cluster.remove("Pod", "game")
    cluster.put(build.record(pod("usurper", "a", 4)))
    assert await preempt(client, offer(a=["usurper"]), nominated="a") == offer(a=["usurper"])


async def test_a_tie_that_stock_could_break_our_way_is_no_difference(serve):
    cluster = build.cluster(node("a"), node("b"), pod("large", "a", 4), pod("small", "b", 3))
    client = await serve(cluster, mode="shadow")
    await preempt(client, offer(a=["large"], b=["small"]))
    assert await metric(client, "reprieve_preemptions_total", outcome="shadow") == 1
    assert await metric(client, "reprieve_shadow_differences_total") == 0
