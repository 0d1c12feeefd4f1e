"""Preemption when the watch lags behind the API server, or the API server fails."""

import asyncio
import json
import sys
from pathlib import Path

import pytest
from aiohttp import web

from extender import offload
from extender.policy.namespace_policy import EVICT, PROTECT
from extender.preempt import enforce
from extender.server.routes import Routes
from tests import build
from tests.build import namespace, node, offer, pdb, pod
from tests.cache.contents import contents
from tests.fake_api import until
from tests.server import support

OFFER = offer(a=["low"], b=["high"])


@pytest.fixture
async def client(live, serve):
    await live.synced(node("a"), node("b"), pod("low", "a", 4), pod("high", "b", 4, 10), pdb("db", "db", 0))
    return await serve(live.cluster, live.watcher)


async def preempt(client, name="urgent", offered=OFFER):
    return await support.preempt(client, offered, name)


async def test_the_victims_are_read_again(client, live):
    assert await preempt(client) == offer(a=["low"])
    assert len(live.fake.queries("get")) == 1


async def test_a_change_means_deciding_again(client, live):
    live.fake.put(pod("low", "a", 4, labels={"app": "db"}), announce=False)
    assert await preempt(client) == offer(b=["high"])
    assert live.cluster.pod("low").labels == ()


TEAM = {"namespace": "team", "labels": {"app": "w"}}
# The policy, and a change that protects the pod "low".
UNSEEN = {
    "an annotation": (
        {"trustedNamespaces": ["team"]},
        pod("low", "a", 4, annotations={PROTECT: "1h"}, **TEAM),
    ),
    "a namespace's label": (
        {"protect": [{"namespaceSelector": {"matchLabels": {"keep": "yes"}}}]},
        namespace("team", keep="yes"),
    ),
    "the evict annotation going": ({"protectedNamespaces": ["team"]}, namespace("team")),
    "a spent budget": ({"trustedNamespaces": ["team"]}, pdb("w", "w", 0, "team")),
    "a new budget": ({"trustedNamespaces": ["team"]}, pdb("new", {}, 0, "team")),
}


@pytest.mark.parametrize("changed", [False, True])
@pytest.mark.parametrize(("policy", "change"), UNSEEN.values(), ids=UNSEEN)
async def test_a_lagging_watch_cannot_cost_a_protected_pod(live, serve, policy, change, changed):
    objects = [
        namespace("default"),
        namespace("team", {EVICT: ""}),
        pod("low", "a", 4, **TEAM),
        pdb("w", "w", 1, "team"),
    ]
    await live.synced(node("a"), node("b"), pod("high", "b", 4, 10), *objects)
    client = await serve(live.cluster, live.watcher, **policy)
    before = contents(live.cluster)
    if changed:
        live.fake.put(change, announce=False)
    assert await preempt(client) == (offer(b=["high"]) if changed else offer(a=["low"]))
    assert contents(live.cluster) == before


@pytest.mark.parametrize(("policy", "change"), UNSEEN.values(), ids=UNSEEN)
async def test_a_change_that_the_watch_brings_during_the_reads_counts(
    live, serve, monkeypatch, policy, change
):
    objects = [namespace("default"), namespace("team", {EVICT: ""}), pod("low", "a", 4, **TEAM)]
    await live.synced(node("a"), node("b"), pod("high", "b", 4, 10), pdb("w", "w", 1, "team"), *objects)
    client, read_again = await serve(live.cluster, live.watcher, **policy), enforce.read_again

    async def read_then_change(*args):
        facts, record = await read_again(*args), build.record(change)
        live.fake.put(change)
        await until(lambda: live.cluster.get(change["kind"], record.key) == record)
        return facts

    monkeypatch.setattr(enforce, "read_again", read_then_change)
    assert await preempt(client) == offer(b=["high"])


