"""What is told of protection that did not hold."""

import pytest

from extender.events import ignored_annotations, other_schedulers
from tests.build import namespace, node, pdb, pod
from tests.fake_api import until
from tests.server.support import metric, preempt

GAMES = [{"name": "games", "namespaces": ["games"]}]
PROTECT = "kube-reprieve/protect"
COUNT = "reprieve_protected_preempted_total"


async def preempted_by(live, scheduler, victim):
    condition = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    condition["message"] = f"{scheduler}: preempting to accommodate a higher priority pod"
    live.fake.put(victim | {"status": {"conditions": [condition]}})
    await until(lambda: live.cluster.pod(victim["metadata"]["uid"]).preempted_by)


async def events(live, client, clock):
    for _ in range(2):
        clock.advance(ignored_annotations.LOOK_EVERY)
        await client.turn()
    return [body for path, body in live.fake.written if path.endswith("/events")]


@pytest.mark.parametrize(
    ("victim", "rule"),
    [
        (pod("v", "n", namespace="games"), "games"),
        (pod("v", "n", namespace="kube-system"), "protected-namespace"),
        (pod("v", "n", namespace="trusted", labels={"app": "db"}), "disruption-budget"),
        (pod("v", "n", namespace="trusted"), None),
    ],
)
async def test_another_schedulers_protected_victim_is_told_and_counted(live, serve, clock, victim, rule):
    await live.synced(node("n"), victim, pdb("db", "db", 0, "trusted"))
    client = await serve(
        live.cluster, live.watcher, periodic=False, protect=GAMES, trustedNamespaces=["trusted"]
    )
    await preempted_by(live, "rival", victim)
    told = [each["message"] for each in await events(live, client, clock)]
    assert [each.partition(" protects")[0] for each in told] == (
        [f"The scheduler rival preempted this pod, although {rule}"] if rule else []
    )
    assert await metric(client, COUNT, scheduler="rival") == bool(rule)


async def test_an_override_by_our_own_scheduler_is_not_anothers_doing(live, serve):
    games = [pod(f"v{i}", "n", namespace="games") for i in range(3)]
    await live.synced(node("n"), *games)
    client = await serve(live.cluster, live.watcher, periodic=False, protect=GAMES)
    await preempted_by(live, "default-scheduler", games[0])  # with no name known, that is taken to be ours
    await preempt(client, {}, schedulerName="second")
    await preempted_by(live, "second", games[1])
    assert await metric(client, COUNT) == 0
    await preempted_by(live, "default-scheduler", games[2])
    assert await metric(client, COUNT, scheduler="default-scheduler") == 1


async def test_made_up_names_do_not_add_series_without_end(live, serve):
    games = [pod(f"v{i}", "n", namespace="games") for i in range(other_schedulers.MAX_SCHEDULERS + 9)]
    await live.synced(node("n"), *games)
    client = await serve(live.cluster, live.watcher, periodic=False, protect=GAMES)
    for i, game in enumerate(games):
        await preempted_by(live, f"s{i}", game)
    assert (await metric(client, COUNT), await metric(client, COUNT, scheduler="other")) == (len(games), 10)


async def test_an_ignored_annotation_gets_one_event(live, serve, clock):
    def asking(name, value="true", **fields):
        return pod(name, "n", annotations={PROTECT: value}, **fields)

    heeded = [asking(name, namespace=name) for name in ("trusted", "games", "kube-system")]
    await live.synced(namespace("default"), node("n"), asking("ignored"), asking("no", "false"), *heeded)
    client = await serve(
        live.cluster, live.watcher, periodic=False, protect=GAMES, trustedNamespaces=["trusted"]
    )
    await events(live, client, clock)
    live.fake.put(asking("ignored", labels={"edited": "yes"}))
    await until(lambda: live.cluster.pod("ignored").labels)
    [event] = await events(live, client, clock)
    assert (event["involvedObject"]["name"], event["reason"]) == ("ignored", "ProtectionIgnored")
    assert "trustedNamespaces" in event["message"]
    assert "generateName" not in event["metadata"]  # so that of another replica is refused


async def test_an_event_that_another_replica_has_sent_is_no_failure(live, serve, clock):
    await live.synced(node("n"), pod("p", "n", annotations={PROTECT: "true"}))
    client = await serve(live.cluster, live.watcher, periodic=False)
    live.fake.faults["write", "Pod"] = [409]
    await events(live, client, clock)
    assert live.fake.faults["write", "Pod"] == []
    assert await metric(client, "reprieve_api_writes_total", result="failed") == 0


async def test_shadow_mode_tells_nothing(live, serve, clock):
    game = pod("v", "n", namespace="games")
    await live.synced(node("n"), game, pod("p", "n", annotations={PROTECT: "true"}))
    client = await serve(live.cluster, live.watcher, periodic=False, protect=GAMES, mode="shadow")
    await preempted_by(live, "rival", game)
    assert (await events(live, client, clock), await metric(client, COUNT)) == ([], 0)
