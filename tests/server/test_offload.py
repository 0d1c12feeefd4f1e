"""Offload's filter against a scripted watch. The tests move the clock, and run the periodic tasks."""

import json

import pytest

from extender.kube.kinds import FOR_SCORING
from extender.kube.storage import SELECTED_NODE
from extender.model.affinity_filter import MESSAGES, Verdict
from extender.offload import sampling
from extender.pending.waiters import FAILURE_SHOWS
from extender.pending.writer import GIVEN_NODE
from tests.build import PREFERRED, ZONE, claim, expression, node, offer, pod, record, spread, term
from tests.fake_api import until
from tests.server.support import decisions, metric, preempt

NAMES = [f"n{i}" for i in range(300)]
ONE, ALL = "nodes=one", ""  # queries
WEB = {"labels": {"app": "web"}, "apart": [term("web")]}


def failed(reason, message="x"):
    return {"conditions": [{"type": "PodScheduled", "status": "False", "reason": reason, "message": message}]}


class Scheduler:
    def __init__(self, client, live, clock):
        self.client, self.live, self.clock, self.query = client, live, clock, ONE

    async def put(self, raw):
        cluster, name = self.live.cluster, raw["metadata"]["name"]
        self.live.fake.put(raw)
        await until(
            lambda: record(raw) in (cluster.get(raw["kind"], name), cluster.pending.records.get(name))
        )

    async def call(self, raw, names):
        return await (
            await self.client.post(f"/offload/filter?{self.query}", json={"Pod": raw, "NodeNames": names})
        ).json()

    async def filter(self, raw, names):
        await self.put(raw)
        return await self.call(raw, names)

    async def passes(self, raw, names):
        return (await self.filter(raw, names))["NodeNames"]

    async def after(self, seconds):
        self.clock.advance(seconds)
        await self.client.turn()

    async def nominations(self):
        await self.after(FAILURE_SHOWS)
        return [body[-1].get("value") for _, body in self.live.fake.written if isinstance(body, list)]

    async def wakes(self):
        return await metric(self.client, "reprieve_api_writes_total", write="wake")


@pytest.fixture
def start(live, serve, clock):
    async def start(*objects, query=ONE):
        await live.synced(*objects)
        for i, name in enumerate(NAMES):
            live.fake.put(node(name, zone=f"z{i // 100}", labels={"fast": str(i == 250)}))
        await until(lambda: len(live.cluster.nodes.records) == len(NAMES))
        scheduler = Scheduler(await serve(live.cluster, live.watcher, periodic=False), live, clock)
        scheduler.query = query
        await scheduler.call(pod("warm-up"), [])
        return scheduler

    return start


async def test_replicas_get_a_node_each_without_waiting_for_a_binding(start):
    scheduler = await start()
    given = [await scheduler.passes(pod(f"web-{i}", **WEB), NAMES[:3]) for i in range(4)]
    assert sorted(given) == [[], ["n0"], ["n1"], ["n2"]]


async def test_an_assumed_pod_counts_in_the_next_ones_scores_and_only_once(start, live):
    scheduler = await start(pod("old", "n1", 1.5))
    assert await scheduler.passes(pod("one", cpu=1), NAMES[:2]) == ["n0"]
    await scheduler.put(pod("one", "n0", 1))
    assert await scheduler.passes(pod("two", cpu=1), NAMES[:2]) == ["n0"]
    assert await scheduler.passes(pod("three", cpu=1), NAMES[:2]) == ["n1"]
    assert (live.cluster.count("Pod"), live.cluster.expected.bindings) == (4, {"two": "n0", "three": "n1"})


async def test_a_pod_whose_binding_fails_gets_each_other_node_before_that_one_again(start):
    scheduler = await start(pod("a", "n1", 1), pod("b", "n2", 2))
    given = await scheduler.passes(pod("new", cpu=1), NAMES[:3])
    for _ in range(4):
        given += await scheduler.passes(pod("new", cpu=1, status=failed("SchedulerError")), NAMES[:3])
    assert given == ["n0", "n1", "n2", "n0", "n1"]