async def test_a_read_that_is_newer_than_such_a_change_counts_too(live, serve, monkeypatch):
    await live.synced(node("a"), node("b"), pod("low", "a", 4, **TEAM), pod("high", "b", 4, 10))
    client, read = await serve(live.cluster, live.watcher, trustedNamespaces=["team"]), live.watcher.api.pod

    async def change_twice_then_read(*args):
        if args == ("team", "low") and not live.cluster.pod("low").annotations:
            live.fake.put(pod("low", "a", 4, annotations={"harmless": ""}, **TEAM))
            await until(lambda: live.cluster.pod("low").annotations)
            live.fake.put(pod("low", "a", 4, annotations={PROTECT: "true"}, **TEAM), announce=False)
        return await read(*args)

    monkeypatch.setattr(live.watcher.api, "pod", change_twice_then_read)
    assert await preempt(client) == offer(b=["high"])


@pytest.mark.parametrize("announce", [False, True])
async def test_a_pod_stays_protected_when_its_namespace_object_is_removed(live, serve, announce):
    objects = [
        namespace("default"),
        namespace("team", keep="yes" if announce else "no"),
        pod("low", "a", 4, **TEAM),
    ]
    await live.synced(node("a"), node("b"), pod("high", "b", 4, 10), *objects)
    client = await serve(live.cluster, live.watcher, **UNSEEN["a namespace's label"][0])
    live.fake.delete(namespace("team"), announce)
    await until(lambda: not (announce and live.cluster.get("Namespace", "team")))
    assert await preempt(client) == offer(b=["high"])


@pytest.mark.parametrize("announce", [False, True])
async def test_a_hard_budget_that_cannot_be_read_allows_nothing(live, serve, announce):
    await live.synced(node("a"), node("b"), pod("high", "b", 4, 10), pod("low", "a", 4, **TEAM))
    client = await serve(live.cluster, live.watcher, trustedNamespaces=["team"])
    live.fake.put(pdb("odd", "not a label value", 1, "team"), announce)
    await until(lambda: not announce or live.total("unreadable"))
    assert await preempt(client) == offer(b=["high"])


async def test_a_policy_that_arrives_during_the_read_counts(client, live, policy_file, monkeypatch):
    read, rules = live.watcher.api.pod, {"protect": [{"namespaces": ["default"]}]}

    async def edit_then_read(*args):
        policy_file.write_text(build.policy(**rules))
        await support.until_metric(client, "reprieve_policy_info", 1, hash=build.loaded(**rules).digest)
        return await read(*args)

    monkeypatch.setattr(live.watcher.api, "pod", edit_then_read)
    assert await preempt(client) == {}


@pytest.mark.parametrize("fate", ["deleted", "replaced", "finished"])
async def test_a_victim_that_is_gone_has_made_the_room(client, live, fate):
    live.fake.delete(pod("low"), announce=False)
    if fate != "deleted":
        fields = {"metadata": {"uid": "other"}} if fate == "replaced" else {"status": {"phase": "Failed"}}
        live.fake.put(pod("low", "a", 4, **fields), announce=False)
    assert await preempt(client) == {}


@pytest.mark.parametrize("fault", [403, 429, 500, "close", "hang"])
async def test_no_read_no_eviction(client, live, clock, fault):
    live.fake.faults["get", "Pod"] = [fault]
    call = asyncio.create_task(preempt(client))
    await until(lambda: live.fake.queries("get"))
    clock.advance(3 if fault == "hang" else 0)
    assert await call == {}
    # No victim was named, so the next try need not wait.
    assert await preempt(client) == offer(a=["low"])


async def test_waiting_for_the_watch_and_reading_the_victims_share_one_deadline(client, live, clock):
    live.fake.faults["watch", "Pod"], live.fake.faults["get", "Pod"] = [403] * 1000, ["hang"]
    live.fake.send("Pod", "cut")
    await until(live.watcher.behind)
    call = await clock.waiting(preempt(client))
    clock.advance(1)
    live.fake.faults["watch", "Pod"].clear()
    await until(lambda: live.fake.queries("get"))
    clock.advance(2)
    assert await call == {}
    assert (await support.decisions(client))[0]["outcome"] == "victims-unconfirmed"


@pytest.mark.parametrize("step", [-3600, 3600])
async def test_a_step_of_the_wall_clock_does_not_change_how_long_a_reply_counts(client, clock, step):
    assert await preempt(client) == offer(a=["low"])
    clock.wall_step = step
    clock.advance(4)
    assert await preempt(client) == {}
    clock.advance(1)
    assert await preempt(client) == offer(a=["low"])


