"""Offload's filter against a scripted watch. The tests move the clock, and run the periodic tasks."""

import pytest

from extender.kube.storage import SELECTED_NODE
from extender.offload import nominator
from extender.verbs.filter import MESSAGES, Verdict
from tests.build import HOST, PREFERRED, ZONE, claim, expression, node, offer, pod, record, spread, term
from tests.fake_api import until
from tests.server.support import decisions, metric, preempt

NAMES = [f"n{i}" for i in range(300)]
WEB = {"labels": {"app": "web"}, "apart": [term("web")]}


def failed(reason, message="x"):
    return {"conditions": [{"type": "PodScheduled", "status": "False", "reason": reason, "message": message}]}


class Scheduler:
    def __init__(self, client, live, clock):
        self.client, self.live, self.clock = client, live, clock

    async def put(self, raw):
        self.live.fake.put(raw)
        await until(lambda: self.live.cluster.get(raw["kind"], raw["metadata"]["name"]) == record(raw))

    async def call(self, raw, names):
        return await (await self.client.post("/offload/filter", json={"Pod": raw, "NodeNames": names})).json()

    async def filter(self, raw, names):
        await self.put(raw)
        return await self.call(raw, names)

    async def passes(self, raw, names):
        return (await self.filter(raw, names))["NodeNames"]

    async def after(self, seconds):
        self.clock.advance(seconds)
        await self.client.turn()

    async def nominations(self):
        await self.after(nominator.FAILURE_SHOWS)
        return [body[-1].get("value") for _, body in self.live.fake.written if isinstance(body, list)]

    async def wakes(self):
        return await metric(self.client, "reprieve_api_writes_total", write="wake")


@pytest.fixture
def start(live, serve, clock):
    async def start(*objects):
        await live.synced(*objects)
        for i, name in enumerate(NAMES):
            live.fake.put(node(name, zone=f"z{i // 100}", labels={"fast": str(i == 250)}))
        await until(lambda: len(live.cluster.nodes.records) == len(NAMES))
        scheduler = Scheduler(await serve(live.cluster, live.watcher, periodic=False), live, clock)
        await scheduler.call(pod("warm-up"), [])
        return scheduler

    return start


async def test_a_replica_waits_for_the_last_ones_binding_and_loses_no_node(start, clock):
    scheduler = await start()
    assert await scheduler.passes(pod("one", **WEB), NAMES[:3]) == NAMES[:3]
    second = await clock.waiting(scheduler.passes(pod("two", **WEB), NAMES[:3]))
    await scheduler.put(pod("one", "n1", **WEB))
    assert await second == ["n0", "n2"]


async def test_the_wait_ends_when_the_assumed_pod_is_two_seconds_old(start, clock):
    scheduler = await start()
    await scheduler.filter(pod("one", **WEB), NAMES[:2])
    clock.advance(1.5)
    assert await clock.after(0.5, scheduler.passes(pod("two", **WEB), NAMES[:3])) == ["n2"]


async def test_it_does_not_wait_when_a_full_sample_is_left_or_nothing_conflicts(start):
    scheduler = await start()
    await scheduler.filter(pod("one", **WEB), NAMES[:100])
    assert await scheduler.passes(pod("two", **WEB), NAMES[50:200]) == NAMES[100:200]
    assert await scheduler.passes(pod("other"), NAMES[:3]) == NAMES[:3]


async def test_a_short_answer_keeps_the_best_nodes_and_every_zone(start):
    scheduler = await start(pod("cache", "n150", labels={"app": "cache"}))
    reply = await scheduler.filter(pod("fan", prefer=[(1, term("cache"))]), NAMES)
    assert (reply["NodeNames"], reply["FailedNodes"]) == ([*NAMES[:99], "n150", "n200"], {})


def preferring(name, *weighted, **fields):
    choosy = pod(name, **fields)
    terms = [{"weight": weight, "preference": preference} for weight, preference in weighted]
    choosy["spec"]["affinity"]["nodeAffinity"] = {PREFERRED: terms}
    return choosy