CACHE, CLIENT = {"labels": {"app": "cache"}}, pod("client", near=[term("cache")])


@pytest.mark.parametrize(
    ("change", "passing"), [({"on": "n0"}, ["n0"]), ({"status": failed("SchedulerError")}, [])]
)
async def test_a_pod_waits_for_the_binding_of_the_only_pod_that_it_requires(start, clock, change, passing):
    scheduler = await start()
    await scheduler.filter(pod("cache", **CACHE), ["n0"])
    client = await clock.waiting(scheduler.passes(CLIENT, NAMES[:2]))
    await scheduler.put(pod("cache", **CACHE | change))
    assert await client == passing


@pytest.mark.parametrize(("status", "passing"), [({}, ["n0"]), (failed("SchedulerError"), [])])
async def test_a_slow_binding_meets_a_term_unless_its_failure_would_not_show(start, clock, status, passing):
    scheduler = await start(pod("low", "n9", 4))
    await scheduler.filter(pod("cache", status=status, **CACHE), ["n0"])
    assert await clock.after(2, scheduler.passes(CLIENT, NAMES[:2])) == passing
    assert scheduler.client.service.waiters.must_not_preempt(record(CLIENT)) == (not passing)


async def test_the_late_report_of_an_earlier_failure_does_not_end_the_next_attempt(start):
    scheduler = await start()
    for _ in range(2):
        await scheduler.filter(pod("one", **WEB), ["n0"])
    await scheduler.put(pod("one", status=failed("SchedulerError"), **WEB))
    assert await scheduler.passes(pod("two", **WEB), ["n0"]) == []


async def test_an_assumed_pod_is_a_victim_only_if_the_scheduler_offers_it(start):
    scheduler = await start(pod("small", "n0", 1), pod("large", "n0", 2, 10))
    await scheduler.filter(pod("dropped", cpu=1), ["n0"])
    assert await preempt(scheduler.client, offer(n0=["large"]), cpu=2) == offer(n0=["large"])
    await scheduler.filter(pod("placed", cpu=4), ["n1"])
    await scheduler.put(pod("another", cpu=4, priority=1000))
    assert await preempt(scheduler.client, offer(n1=["placed"]), "another") == offer(n1=["placed"])


