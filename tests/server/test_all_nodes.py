"""The preempt verb's query, and what follows a reply for a node that was not offered."""

import pytest

from extender.preempt import confirm
from tests.build import namespace, node, offer, pod
from tests.fake_api import until
from tests.server.support import decisions, metric
from tests.server.test_waiting import WAKE, Stage, running, unschedulable

NAMES = [f"n{i}" for i in range(100)]
SAMPLE = offer(**{name: [f"{name}-pod"] for name in NAMES})
OFFERED = [*map(node, NAMES), *(running("web", name, priority=10) for name in NAMES)]


async def post(client, query, offered=SAMPLE, name="urgent", **fields):
    args = {"Pod": pod(name, **{"cpu": 4, "priority": 1000} | fields), "NodeNameToMetaVictims": offered}
    return await client.post(f"/preempt{query}", json=args)


async def chosen(client, query="?nodes=all", **options):
    return list((await (await post(client, query, **options)).json())["NodeNameToMetaVictims"])


@pytest.fixture
def stage(live, serve, clock, policy_file):
    return Stage(live, serve, clock, policy_file)


@pytest.mark.parametrize(
    ("query", "count", "searched"),
    [("?nodes=all&later=1", 100, True), ("", 100, False), ("?nodes=all", 99, False)],
)
async def test_other_nodes_are_searched_if_the_url_says_so_and_the_offer_is_a_sample(
    stage, query, count, searched
):
    await stage.start(*OFFERED, running("batch"))
    offered = {name: SAMPLE[name] for name in NAMES[:count]}
    assert (await chosen(stage.client, query, offered=offered) == ["a"]) == searched
    assert (await decisions(stage.client))[0]["allNodes"] == searched
    assert await metric(stage.client, "reprieve_unoffered_nodes_total") == searched


async def test_a_slip_in_the_query_is_refused(stage):
    await stage.start()
    response = await post(stage.client, "?nodes=any")
    assert (response.status, (await response.json())["Error"]) == (
        400,
        "nodes: 'any' is neither all nor offered",
    )


async def test_a_workload_that_is_not_bound_on_such_a_node_keeps_to_offered_ones_for_an_hour(stage, caplog):
    spare = [each for name in "bc" for each in (node(name), running("batch", name, age=900))]
    await stage.start(*OFFERED, victim := running("batch"), *spare, unschedulable())
    assert await chosen(stage.client) == ["a"]
    stage.live.fake.delete(victim)
    await until(lambda: not stage.live.cluster.pod("a-pod"))
    assert await chosen(stage.client) == []  # the scheduler may not have seen that yet
    assert await metric(stage.client, "reprieve_unoffered_misses_total") == 0

    stage.clock.advance(5)
    assert (await chosen(stage.client))[0] in NAMES
    assert await metric(stage.client, "reprieve_unoffered_misses_total") == 1
    assert "'default/urgent' was not bound on 'a'" in caplog.text
    stage.clock.advance(5)
    assert (await chosen(stage.client, name="replica"))[0] in NAMES
    stage.clock.advance(5)
    assert (await chosen(stage.client, name="other", labels={"app": "other"}))[0] in "bc"
    stage.clock.advance(3600)
    assert (await chosen(stage.client, name="replica"))[0] in "bc"


async def test_a_pod_that_is_not_modelled_is_woken_to_draw_new_samples(stage):
    device = {"resourceClaims": [{"name": "gpu"}]}
    games = [*map(node, NAMES), *(running("game", name) for name in NAMES)]
    await stage.start(*games, running("batch"), unschedulable(**device))
    waits = []
    for _ in range(6):
        assert await chosen(stage.client, **device) == []
        waits.append(1)
        while await stage.after(1) != WAKE:
            waits[-1] += 1
    assert waits == [1, 1, 1, 1, 2, 4]


async def test_shadow_mode_drops_the_nodes_that_would_fail_the_call(stage):
    members = [running("job", on, schedulingGroup={"podGroupName": "job"}) for on in "ab"]
    await stage.start(node("b"), node("c"), *members, running("web", "c"), mode="shadow")
    assert await chosen(stage.client, offered=offer(a=["a-pod", "b-pod"], c=["c-pod"])) == ["c"]


MANY = [pod(f"p{i}", "a", 0.1, labels={"app": "web"}) for i in range(40)]


@pytest.mark.parametrize("is_slow", [False, True])
@pytest.mark.parametrize("is_protected", [False, True])
async def test_many_victims_are_read_with_one_list_unless_that_is_slow(
    stage, monkeypatch, is_slow, is_protected
):
    await stage.start(namespace("default"), *MANY)
    fake = stage.live.fake
    if is_slow:
        monkeypatch.setattr(confirm, "LIST_TIMEOUT", 0.01)
        fake.faults["list", "Pod"] = ["hang"]
    if is_protected:
        fake.put(pod("p39", "a", 0.1, labels={"app": "game"}), announce=False)
    found = await chosen(stage.client, offered=offer(a=[f"p{i}" for i in range(40)]))
    assert (found, len(fake.queries("get"))) == ([] if is_protected else ["a"], 40 * is_slow)


@pytest.mark.parametrize("has_failed", [False, True])
async def test_a_nominated_pod_of_lower_priority_may_hold_its_room_in_permit(stage, has_failed):
    """From 1.35 such a pod is on its node for the scheduler, so evicting `batch` would not be enough."""
    failed = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
    waiting = pod("waiting", cpu=2, priority=5, nominated="a", status=failed if has_failed else None)
    await stage.start(*OFFERED, pod("batch", "a", 2), waiting)
    [name] = await chosen(stage.client)
    assert name in NAMES


async def test_a_pod_that_needs_a_feature_of_its_node_keeps_to_offered_ones(stage):
    await stage.start(*OFFERED, running("batch"))
    [name] = await chosen(stage.client, hostNetwork=True, hostUsers=False)
    assert name in NAMES
