"""Events, and clearing nominations."""

import asyncio
from unittest.mock import Mock

import pytest

from extender.cache.cluster import Cluster
from extender.pending import events
from extender.pending.writer import PodWriter
from extender.preempt.decision import Hold
from extender.sources.clock import Clock
from tests.build import claim, node, offer, pod, record
from tests.server.support import metric, preempt

GAMES = {"protect": [{"name": "games", "namespaces": ["games"]}]}
GAME = pod("game", "a", 4, namespace="games")


@pytest.fixture
def start(live, serve):
    async def start(*objects, **policy):
        await live.synced(node("a"), node("b"), *objects)
        return await serve(live.cluster, live.watcher, periodic=False, **GAMES | policy)

    return start


async def written(client, live):
    for _ in range(3):  # a nomination must be stale at two turns
        await client.turn()
    return [path.removeprefix("/api/v1/namespaces/") for path, _ in live.fake.written]


async def test_a_pod_that_is_held_back_is_told_once_in_fifty_minutes(start, live, clock):
    client = await start(GAME)
    for after, count in ((0, 1), (2999, 1), (1, 2)):
        clock.advance(after)
        await preempt(client, offer(a=["game"]), namespace="team")
        assert await written(client, live) == ["team/events"] * count
    _, event = live.fake.written[0]
    assert event["message"] == "No pod was preempted: those that would make room are protected by games"
    assert event["involvedObject"]["uid"] == "urgent"


async def test_events_are_sent_a_few_at_a_time_from_a_bounded_queue(monkeypatch):
    class PodWriter:
        sent = 0

        async def warn(self, *_, **__):
            self.sent += 1
            return True

    monkeypatch.setattr(events, "MAX_WAITING", 30)
    writes, counts = PodWriter(), []
    sender = events.Events(writes, Clock())
    for i in range(40):
        sender.held_back(record(pod(f"p{i}")), Hold(("games",)))
    for _ in range(3):
        await sender.send_some()
        counts.append(writes.sent)
    assert counts == [25, 30, 30]


@pytest.mark.parametrize("fault", [403, "hang"])
async def test_an_event_that_fails_is_counted_and_tried_at_the_next_refusal(start, live, fault):
    client = await start(GAME)
    live.fake.faults["write", "Pod"] = [fault]
    for result in ("failed", "ok"):
        assert await preempt(client, offer(a=["game"])) == {}
        await client.turn()
        assert await metric(client, "reprieve_api_writes_total", result=result) == 1


async def test_a_refusal_that_no_rule_caused_has_no_event(start, live):
    client = await start(pod("stuck", "a", 4, due=-60))
    assert await preempt(client, offer(a=["stuck"])) == {}
    assert await written(client, live) == []


def waiting(name="waiting", **fields):
    return pod(name, **{"cpu": 4, "priority": 1000, "nominated": "a"} | fields)


STUCK = pod("stuck", "a", 4, due=-11)
NOMINATIONS = {
    "its victim is stuck": ([STUCK, waiting()], True),
    "its victim is only a little late": ([pod("late", "a", 4, due=-9), waiting()], False),
    "its victim has a long grace period": ([pod("slow", "a", 4, due=3600), waiting()], False),
    "it does not need the stuck pod": (
        [pod("stuck", "a", 2, due=-99), pod("leaving", "a", 2, due=30), waiting(cpu=2)],
        False,
    ),
    "it may need the stuck pod's volume": (
        [pod("stuck", "a", 0, due=-99, volumes=claim()), waiting(volumes=claim())],
        True,
    ),
    "it is another scheduler's": ([STUCK, waiting(schedulerName="other")], False),
    "it does not fit, but we have not refused it": ([pod("full", "a", 4), waiting()], False),
}


@pytest.mark.parametrize(("objects", "cleared"), NOMINATIONS.values(), ids=NOMINATIONS)
async def test_a_nomination_from_before_the_start(start, live, objects, cleared):
    client = await start(*objects)
    assert await written(client, live) == []  # no scheduler has called yet
    await preempt(client, {})
    assert set(await written(client, live)) == ({"default/pods/waiting/status"} if cleared else set())


@pytest.mark.parametrize(
    ("others", "nominated", "cleared"),
    [([], "a", True), ([], "gone", True), ([pod("leaving", "b", 4, due=30)], "b", False)],
)
async def test_a_refused_pod_keeps_only_a_nomination_that_will_do(start, live, others, nominated, cleared):
    client = await start(GAME, *others, waiting(nominated=nominated))
    assert await preempt(client, offer(a=["game"]), "waiting") == {}
    assert ("default/pods/waiting/status" in await written(client, live)) == cleared


async def test_a_nomination_that_cannot_be_cleared_is_not_tried_at_every_turn(start, live, clock):
    client = await start(STUCK, waiting())
    live.fake.faults["write", "Pod"] = [403]
    await preempt(client, {})
    assert await written(client, live) == []
    assert await metric(client, "reprieve_api_writes_total", result="failed") == 1
    clock.advance(10)
    assert set(await written(client, live)) == {"default/pods/waiting/status"}


async def test_shadow_mode_neither_writes_nor_reads(start, live):
    client = await start(GAME, pod("stuck", "b", 4, due=-99), waiting(nominated="b"), mode="shadow")
    assert await preempt(client, offer(a=["game"])) == offer(a=["game"])
    assert (await written(client, live), live.fake.queries("get")) == ([], [])
    assert await metric(client, "reprieve_shadow_differences_total", rule="games") == 1


async def test_a_write_that_ends_as_the_server_stops_does_not_keep_its_task_alive():
    class Api:
        async def send(self, *_):
            asyncio.get_running_loop().call_soon(task.cancel)

    writes = PodWriter(Api(), Cluster(), Clock(), Mock(), asyncio.Lock())

    async def write_and_go_on():
        await writes.set_nomination(record(GAME), "a")
        await asyncio.sleep(0)

    task = asyncio.create_task(write_and_go_on())
    await asyncio.wait([task])
    assert task.cancelled()
