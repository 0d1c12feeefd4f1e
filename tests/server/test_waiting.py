"""Waking, reserving and backing off. The test plays the scheduler, and the API server applies no write."""

import asyncio

import pytest

from extender.pending import step
from extender.pending.writer import NO_NODE
from extender.policy.namespace_policy import PROTECT
from extender.preempt import enforce
from tests import build, gangs
from tests.build import namespace, node, offer, pdb, pod, spread, timestamp
from tests.fake_api import until
from tests.server.support import decisions, metric, preempt

RULES = [
    {"name": "games", "podSelector": {"matchLabels": {"app": "game"}}},
    {"name": "young", "podSelector": {"matchLabels": {"app": "job"}}, "minRuntime": "10m"},
    {"name": "gold", "namespaceSelector": {"matchLabels": {"tier": "gold"}}},
]
POLICY = {"protect": RULES, "trustedNamespaces": ["default"]}
REFUSED = "0/1 nodes are available: 1 Insufficient cpu. preemption: no candidate node for preemption"
WAKE = [NO_NODE, "", "annotation"]


def running(app, on="a", cpu=4, **fields):
    return pod(f"{on}-pod", on, cpu, **{"labels": {"app": app}, "age": 0} | fields)


def unschedulable(name="urgent", message=REFUSED, **fields):
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
    return pod(name, **{"cpu": 4, "priority": 1000, "status": {"conditions": [condition]}} | fields)


class Stage:
    def __init__(self, live, serve, clock, policy_file):
        self.live, self.serve, self.clock, self.policy_file = live, serve, clock, policy_file

    async def start(self, *objects, **policy):
        await self.live.synced(namespace("default"), node("a"), *objects)
        self.client = await self.serve(
            self.live.cluster, self.live.watcher, periodic=False, **POLICY | policy
        )

    async def put(self, *objects):
        for each in objects:
            self.live.fake.put(each)
        last = build.record(objects[-1])
        await until(lambda: self.live.cluster.get(objects[-1]["kind"], last.key) == last)

    async def edit(self, **policy):
        self.policy_file.write_text(build.policy(**POLICY | policy))
        await self.client.service.policy.poll()  # the next read agrees, so the next turn loads it

    async def refuse(self, nodes="a", name="urgent", **fields):
        assert await preempt(self.client, offer(**{n: [f"{n}-pod"] for n in nodes}), name, **fields) == {}

    async def after(self, seconds=0, turns=1):
        """Return the writes to pods: each nomination that was set, or "annotation"."""
        self.clock.advance(seconds)
        for _ in range(turns):
            await self.client.turn()
        written, self.live.fake.written = self.live.fake.written, []
        self.events = [body for path, body in written if path.endswith("events")]
        self.pods = {path.split("/")[-2] for path, _ in written if path.endswith("status")}
        patches = (body for path, body in written if path.endswith("status"))
        return [each[-1].get("value", "") if isinstance(each, list) else "annotation" for each in patches]


@pytest.fixture
def stage(live, serve, clock, policy_file):
    return Stage(live, serve, clock, policy_file)


DB = [running("db"), pdb("db", "db", 0)]
# What holds the pod back, and the change or the seconds that end it.
RELEASES = {
    "a label goes": ([running("game")], running("idle")),
    "minRuntime lapses": ([running("job", age=599 - 100)], 1),
    "an annotation lapses": ([running("any", annotations={PROTECT: "101s"})], 1),
    "a namespace's label goes": ([namespace("default", tier="gold"), running("any")], namespace("default")),
    "a PDB recovers": (DB, pdb("db", "db", 1)),
    "a PDB selects other pods": (DB, pdb("db", "other", 0)),
    "the policy changes": ([running("game")], {"protect": []}),
    "the mode becomes shadow": ([running("game")], {"mode": "shadow"}),
}


@pytest.mark.parametrize("has_called", [True, False])
@pytest.mark.parametrize(("objects", "release"), RELEASES.values(), ids=RELEASES)
async def test_a_pod_is_woken_in_the_turn_after_its_release(stage, objects, release, has_called):
    await stage.start(*objects, unschedulable())
    if has_called:
        await stage.refuse()
    assert [await stage.after(20) for _ in range(5)] == [[]] * 5
    assert await metric(stage.client, "reprieve_held_back_pods") == 1
    if isinstance(release, dict):
        await (stage.put(release) if "kind" in release else stage.edit(**release))
    writes = await stage.after(release if isinstance(release, int) else 0)
    if not has_called and release != {"mode": "shadow"}:  # a standby must give the leader time
        assert writes + await stage.after(2) == []
        writes = await stage.after(1)
    assert writes == WAKE
    assert await metric(stage.client, "reprieve_held_back_pods") == 0