async def test_a_short_answer_keeps_the_nodes_that_the_pod_prefers(start):
    scheduler, fast, far = await start(), expression("fast", "In", "True"), expression(ZONE, "In", "z1")
    assert await scheduler.passes(preferring("a", (1, fast)), NAMES) == [*NAMES[:99], "n100", "n250"]
    assert await scheduler.passes(preferring("b", (9, fast), (1, far), (99, {})), NAMES) == [
        "n0",
        *NAMES[100:199],
        "n250",
    ]


async def test_a_short_answer_avoids_the_soft_taints_that_the_pod_does_not_tolerate(start):
    scheduler = await start()
    await scheduler.put(node("n0", zone="z0", taints=[{"key": "spot", "effect": "PreferNoSchedule"}]))
    assert await scheduler.passes(pod("plain"), NAMES) == [*NAMES[1:101], "n200"]
    tolerant = pod("tolerant", tolerations=[{"key": "spot", "operator": "Exists"}])
    assert await scheduler.passes(tolerant, NAMES) == [*NAMES[:101], "n200"]
    # As in the scheduler, a taint outweighs a preference.
    assert "n0" not in await scheduler.passes(preferring("torn", (1, expression(HOST, "In", "n0"))), NAMES)


async def test_a_short_answer_keeps_the_emptiest_domains_of_each_soft_constraint(start):
    scheduler = await start(*(pod(f"web-{i}", f"n{i}", labels={"app": "web"}) for i in range(280)))
    soft = [spread("web", key, whenUnsatisfiable="ScheduleAnyway") for key in (HOST, "fast")]
    passed = await scheduler.passes(pod("even", topologySpreadConstraints=soft), NAMES)
    assert passed == [*NAMES[:101], "n200", "n250", *NAMES[280:]]


async def test_a_pod_waits_for_a_binding_that_may_take_the_only_node_that_it_prefers(start, clock):
    scheduler, fast = await start(), (1, expression("fast", "In", "True"))
    await scheduler.filter(first := preferring("one", fast, **WEB), NAMES)
    second = await clock.waiting(scheduler.passes(preferring("two", fast, **WEB), NAMES))
    await scheduler.put(first | {"spec": first["spec"] | {"nodeName": "n3"}})
    assert "n250" in await second


async def test_an_old_conflict_fails_only_its_own_nodes_and_starts_no_preemption(start, clock):
    scheduler = await start(pod("low", "n9", 4))
    await scheduler.filter(pod("one", **WEB), NAMES[:2])
    clock.advance(2)
    reply = await scheduler.filter(pod("two", **WEB), NAMES[:2])
    assert (reply["FailedNodes"], reply["Error"]) == (
        dict.fromkeys(NAMES[:2], MESSAGES[Verdict.ASSUMED_POD]),
        "",
    )
    assert await preempt(scheduler.client, offer(n9=["low"]), "two", **WEB) == {}
    assert (await decisions(scheduler.client))[0]["outcome"] == "placements-in-flight"
    assert await scheduler.passes(pod("three", **WEB), NAMES[:3]) == ["n2"]


async def test_nobody_is_evicted_from_a_node_that_a_conflicting_pod_may_be_taking(start, clock):
    scheduler = await start(pod("low", "n0", 4), pod("high", "n1", 4, 10))
    await scheduler.filter(pod("one", **WEB), ["n0"])
    clock.advance(2)
    assert await preempt(scheduler.client, offer(n0=["low"], n1=["high"]), **WEB) == offer(n1=["high"])


