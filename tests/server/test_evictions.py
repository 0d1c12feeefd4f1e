"""Shadow mode's record of whom the scheduler really preempted, and what `explain` makes of it."""

import logging

import pytest

from extender.preempt.record import evictions
from extender.server.logs import Json, Text
from extender.tools.explain import past, shadow, text
from extender.tools.sidecar.fetching import Reply
from tests import build
from tests.build import GPU, node, offer, pod

GAMES = {"mode": "shadow", "protect": [{"name": "games", "namespaces": ["games"]}]}


def running(name, on, **options):
    return pod(name, on, 4, requests={GPU: "1"}, age=1800, **options)


PODS = {
    "game-a": running("game-a", "a", namespace="games", owner="Job"),
    "game-b": running("game-b", "b", namespace="games", owner="Job"),
    "web": running("web", "c", priority=10, owner="ReplicaSet"),
}


def marked(raw, scheduler="ours", reason="PreemptionByScheduler", **options):
    message = f"{scheduler}: preempting to accommodate a higher priority pod"
    condition = {"type": "DisruptionTarget", "status": "True", "reason": reason, "message": message}
    return raw | {"status": raw["status"] | {"conditions": [condition]}} | options


class Scene:
    def __init__(self, client, clock):
        self.client, self.clock, self.cluster = client, clock, client.service.cluster

    async def ask(self, name, nominated=None, **victims):
        wanted = pod(name, cpu=4, priority=1000, owner="StatefulSet")
        body = {"Pod": wanted, "NodeNameToMetaVictims": offer(**victims)}
        assert (await self.client.post("/preempt", json=body)).status == 200
        self.cluster.put(build.record(wanted | {"status": {"nominatedNodeName": nominated}}))

    def preempt(self, name, **how):
        self.cluster.put(build.record(marked(PODS[name], **how)))
        self.cluster.remove("Pod", name)

    async def history(self, after=evictions.SETTLE):
        self.clock.advance(after)
        await self.client.turn()
        return past.served(Reply(200, await (await self.client.get("/decisions")).read()), "the server")


@pytest.fixture
async def scene(serve, clock):
    cluster = build.cluster(*(node(name, resources={GPU: "1"}) for name in "abc"), *PODS.values())
    return Scene(await serve(cluster, periodic=False, **GAMES), clock)


async def test_the_real_victim_counts_and_not_the_forecast(scene):
    await scene.ask("p", "b", a=["game-a"], b=["game-b"], c=["web"])
    await scene.ask("q", "a", b=["game-b"])  # offered the same pod later, and placed elsewhere
    scene.preempt("game-b")
    history = await scene.history()
    assert history.decisions[0]["stock"]["node"] == "a"

    assert past.why_evicted(history, "games/game-a")["evictedBy"] == []
    why = past.why_evicted(history, "games/game-b")
    assert [each["pod"] for each in why["evictedBy"]] == ["default/p"]
    assert [line.partition("Z: ")[2] or line for line in text.why_evicted(why)][:5] == [
        "ours preempted games/game-b on b, for default/p.",
        "  Loses 30m0s of work (2 core-hours, 0.5 hours of nvidia.com/gpu). "
        "No other node has room for its replacement.",
        "  It was protected by games, which shadow mode does not enforce.",
        "",
        "this was decided for default/p (priority 1000).",
    ]
    assert list(text.shadow_totals(shadow.shadow_totals(history)))[3:] == [
        "",
        "                          STOCK   IF ENFORCING",
        "Outages                   0       1",
        "PDB violations            0       0",
        "Pods evicted              1       1",
        "Their cores               4       4",
        "Core-hours of work lost   2       0",
        "Their GPUs                1       1",
        "GPU-hours of work lost    0.5     0",
        "",
        "RULE    PODS SPARED   PREEMPTORS HELD BACK",
        "games   1             1",
        "",
        "SPARED        PODS   BY",
        "games/Job/d   1      games",
        "",
        "EVICTED INSTEAD        PODS   OVERRIDING",
        "default/ReplicaSet/d   1      -",
        "",
        "HELD BACK               PODS   BY",
        "default/StatefulSet/d   1      games",
    ]