@pytest.mark.parametrize(
    ("fields", "woken"),
    [
        ({}, True),
        ({"message": 'preemption: Post "http://127.0.0.1:8888/preempt": EOF'}, True),
        ({"message": "preemption: failed preempt with extender at URL http://x/preempt, code 503"}, True),
        ({"message": "1 node(s) had untolerated taint {example.com/preempt: }"}, False),
        ({"preemptionPolicy": "Never"}, False),
        ({"nodeSelector": {"no": "node"}}, False),
        ({"cpu": 5}, False),
        ({"due": 30}, False),
    ],
)
async def test_which_pods_are_woken_after_a_start(stage, fields, woken):
    await stage.start(running("any"), unschedulable(**fields))
    assert await stage.after() + await stage.after(3) == (WAKE if woken else [])


async def test_a_call_that_fails_later_is_made_up_for(stage):
    await stage.start(running("game", cpu=2), pod("peer", "a", 2, 1000), unschedulable(cpu=2))
    assert [await stage.after(20) for _ in range(5)] == [[]] * 5
    await stage.put(
        node("b"), running("any", "b"), unschedulable(message='Post "http://x/preempt": EOF', cpu=2)
    )
    assert [await stage.after(seconds) for seconds in (0, 1, 3)] == [[], [], WAKE]


async def test_wakes_that_are_in_vain_become_rare(stage):
    await stage.start(running("any"), unschedulable())
    times = [second for second in range(200) if await stage.after(1)]
    assert times == [3, 13, 23, 33, 49, 81, 145]


async def test_wakes_that_could_not_be_written_do_not(stage, live):
    await stage.start(running("any"), unschedulable())
    live.fake.faults["write", "Pod"] = [500] * 20
    first = next(iter([second for second in range(220) if await stage.after(1)]))
    assert first == 3 + (1 + 2 + 4 + 8) + 16 * 10


async def test_a_pod_with_a_volume_is_judged_on_the_nodes_that_were_offered(stage):
    volume = {"volumes": build.claim()}
    await stage.start(running("job"), node("b"), running("any", "b"), unschedulable(**volume))
    await stage.refuse(**volume)
    assert [await stage.after(seconds) for seconds in (1, 298, 1)] == [[], [], ["a"]]
    await stage.put(unschedulable(nominated="a", **volume))
    assert await stage.after(300) == [NO_NODE, "a", "annotation"]


async def test_so_is_one_that_was_woken_in_vain(stage):
    await stage.start(running("game"), node("b"), running("any", "b"), unschedulable())
    for writes in (WAKE, []):
        await stage.refuse()
        assert await stage.after(1) + await stage.after(1) == writes
    assert [await stage.after(30) for _ in range(3)] == [[]] * 3
    await stage.put(running("idle"))
    assert await stage.after() == WAKE


async def test_a_release_does_not_wait_behind_routine_checks(stage, monkeypatch):
    others = [unschedulable(f"p{i}", cpu=4 - i / 1000, nodeSelector={build.HOST: "a"}) for i in range(200)]
    await stage.start(running("game"), node("b"), running("game", "b"), *others, unschedulable(priority=5))
    await stage.refuse("ab", priority=5)
    await stage.after(1)
    look = step.availability

    def slow_on_all_nodes(*args):
        stage.clock.advance(0.03 * (len(args[3]) > 1))
        return look(*args)

    monkeypatch.setattr(step, "availability", slow_on_all_nodes)
    await stage.put(running("idle", "b"))
    assert await stage.after(60) == WAKE


@pytest.mark.parametrize(("victim", "has_called"), [("db", False), ("game", False), ("game", True)])
async def test_a_pod_whose_slow_victim_is_leaving_is_left_alone(stage, victim, has_called):
    old = {"nominated": "a", "metadata": {"creationTimestamp": timestamp(-400)}}
    await stage.start(running(victim, due=3600), pdb("db", "db", 0), unschedulable(**old))
    if has_called:
        await stage.refuse(**old)
    assert [await stage.after(20, turns=2) for _ in range(5)] == [[]] * 5