@pytest.mark.parametrize(
    ("news", "after", "is_over"),
    [
        ({"on": "n9"}, 0, True),
        ({"status": failed("SchedulerError", "binding rejected")}, 0, True),
        ({"status": failed("Unschedulable", "an earlier attempt, seen late")}, 0, False),
        ({"status": failed("Unschedulable", "a retry that never reached us")}, 2, True),
        ({"status": failed("SchedulerError")}, 2, False),
        ({"status": failed("SchedulerError")}, 601, True),
    ],
)
async def test_when_a_pod_is_no_longer_assumed(start, clock, news, after, is_over):
    scheduler = await start()
    await scheduler.filter(pod("one", status=failed("SchedulerError"), **WEB), ["n0"])
    await scheduler.after(after)
    await scheduler.put(pod("one", **WEB | news))
    await scheduler.after(0)
    await scheduler.after(2)
    assert await scheduler.passes(pod("two", **WEB), ["n0"]) == ["n0"] * is_over


@pytest.mark.parametrize(("volume", "passing"), [("", ["n0", "n2"]), ("already-bound", [])])
async def test_a_claim_tells_where_a_waiting_pod_is_going(start, live, clock, volume, passing):
    scheduler = await start()
    await scheduler.filter(pod("one", volumes=claim(), **WEB), NAMES[:3])
    metadata = {"name": "data", "annotations": {SELECTED_NODE: "n1"}}
    live.fake.put({"kind": "PersistentVolumeClaim", "metadata": metadata, "spec": {"volumeName": volume}})
    clock.advance(2)
    assert await scheduler.passes(pod("two", **WEB), NAMES[:3]) == passing


async def test_after_a_start_pending_pods_may_be_anywhere_until_bindings_stop(start, clock):
    scheduler = await start(pod("old-1", **WEB), pod("old-2", **WEB))
    assert await scheduler.passes(pod("unrelated"), ["n0"]) == ["n0"]
    for after, bound in ((0, None), (9, "old-1"), (9, None)):
        if bound:
            await scheduler.put(pod(bound, "n9", **WEB))
        await scheduler.after(after)
        assert "just started" in (await scheduler.filter(pod("new", **WEB), ["n0"]))["Error"]
    await scheduler.after(1)
    assert await metric(scheduler.client, "reprieve_in_flight") == 1
    assert await scheduler.passes(pod("new", **WEB), ["n0"]) == ["n0"]


ANCHOR = pod("anchor", "n299", labels={"app": "anchor"})
NEAR = {"near": [term("anchor", ZONE)]}


async def test_the_nominated_node_is_the_node_that_the_pod_prefers(start):
    scheduler, new = await start(ANCHOR), pod("new", **NEAR)
    new["spec"]["affinity"]["nodeAffinity"] = {
        PREFERRED: [{"weight": 1, "preference": expression("fast", "In", "True")}]
    }
    assert (await scheduler.filter(new, NAMES[:100]))["Error"] == nominator.NOMINATING
    assert await scheduler.nominations() == ["n250"]


async def test_the_nomination_is_written_as_soon_as_the_failure_shows(start, live):
    scheduler = await start(ANCHOR)
    await scheduler.filter(pod("new", near=[term("anchor")]), NAMES[:100])
    assert live.fake.written == []
    await scheduler.put(pod("new", near=[term("anchor")], status=failed("SchedulerError")))
    await scheduler.after(0)
    assert [body[-1]["value"] for _, body in live.fake.written] == ["n299"]


async def test_replicas_are_nominated_to_different_nodes(start):
    scheduler, fields = await start(ANCHOR), {"near": [term("anchor")], **WEB}
    errors = [(await scheduler.filter(pod(name, **fields), NAMES[:100]))["Error"] for name in ("one", "two")]
    assert (errors, await scheduler.nominations()) == ([nominator.NOMINATING, ""], ["n299"])


async def test_a_pod_with_claims_is_given_more_samples_and_no_nomination(start):
    scheduler, new = await start(ANCHOR), pod("new", volumes=claim(), **NEAR)
    errors = [(await scheduler.filter(new, NAMES[:100]))["Error"] for _ in range(11)]
    assert (errors, await scheduler.nominations()) == ([nominator.RESAMPLING] * 9 + [""] * 2, [])