@pytest.mark.parametrize("mode", ["enforce", "shadow"])
async def test_under_guard_a_preempt_call_touches_no_offload_state(live, serve, mode):
    async def files_run_by_a_call(name):
        files = set()
        sys.setprofile(lambda frame, *_: files.add(Path(frame.f_code.co_filename)))
        try:
            assert await preempt(client, name)
            await support.decisions(client)  # by now shadow mode has decided too
        finally:
            sys.setprofile(None)
        return {path.name for path in files if path.parent == Path(offload.__file__).parent}

    await live.synced(node("a"), node("b"), pod("low", "a", 4), pod("high", "b", 4, 10))
    client = await serve(live.cluster, live.watcher, periodic=False, mode=mode)
    assert await files_run_by_a_call("one") == set()
    await client.post("/offload/filter", json={"Pod": pod("p"), "NodeNames": ["a"]})
    assert "assumed.py" in await files_run_by_a_call("two")


def change_before_each_read(live, monkeypatch, changed):
    read = live.watcher.api.pod

    async def change_then_read(namespace, name):
        live.fake.put(changed(name), announce=False)
        return await read(namespace, name)

    monkeypatch.setattr(live.watcher.api, "pod", change_then_read)


async def test_a_pod_cannot_escape_by_changes_that_the_watch_brings_during_each_read(
    client, live, monkeypatch
):
    read = live.watcher.api.pod

    async def read_then_change(*args):
        raw, labels = await read(*args), {"n": str(live.fake.version)}
        live.fake.put(pod("low", "a", 4, labels=labels))
        await until(lambda: dict(live.cluster.pod("low").labels) == labels)
        return raw

    monkeypatch.setattr(live.watcher.api, "pod", read_then_change)
    assert await preempt(client) == offer(a=["low"])


async def test_a_pod_cannot_escape_by_changing_all_the_time(client, live, monkeypatch):
    change_before_each_read(
        live, monkeypatch, lambda _: pod("low", "a", 4, labels={"n": str(live.fake.version)})
    )
    assert await preempt(client) == offer(a=["low"])


async def test_a_choice_that_keeps_changing_is_given_up(client, live, monkeypatch):
    names = [f"c{i}" for i in range(9)]
    for name in names:
        live.fake.put(node(name))
        live.fake.put(pod(name, name, 4))
    await until(lambda: live.cluster.pod(names[-1]) and live.cluster.get("Node", names[-1]))
    change_before_each_read(live, monkeypatch, lambda name: pod(name, name, 4, labels={"app": "db"}))
    assert await preempt(client, offered=offer(**{name: [name] for name in names})) == {}


async def test_calls_at_the_same_time_do_not_share_room(client):
    replies = await asyncio.gather(*(preempt(client, name) for name in ("one", "two", "three")))
    assert sorted(map(list, replies)) == [[], ["a"], ["b"]]


async def test_it_pauses_for_the_watch_to_catch_up(client, live, monkeypatch):
    decide = enforce.preempt
    live.fake.put(node("c"))
    await until(lambda: live.cluster.get("Node", "c"))

    def announce_after_deciding(*args):
        live.fake.put(pod("late", "c", 4, -1))
        return decide(*args)

    monkeypatch.setattr(enforce, "preempt", announce_after_deciding)
    monkeypatch.setattr(enforce, "PAUSES", (0.05,) * 40)
    assert await preempt(client, offered=offer(a=["low"], c=["late"])) == offer(c=["late"])


async def test_out_of_sync_it_is_not_ready_and_evicts_nobody(client, live, clock):
    assert (await client.get("/readyz")).status == 200
    live.fake.faults["watch", "Pod"] = [403] * 1000
    live.fake.send("Pod", "cut")
    await until(live.watcher.behind)
    response = await client.get("/readyz")
    assert (response.status, await response.text()) == (503, "not in sync with the API server (Pod)\n")
    assert await clock.after(1.5, preempt(client)) == {}

    call = await clock.waiting(preempt(client))
    live.fake.faults.clear()
    assert await call == offer(a=["low"])