async def test_a_standby_clears_no_nomination(stage):
    await stage.start(
        running("game"), unschedulable(nominated="a", metadata={"creationTimestamp": timestamp(-400)})
    )
    assert [await stage.after(20, turns=2) for _ in range(3)] == [[]] * 3


async def test_only_as_many_replicas_are_woken_as_have_room_and_ten_in_a_turn(stage):
    names = [f"n{i}" for i in range(14)]
    replicas = [unschedulable(f"p{i}") for i in range(100)]
    await stage.start(
        running("game"), *map(node, names), *(running("game", name) for name in names), *replicas
    )
    assert await stage.after(1) == []
    await stage.put(*(running("idle", name) for name in names))
    assert [len(await stage.after(seconds)) // 3 for seconds in (0, 3, 1, 1)] == [0, 10, 4, 0]


async def test_the_highest_priority_is_woken_first(stage):
    await stage.start(running("game"), *(unschedulable(f"p{i}", priority=i) for i in range(1, 31)))
    for i in range(1, 31):
        await stage.refuse(name=f"p{i}", priority=i)
    await stage.after(1)
    await stage.put(running("idle"))
    await stage.after()
    assert stage.pods == {f"p{i}" for i in range(21, 31)}


async def test_a_wake_that_was_cut_short_is_cleaned_up(stage):
    await stage.start(running("game"), unschedulable(nominated=NO_NODE))
    assert await stage.after(turns=2) == ["", "annotation"]


async def test_a_pod_that_missed_the_going_of_its_victims_is_woken(stage, live):
    await stage.start(running("any"), unschedulable())
    assert await preempt(stage.client, offer(a=["a-pod"]))
    live.fake.delete(running("any"))
    await stage.put(unschedulable(nominated="a"))
    assert [await stage.after(seconds) for seconds in (5, 9, 1)] == [[], [], [NO_NODE, "a", "annotation"]]


async def test_but_not_while_the_scheduler_is_busy_and_its_room_stays_its_own(stage, live):
    await stage.start(running("any"), node("b"), running("game", "b"), unschedulable())
    assert await preempt(stage.client, offer(a=["a-pod"]))
    live.fake.delete(running("any"))
    await stage.put(unschedulable(nominated="a"))
    for _ in range(5):
        await stage.refuse("b", "other")
        assert await stage.after(6) == []
    assert await stage.after(4) == [NO_NODE, "a", "annotation"]
    await stage.put(unschedulable(nominated=NO_NODE))  # the watch has yet to show the second write
    assert [each.nominated_node for each in stage.client.service.cluster.nominated()] == ["a"]


async def test_a_pod_that_awaits_a_sibling_is_woken_when_that_is_bound(stage):
    web = {"labels": {"app": "web"}, "topologySpreadConstraints": [spread("web")]}
    nodes = [node("a", zone="x"), node("b", zone="x"), node("c", zone="y"), node("d", zone="y")]
    pods = [
        running("any", "b"),
        running("game", "c"),
        running("game", "d"),
        pod("first", "c", 0, 1000, **web),
    ]
    await stage.start(
        *nodes, *pods[:3], unschedulable("sibling", nominated="a", message="", **web), unschedulable(**web)
    )
    await stage.refuse("b", **web)
    assert (await decisions(stage.client))[0]["outcome"] == "awaiting-siblings"
    assert await stage.after(1) == []
    await stage.put(pods[3], pod("sibling", "a", 4, 1000, **web))
    assert await stage.after() == WAKE


@pytest.mark.parametrize(
    ("change", "writes"),
    [
        (node("a", zone="x", unschedulable=True), ["", "annotation"]),
        (pod("stuck", "a", due=-99), [NO_NODE, "a", "annotation"]),
    ],
)
async def test_a_pod_whose_room_is_made_does_not_wait_for_ever(stage, change, writes):
    web = {"labels": {"app": "web"}, "topologySpreadConstraints": [spread("web")]}
    nodes = [node("a", zone="x"), node("b", zone="y"), node("c", zone="y"), pod("first", "a", 0, 1000, **web)]
    waiting = [
        unschedulable("sibling", nominated="b", message="", **web),
        unschedulable(nominated="a", **web),
    ]
    await stage.start(*nodes, running("any", "c"), *waiting)
    await stage.refuse("c", nominated="a", **web)
    assert await stage.after(1, turns=3) == []
    await stage.put(change)
    assert next(filter(None, [await stage.after(1) for _ in range(30)])) == writes


async def test_the_event_says_until_when_and_again_if_that_passes(stage):
    await stage.start(running("job", age=590), unschedulable())
    for age, until_ in ((590, 10), (-10, 610)):
        await stage.put(running("job", age=age))
        await stage.refuse()
        await stage.refuse()
        await stage.put(running("job", age=-10))
        await stage.after(10)
        [event] = stage.events
        assert event["message"].endswith(
            f"by young. Enough of them lose their protection at {timestamp(until_)}"
        )


async def test_the_event_names_no_budget_but_the_record_does(stage):
    await stage.start(running("db"), pdb("secret-name", "db", 0), unschedulable(namespace="team"))
    await stage.refuse(namespace="team")
    await stage.after()
    assert stage.events[0]["message"] == (
        "No pod was preempted: those that would make room are protected by a PodDisruptionBudget that is "
        "spent (disruption-budget)"
    )
    assert (await decisions(stage.client))[0]["heldByBudgets"] == ["default/secret-name"]
    assert (await (await stage.client.get("/held-back")).json())["pods"] == [
        {
            "pod": "team/urgent",
            "priority": 1000,
            "heldBy": ["disruption-budget"],
            "heldUntil": None,
            "heldByBudgets": ["default/secret-name"],
            "nominatedNode": "",
        }
    ]


JOBS = [node("b"), node("c"), running("job"), running("job", "b", age=100), running("job", "c", age=200)]


@pytest.mark.parametrize(("policy", "seconds"), [({}, 300), ({"reserveAfter": "45s"}, 45)])
async def test_the_offered_node_that_is_clear_first_is_reserved_after_the_wait(stage, policy, seconds):
    await stage.start(*JOBS, unschedulable(), **policy)
    await stage.refuse("ab")
    assert [await stage.after(seconds - 1), await stage.after(1)] == [[], ["b"]]


@pytest.mark.parametrize(("app", "after"), [("job", "Never"), ("game", "1s")])
async def test_no_node_is_reserved(stage, app, after):
    await stage.start(running(app), unschedulable(), reserveAfter=after)
    await stage.refuse()
    assert [await stage.after(100) for _ in range(5)] == [[]] * 5


async def reserved(stage, *objects):
    await stage.start(running("job"), *objects, unschedulable(), reserveAfter="1s")
    await stage.refuse()
    assert await stage.after(1) == ["a"]
    await stage.put(unschedulable(nominated="a"))
    await stage.refuse(nominated="a")
    assert await stage.after(10, turns=3) == []


@pytest.mark.parametrize(
    "change",
    [running("game"), node("a", unschedulable=True), pod("peer", "a", 1, 1000), {"reserveAfter": "never"}],
)
async def test_a_reservation_goes_when_the_room_cannot_be_had(stage, change):
    await reserved(stage)
    await (stage.put(change) if "kind" in change else stage.edit(**change))
    assert await stage.after(5) == [""]


async def test_a_reserved_pod_keeps_its_nomination_when_it_is_woken(stage):
    await reserved(stage)
    assert await stage.after(600) == [NO_NODE, "a", "annotation"]


@pytest.mark.parametrize(("age", "writes"), [(59, []), (61, ["b"])])
async def test_a_reservation_moves_only_for_a_much_shorter_wait(stage, age, writes):
    await reserved(stage)
    await stage.put(node("b"), running("job", "b", age=age))
    await stage.refuse("ab", nominated="a")
    assert await stage.after(1) == writes


async def test_two_pods_reserve_two_nodes(stage):
    await stage.start(*JOBS, unschedulable("one"), unschedulable("two"), reserveAfter="0")
    for name in ("one", "two"):
        await stage.refuse("abc", name)
    assert (await stage.after(1), stage.pods) == (["c", "b"], {"one", "two"})


async def test_a_reservation_outlasts_a_restart(stage):
    await stage.start(
        running("job"), unschedulable(nominated="a", metadata={"creationTimestamp": timestamp(-400)})
    )
    assert await stage.after(turns=3) == []
    await stage.refuse(nominated="a")
    assert await stage.after(1, turns=3) == []


async def test_the_backoff_doubles_up_to_five_minutes(stage, live):
    await stage.start(unschedulable())
    waits = []
    for i in range(10):
        await stage.put(pod(f"refill-{i}", "a", 4))
        seconds = 0
        while not await preempt(stage.client, offer(a=[f"refill-{i}"])):
            stage.clock.advance(15)
            seconds += 15
        waits.append(seconds)
        live.fake.delete(pod(f"refill-{i}"))
    assert waits == [0, 0, 0, 15, 30, 60, 120, 240, 300, 300]
    await stage.after()
    assert [each["reason"] for each in stage.events] == ["PreemptionBackOff"] * 7
    assert stage.events[0]["message"].endswith(f"before {timestamp(15)}")
    assert await metric(stage.client, "reprieve_preemptions_total", outcome="backing-off") == 1065 // 15


@pytest.mark.parametrize("shadow", [False, True])
async def test_a_pod_is_woken_when_the_backoff_ends(stage, live, shadow):
    await stage.start(unschedulable())
    for i in range(3):
        await stage.put(pod(f"refill-{i}", "a", 4))
        assert await preempt(stage.client, offer(a=[f"refill-{i}"]))
        live.fake.delete(pod(f"refill-{i}"))
    await stage.put(running("any"))
    await stage.refuse()
    if shadow:
        await stage.edit(mode="shadow")
    assert [await stage.after(seconds) for seconds in (5, 9, 1)] == (
        [WAKE, [], []] if shadow else [[], [], WAKE]
    )


async def test_replies_that_were_not_acted_on_are_no_rounds(stage):
    await stage.start(running("any"), unschedulable())
    for _ in range(5):
        assert await preempt(stage.client, offer(a=["a-pod"]))
        stage.clock.advance(5)


async def test_offload_does_not_write_a_nomination_across_a_decision(live, serve, monkeypatch):
    names, web = [f"n{i}" for i in range(101)], {"labels": {"app": "web"}, "apart": [build.term("web")]}
    urgent = unschedulable(**web)
    await live.synced(*map(node, names), *(running("web", name) for name in names[:100]), urgent)
    client, read_again = await serve(live.cluster, live.watcher, periodic=False), enforce.read_again
    await client.post("/offload/filter", json={"Pod": urgent, "NodeNames": names[:100]})

    async def fail_then_read(*args):
        live.fake.put(
            unschedulable(message="no sampled node fits", **web)
        )  # offload now nominates it to n100
        await until(lambda: live.cluster.pod("urgent").failure.message == "no sampled node fits")
        await asyncio.sleep(0)
        return await read_again(*args)

    monkeypatch.setattr(enforce, "read_again", fail_then_read)
    assert await preempt(client, offer(n0=["n0-pod"]), **web) == offer(n0=["n0-pod"])
    await client.turn()
    assert not any(isinstance(body, list) for _, body in live.fake.written)  # a JSON patch nominates


async def test_a_node_is_reserved_only_half_an_hour_before_its_protections_end(stage):
    rules = [RULES[1] | {"minRuntime": "2h"}]
    await stage.start(running("job"), unschedulable(), protect=rules)
    await stage.refuse()
    assert await stage.after(5399, turns=2) == []
    assert await stage.after(30, turns=2) == ["a"]


def leaving(due=30):
    return pod("old", "a", 4, 1000, due=due, terminationGracePeriodSeconds=due)


async def test_a_pod_that_awaits_room_is_nominated_and_preempts_if_the_other_overstays(stage):
    await stage.start(leaving(), node("b"), running("any", "b"), unschedulable())
    args = {"Pod": unschedulable(), "NodeNameToMetaVictims": offer(b=["b-pod"])}

    async def call():
        return (await (await stage.client.post("/preempt?nodes=all", json=args)).json())[
            "NodeNameToMetaVictims"
        ]

    assert await call() == {}
    [entry] = await decisions(stage.client)
    assert (entry["outcome"], entry["node"], entry["awaited"]) == ("awaiting-room", "a", ["default/old"])
    assert await stage.after() == ["a"]
    await stage.put(unschedulable(nominated="a"))
    assert await stage.after(34, turns=2) == []
    assert await stage.after(7, turns=2) == ["", "annotation"]
    assert list(await call()) == ["b"]


async def test_two_pods_do_not_await_the_same_room(stage):
    await stage.start(pod("old", "a", 2, 1000, due=30), running("any", cpu=2), node("b"), running("any", "b"))
    both = offer(a=["a-pod"], b=["b-pod"])
    assert [await preempt(stage.client, both, name, cpu=2) for name in ("one", "two")] == [
        {},
        offer(b=["b-pod"]),
    ]


def failed(seconds, reason="Unschedulable", **fields):
    made = unschedulable(**fields)
    made["status"]["conditions"][0] |= {"lastTransitionTime": timestamp(seconds), "reason": reason}
    return made


@pytest.mark.parametrize(
    ("first", "left", "has_called"),
    [(failed(-100), 80, True), (failed(-100), 80, False), (failed(-100, "SchedulingGated"), 180, True)],
    ids=["from its condition", "after a restart", "from the end of its gates"],
)
async def test_a_delayed_pod_is_woken_when_the_delay_ends(stage, first, left, has_called):
    await stage.start(running("any"), failed(-100), delay="3m")
    if has_called:
        await stage.refuse(status=first["status"])
        assert (await decisions(stage.client))[0]["delayedUntil"] == timestamp(left)
    assert await stage.after(left - 1, turns=2) == []
    assert [each["reason"] for each in stage.events] == ["PreemptionDelayed"] * has_called
    assert await stage.after(1) + await stage.after(3 * (not has_called)) == WAKE
    assert await preempt(stage.client, offer(a=["a-pod"]), status=failed(-100)["status"]) == offer(
        a=["a-pod"]
    )


@pytest.mark.parametrize(
    ("victim", "fields", "policy", "is_delayed"),
    [
        ({}, {}, {}, True),
        ({"priority": -1}, {}, {}, False),
        ({"due": 30}, {}, {}, False),
        ({}, {"affinity": build.on_its_node("a")}, {}, False),
        ({}, {}, {"delayBelowPriority": 1000}, False),
        ({}, {}, {"delayBelowPriority": 1001}, True),
        ({}, {}, {"overridePriority": 1000}, False),
    ],
)
async def test_who_is_delayed(stage, victim, fields, policy, is_delayed):
    await stage.start(running("any", **victim), delay="3m", **policy)
    assert (await preempt(stage.client, offer(a=["a-pod"]), **fields) == {}) == is_delayed


async def test_no_node_is_reserved_during_the_delay(stage):
    await stage.start(running("job"), failed(0), delay="3m", reserveAfter="0")
    await stage.refuse()
    assert await stage.after(179, turns=2) == []
    assert await stage.after(30, turns=2) == ["a"]


def member(name, **fields):
    stated = {"labels": {gangs.NAME: "g"}, "annotations": {gangs.COUNT: "2"}}
    return unschedulable(name, **stated | fields)


async def call_as(stage, caller, nodes="ab"):
    args = {"Pod": caller, "NodeNameToMetaVictims": offer(**{n: [f"{n}-pod"] for n in nodes})}
    return (await (await stage.client.post("/preempt", json=args)).json())["NodeNameToMetaVictims"]


async def test_a_gang_that_cannot_start_is_told_why_and_reserves_nothing_and_is_woken(stage):
    pods = member("one"), member("two")
    await stage.start(node("b"), running("any"), running("job", "b"), *pods)
    assert [await call_as(stage, each) for each in pods] == [{}, {}]
    assert await stage.after(599, turns=3) == []
    assert {each["message"] for each in stage.events} == {
        "No pod was preempted: its gang needs 2 pods, and 1 could be placed. The pods that would make "
        "room for the rest are protected by young. Enough of them lose their protection at " + timestamp(600)
    }
    assert (await stage.after(1), stage.pods) == (WAKE * 2, {"one", "two"})


async def test_the_first_member_is_woken_once_the_last_has_been_created(stage):
    created = {"metadata": {"creationTimestamp": timestamp(0)}}
    await stage.start(node("b"), running("any"), running("any", "b"), member("one", **created))
    assert await call_as(stage, member("one", **created)) == {}
    assert await stage.after(20, turns=2) == []
    await call_as(stage, member("one", **created))
    assert await stage.after(1, turns=2) == []
    assert [each["reason"] for each in stage.events] == ["GangIncomplete"]
    assert await call_as(stage, member("two", **created)) != {}
    await stage.put(member("two", **created))
    await until(lambda: len(stage.live.fake.written) == len(WAKE))
    assert (await stage.after(), stage.pods) == (WAKE, {"one"})


async def test_a_gang_has_one_delay_and_holds_no_room_during_it(stage):
    await stage.start(
        node("b"), running("any", priority=-1), running("any", "b"), member("one"), member("two"), delay="3m"
    )
    assert await call_as(stage, member("one")) == {}
    assert stage.live.cluster.nominated() == []
    await stage.after(180)
    assert [len(await call_as(stage, member(name))) for name in ("one", "two")] == [1, 1]