async def test_the_eviction_that_takes_a_services_last_ready_pod_is_its_outage(scene):
    twin = running("twin", "elsewhere", owner="ReplicaSet")
    scene.cluster.put(build.record(twin))
    await scene.ask("p", "c", c=["web"])
    scene.cluster.put(build.record(marked(twin)))
    scene.preempt("web")
    scene.cluster.remove("Pod", "twin")
    outages = {each["uid"]: each["loss"]["outage"] for each in (await scene.history()).evictions}
    assert outages == {"twin": None, "web": "last-ready-pod"}


async def test_a_pod_that_we_name_for_two_preemptors_counts_twice_and_one_preemptor_once(scene):
    for name, victim in (("p", "a"), ("p", "a"), ("q", "b")):
        await scene.ask(name, **{victim: [f"game-{victim}"], "c": ["web"]})
        scene.clock.advance(10)
    for name in ("game-a", "game-b"):
        scene.preempt(name)
    totals = shadow.shadow_totals(await scene.history())
    assert (totals["stock"]["pods"], totals["ours"]["pods"], totals["evictedInstead"]) == (2, 2, 1)


async def test_another_schedulers_victim_is_recorded_and_left_out_of_the_comparison(scene):
    await scene.ask("p", c=["web"])
    scene.preempt("game-a", scheduler="default-scheduler")
    history = await scene.history()
    totals = shadow.shadow_totals(history)
    assert (totals["undecided"], totals["spared"]) == ({"default-scheduler": 1}, [])
    said = "\n".join(text.why_evicted(past.why_evicted(history, "games/game-a")))
    assert "default-scheduler preempted games/game-a on a." in said
    assert "drain" not in said


async def test_a_drained_pod_and_one_that_was_leaving_already_are_not_victims(scene):
    scene.preempt("game-a", reason="EvictionByEvictionAPI")
    scene.cluster.put(build.record(running("web", "c", due=30)))
    scene.preempt("web")
    assert (await scene.history()).evictions == []


@pytest.mark.parametrize(("delay", "recorded"), [(30, 1), (evictions.GIVE_UP, 0)])
async def test_a_marked_pod_counts_only_once_it_is_deleted(scene, delay, recorded):
    scene.cluster.put(build.record(marked(PODS["web"])))
    assert (await scene.history(delay)).evictions == []
    scene.cluster.put(build.record(marked(running("web", "c", due=30))))
    assert len((await scene.history()).evictions) == recorded


async def test_nothing_is_recorded_while_enforcing(serve, clock):
    scene = Scene(await serve(build.cluster(node("c"), PODS["web"]), periodic=False), clock)
    scene.preempt("web")
    assert (await scene.history()).evictions == []


async def test_the_offers_that_are_kept_are_bounded(scene, monkeypatch):
    monkeypatch.setattr(evictions, "MAX_OFFERED", 1)
    await scene.ask("p", a=["game-a"])
    await scene.ask("q", b=["game-b"])
    for name in ("game-a", "game-b"):
        scene.preempt(name)
    assert [each["decided"] for each in (await scene.history()).evictions] == [False, True]


@pytest.mark.parametrize("formatter", [Text(), Json()])
@pytest.mark.parametrize("prefix", ["", "[pod/one/reprieve] "])
async def test_the_logs_of_a_leader_and_a_standby_read_as_the_leader_serves(
    scene, serve, caplog, tmp_path, formatter, prefix
):
    caplog.set_level(logging.INFO, "extender")
    standby = await serve(scene.cluster, periodic=False, **GAMES)
    await scene.ask("p", a=["game-a"])
    scene.preempt("game-a")
    history = await scene.history()
    await standby.turn()
    (tmp_path / "log").write_text("".join(f"{prefix}{formatter.format(each)}\n" for each in caplog.records))
    assert (tmp_path / "log").read_text().count('"decided"') == 2
    assert past.from_logs([tmp_path / "log"]) == history