async def test_a_pod_with_victims_outstanding_gets_no_error_and_no_nomination(start, live, clock):
    scheduler = await start(ANCHOR, pod("victim", "n298", 4, due=30))
    new = pod("new", cpu=4, priority=10, nominated="n298", **NEAR)
    assert (await scheduler.filter(new, [*NAMES[:100], "unknown"]))["Error"] == ""
    assert await scheduler.nominations() == []

    live.fake.faults["watch", "Pod"] = [403] * 1000
    live.fake.send("Pod", "cut")
    await until(live.watcher.behind)
    reply = await clock.after(1.5, scheduler.call(new, ["n0"]))
    assert (reply["NodeNames"], reply["Error"]) == ([], "")
    assert "not ready" in (await clock.after(1.5, scheduler.call(pod("other"), ["n0"])))["Error"]


async def test_a_pod_that_was_rejected_while_the_watch_lagged_is_woken(start, live, clock):
    old = pod("old", "n0", **WEB)
    scheduler, new = await start(old), pod("new", nodeSelector={"kubernetes.io/hostname": "n0"}, **WEB)
    assert await scheduler.passes(new, ["n0"]) == []
    live.fake.delete(old)
    await until(lambda: not live.cluster.pod("old"))
    await scheduler.after(1.5)
    assert len(live.fake.written) == 2
    # A nomination that the scheduler does not use is taken back.
    await scheduler.put(new | {"status": {"nominatedNodeName": "n0"}})
    await scheduler.after(16)
    assert len(live.fake.written) == 3
    await scheduler.put(new)
    clock.advance(60)
    assert await scheduler.nominations() == ["n0", None]
    assert await scheduler.wakes() == 1


async def test_a_pod_stays_assumed_although_the_watch_never_showed_it(start, clock):
    scheduler = await start()
    await scheduler.call(pod("unseen", **WEB), ["n0"])
    await scheduler.after(599)
    assert await scheduler.passes(pod("two", **WEB), ["n0"]) == []


async def test_a_nomination_stands_while_its_pod_is_in_a_long_queue(start, clock):
    scheduler = await start(ANCHOR)
    await scheduler.filter(pod("new", near=[term("anchor")]), NAMES[:100])
    assert await scheduler.nominations() == ["n299"]
    await scheduler.put(pod("new", near=[term("anchor")], nominated="n299", status=failed("SchedulerError")))
    clock.advance(200)
    assert await scheduler.nominations() == ["n299"]


async def test_a_hold_covers_one_attempt_and_brings_another(start, clock):
    scheduler, offered = await start(pod("low", "n9", 4)), offer(n9=["low"])
    await scheduler.filter(pod("one", **WEB), ["n0"])
    clock.advance(2)
    await scheduler.filter(pod("two", nodeSelector={"absent": "label"}, **WEB), ["n0"])
    assert await preempt(scheduler.client, offered, "two", **WEB) == {}
    await scheduler.after(5)
    assert await scheduler.wakes() == 1
    assert await preempt(scheduler.client, offered, "two", **WEB) == offered


async def test_an_assumed_pod_is_no_reason_to_override(start, clock):
    scheduler = await start(pod("batch", "n0", 4), pod("dns", "n1", 4, namespace="kube-system"))
    critical = {"namespace": "kube-system", "priority": 2 * 10**9, **WEB}
    await scheduler.filter(pod("one", **critical), ["n0"])
    clock.advance(2)
    assert await preempt(scheduler.client, offer(n0=["batch"], n1=["dns"]), **critical) == {}


async def test_a_preemptor_whose_victim_we_have_yet_to_see_go_evicts_no_more(start, live, clock):
    victim = pod("victim", "n0", 4, due=30, **WEB)
    scheduler, fields = await start(victim, pod("other", "n1", 4)), {"nominated": "n0", **WEB}
    assert await scheduler.passes(pod("urgent", cpu=4, priority=1000, **fields), ["n0"]) == []
    assert await preempt(scheduler.client, offer(n1=["other"]), **fields) == {}
    live.fake.delete(victim)
    await until(lambda: not live.cluster.pod("victim"))
    await scheduler.after(2)
    assert await scheduler.wakes() == 1