async def test_selectors_are_watched_only_once_a_node_has_to_be_chosen(start, live):
    service = {"kind": "Service", "metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}}}
    running = pod("old", "n0", labels={"app": "web"}), pod("large", "n1", 1)
    scheduler = await start(service, *running, query=ALL)
    assert not any(live.fake.queries("list", kind) for kind in FOR_SCORING)
    scheduler.query = ONE
    assert await scheduler.passes(pod("plain"), NAMES[:2]) == ["n0"]
    assert await scheduler.passes(pod("new", labels={"app": "web"}), NAMES[:2]) == ["n1"]


OTHER_PLUGIN = json.dumps([{"plugins": {"score": {"enabled": [{"name": "Mine"}]}}}])


@pytest.mark.parametrize(
    ("query", "minor", "fields", "reason"),
    [
        (ALL, "34", {}, "config"),
        (f"{ONE}&profiles={OTHER_PLUGIN}", "34", {}, "config"),
        (f"{ONE}&profiles={OTHER_PLUGIN}", "34", {"schedulerName": "another"}, None),
        (ONE, "36", {}, "version"),
        (ONE, "", {}, "version"),
        (f"{ONE}&version=1.35", "36", {}, None),
        (ONE, "35", {"resourceClaims": [{"name": "gpu"}]}, "resource-claims"),
        (ONE, "34", {"resourceClaims": [{"name": "gpu"}]}, None),
    ],
)
async def test_the_scheduler_gets_all_nodes_if_its_score_is_not_known(
    start, live, query, minor, fields, reason
):
    live.fake.minor = minor
    scheduler = await start(query=query)
    assert len(await scheduler.passes(pod("new", **fields), NAMES)) == (len(NAMES) if reason else 1)
    labels = {"reason": reason} if reason else {}
    assert await metric(scheduler.client, "reprieve_left_to_scheduler_total", **labels) == bool(reason)


async def test_without_the_right_to_list_services_default_spreading_is_left_to_the_scheduler(start, live):
    live.fake.faults["list", "Service"] = [403] * 1000
    scheduler = await start()
    assert await scheduler.passes(pod("new"), NAMES) == NAMES
    assert len(await scheduler.passes(pod("own", topologySpreadConstraints=[spread("web")]), NAMES)) == 1


@pytest.mark.parametrize("query", ["nodes=two", "weight=0", "version=new", "profiles={", "profiles=[3]"])
async def test_a_bad_query_is_an_error_that_names_its_key(start, query):
    scheduler = await start(query=query)
    assert (await scheduler.filter(pod("new"), NAMES))["Error"].startswith(query.partition("=")[0])


async def test_a_replica_waits_for_a_binding_whose_node_is_unknown_and_loses_no_node(start, clock):
    scheduler = await start(query=ALL)
    assert await scheduler.passes(pod("one", **WEB), NAMES[:3]) == NAMES[:3]
    assert await scheduler.passes(pod("other"), NAMES[:3]) == NAMES[:3]
    second = await clock.waiting(scheduler.passes(pod("two", **WEB), NAMES[:3]))
    await scheduler.put(pod("one", "n1", **WEB))
    assert await second == ["n0", "n2"]


async def test_the_wait_ends_when_the_assumed_pod_is_two_seconds_old(start, clock):
    scheduler = await start(query=ALL)
    await scheduler.filter(pod("one", **WEB), NAMES[:2])
    clock.advance(1.5)
    assert await clock.after(0.5, scheduler.passes(pod("two", **WEB), NAMES[:3])) == []


async def test_an_old_conflict_starts_no_preemption(start, clock):
    scheduler = await start(pod("low", "n9", 4), query=ALL)
    await scheduler.filter(pod("one", **WEB), NAMES[:2])
    clock.advance(2)
    reply = await scheduler.filter(pod("two", **WEB), NAMES[:2])
    assert (reply["FailedNodes"], reply["Error"]) == (
        dict.fromkeys(NAMES[:2], MESSAGES[Verdict.ASSUMED_POD]),
        "",
    )
    assert await preempt(scheduler.client, offer(n9=["low"]), "two", **WEB) == {}
    assert (await decisions(scheduler.client))[0]["outcome"] == "placements-in-flight"


async def test_nobody_is_evicted_from_a_node_that_a_conflicting_pod_is_taking(start):
    scheduler = await start(pod("low", "n0", 4), pod("high", "n1", 4, 10))
    await scheduler.filter(pod("one", priority=2000, **WEB), ["n0"])
    assert await preempt(scheduler.client, offer(n0=["low"], n1=["high"]), **WEB) == offer(n1=["high"])


@pytest.mark.parametrize(
    ("change", "after", "is_over"),
    [
        ({"on": "n9"}, 0, True),
        ({"status": failed("SchedulerError", "binding rejected")}, 0, True),
        ({"status": failed("Unschedulable", "an earlier attempt, seen late")}, 0, False),
        ({"status": failed("Unschedulable", "a retry that never reached us")}, 2, True),
        ({"status": failed("SchedulerError")}, 2, False),
        ({"status": failed("SchedulerError")}, 601, True),
    ],
)
async def test_when_a_pod_is_no_longer_assumed(start, clock, change, after, is_over):
    scheduler = await start()
    await scheduler.filter(pod("one", status=failed("SchedulerError"), **WEB), ["n0"])
    await scheduler.after(after)
    await scheduler.put(pod("one", **WEB | change))
    await scheduler.after(0)
    await scheduler.after(2)
    assert await scheduler.passes(pod("two", **WEB), ["n0"]) == ["n0"] * is_over


@pytest.mark.parametrize(("volume", "passing"), [("", ["n0", "n2"]), ("already-bound", [])])
async def test_a_claim_tells_where_a_waiting_pod_is_going(start, live, clock, volume, passing):
    scheduler = await start(query=ALL)
    await scheduler.filter(pod("one", volumes=claim(), **WEB), NAMES[:3])
    metadata = {"name": "data", "annotations": {SELECTED_NODE: "n1"}}
    live.fake.put({"kind": "PersistentVolumeClaim", "metadata": metadata, "spec": {"volumeName": volume}})
    await until(lambda: live.cluster.volumes.claims)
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
    assert (await scheduler.filter(new, NAMES[:100]))["Error"] == sampling.NOMINATING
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
    assert (errors, await scheduler.nominations()) == ([sampling.NOMINATING, ""], ["n299"])


async def test_a_pod_with_claims_is_given_more_samples_and_no_nomination(start):
    scheduler, new = await start(ANCHOR), pod("new", volumes=claim(), **NEAR)
    errors = [(await scheduler.filter(new, NAMES[:100]))["Error"] for _ in range(11)]
    assert (errors, await scheduler.nominations()) == ([sampling.RESAMPLING] * 9 + [""] * 2, [])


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
    assert await scheduler.nominations() == ["n0", None]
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
    scheduler, offered = await start(pod("low", "n9", 4), query=ALL), offer(n9=["low"])
    await scheduler.filter(pod("one", **WEB), NAMES[:2])
    clock.advance(2)
    await scheduler.filter(pod("two", nodeSelector={"absent": "label"}, **WEB), ["n0"])
    assert await preempt(scheduler.client, offered, "two", **WEB) == {}
    await scheduler.after(5)
    assert await scheduler.wakes() == 1
    await scheduler.put(pod("one", "n0", **WEB))
    assert await preempt(scheduler.client, offered, "two", **WEB) == offered


async def test_an_assumed_pod_is_no_reason_to_override(start, clock):
    scheduler = await start(pod("batch", "n0", 4), pod("dns", "n1", 4, namespace="kube-system"), query=ALL)
    critical = {"namespace": "kube-system", "priority": 2 * 10**9, **WEB}
    await scheduler.filter(pod("one", **critical), ["n0", "n2"])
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


async def test_a_preemptors_node_is_noted_on_it(start, live):
    scheduler = await start(pod("low", "n9", 4))
    assert await preempt(scheduler.client, offer(n9=["low"])) == offer(n9=["low"])
    await scheduler.after(0)
    assert [body["metadata"]["annotations"] for _, body in live.fake.written] == [{GIVEN_NODE: "n9"}]


@pytest.mark.parametrize(
    ("message", "running", "is_restored"),
    [
        ('Post "http://127.0.0.1:8888/offload/filter?nodes=one": connection refused', [], True),
        ("kube-reprieve is not ready: compiling kernels", [pod("victim", "n0", 3, due=30)], True),
        ("kube-reprieve is not ready: compiling kernels", [pod("stays", "n0", 3)], False),
        ("binding rejected", [], False),
    ],
)
async def test_a_nomination_that_an_outage_cleared_is_restored(start, message, running, is_restored):
    lost = {"annotations": {GIVEN_NODE: "n0"}, "status": failed("SchedulerError", message)}
    scheduler = await start(*running, pod("urgent", cpu=4, priority=1000, **lost))
    assert await scheduler.passes(pod("low", cpu=1), ["n0"]) == ([] if is_restored else ["n0"])
    assert await scheduler.nominations() == ["n0"] * is_restored