async def test_a_busy_api_server_gets_a_second_chance(client, live):
    live.fake.faults["get", "Pod"], live.fake.retry_after = [429], "1"
    assert await preempt(client) == offer(a=["low"])


@pytest.mark.parametrize("retry_after", ["", "2"])
async def test_but_no_long_wait(client, live, retry_after):
    live.fake.faults["get", "Pod"], live.fake.retry_after = [429], retry_after
    assert await preempt(client) == {}


@pytest.fixture
async def call_and_hang_up():
    runners = []

    async def call(client, route, args, once):
        # aiohttp's test server cancels a handler whose caller has gone. The real one does not.
        runners.append(runner := web.AppRunner(Routes(client.service).app()))
        await runner.setup()
        await (site := web.TCPSite(runner, "127.0.0.1", 0)).start()
        _, writer = await asyncio.open_connection("127.0.0.1", site.port)
        body = json.dumps(args).encode()
        writer.write(
            b"POST %b HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (route, len(body), body)
        )
        await until(once)
        writer.close()

    yield call
    for runner in runners:
        await runner.cleanup()


async def test_a_call_whose_caller_hangs_up_during_the_reads_is_not_recorded(
    client, live, monkeypatch, call_and_hang_up
):
    read, reading, go_on = live.watcher.api.pod, asyncio.Event(), asyncio.Event()

    async def slowly(*args):
        reading.set()
        await go_on.wait()
        return await read(*args)

    monkeypatch.setattr(live.watcher.api, "pod", slowly)
    args = {"Pod": pod("urgent", cpu=4, priority=1000), "NodeNameToMetaVictims": OFFER}
    await call_and_hang_up(client, b"/preempt", args, reading.is_set)
    go_on.set()
    assert await preempt(client) == offer(a=["low"])
    assert [each["outcome"] for each in await support.decisions(client)] == ["evict"]


@pytest.mark.parametrize("mode", ["enforce", "shadow"])
@pytest.mark.parametrize("route", [b"/preempt", b"/offload/filter"])
async def test_nor_is_one_that_waited_in_the_socket(live, serve, call_and_hang_up, mode, route):
    await live.synced(node("a"), node("b"), pod("low", "a", 4), pod("high", "b", 4, 10))
    client = await serve(live.cluster, live.watcher, mode=mode)
    args = {"Pod": pod("urgent", cpu=4, priority=1000), "NodeNameToMetaVictims": OFFER, "NodeNames": ["a"]}
    await call_and_hang_up(client, route, args, lambda: True)  # with no turn for the server in between
    await support.until_metric(client, "reprieve_request_errors_total", 1)
    assert (await support.decisions(client), await support.metric(client, "reprieve_in_flight")) == ([], 0)


@pytest.mark.parametrize("skew", [-60, 60])
async def test_skew_neither_shortens_nor_lengthens_a_protection(live, serve, clock, caplog, skew):
    await live.synced(node("a"), pod("young", "a", 4, age=570))
    client, clock.wall_step = await serve(live.cluster, live.watcher, protect=[{"minRuntime": "10m"}]), skew
    assert await preempt(client, offered=offer(a=["young"])) == {}
    await live.watcher.api.pod("default", "young")  # as each watch does when it is renewed
    assert await support.metric(client, "reprieve_clock_skew_seconds") == skew
    assert caplog.text.count(f"clock is {skew:+} s from the API server's") == 1
    clock.advance(32)  # a Date header has whole seconds, and the doubt protects
    assert await preempt(client, offered=offer(a=["young"])) == offer(a=["young"])


@pytest.mark.parametrize("skew", [-600, 600])
async def test_a_grace_period_counts_from_when_the_deletion_was_seen(client, live, clock, skew):
    live.fake.put(pod("high", "b", 4, 10, due=30 + skew, metadata={"deletionGracePeriodSeconds": 30}))
    await until(lambda: live.cluster.is_going("high"))
    clock.advance(35)
    assert await preempt(client, "one") == offer(b=["high"])  # it is leaving, so it costs nothing
    clock.advance(6)
    assert await preempt(client, "two") == offer(a=["low"])  # it is overdue
