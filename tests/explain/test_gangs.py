"""`reprieve explain` for a gang, and for room that is coming."""

import pytest

from tests.build import node, pod
from tests.gangs import COUNT, NAME, jobs, members

KEPT = {"protect": [{"name": "kept", "podSelector": {"matchLabels": {"keep": "yes"}}}]}
CHOICE = [*jobs(1, 1, 1, 1, gang="old"), *jobs(0.5, 3, 3, 3)]
BLOCKED = [*jobs(6, 6, 6), *jobs(6, prefix="kept", labels={"keep": "yes"})]


def manifest(pods, stated=None):
    template = pod("t", cpu=4, priority=1000, labels={NAME: "new"}, annotations={COUNT: str(stated or pods)})
    spec = {"parallelism": pods, "template": template}
    return [{"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "new"}, "spec": spec}]


@pytest.fixture(params=["pending", "manifest", "manifest of a pending gang"])
def ask(request, explain):
    def ask(objects, *arguments, **policy):
        pending = members(4) if "pending" in request.param else []
        if request.param == "pending":
            return explain([*objects, *pending], "new-0", *arguments, **policy)
        return explain([*objects, *pending], *arguments, manifest=manifest(4), **policy)

    return ask


def test_it_gives_the_nodes_and_the_cost_beside_stock(ask):
    found = ask(CHOICE, "-o", "json")
    gang = found["gang"]
    assert (gang["name"], gang["members"], gang["minimum"], gang["canStart"]) == ("default/new", 4, 4, True)
    assert sorted(gang["ours"]["nodes"].values()) == [f"old-{i}" for i in range(4)]
    assert [gang[side]["evicted"]["coreHoursLost"] for side in ("ours", "stock")] == [16, 18]
    assert found["preemption"]["victims"][0]["pod"] in gang["ours"]["victims"]
    assert "4 can be placed. Those with no node yet go to old-0, old-1" in ask(CHOICE)


def test_it_says_what_keeps_a_gang_from_starting(ask):
    found = ask(BLOCKED, "-o", "json", **KEPT)
    gang = found["gang"]
    assert (gang["canStart"], gang["placeable"], gang["heldBy"], gang["ours"]["victims"]) == (
        False,
        3,
        ["kept"],
        [],
    )
    assert (found["preemption"]["outcome"], len(gang["stock"]["victims"])) == ("gang-cannot-start", 4)
    assert "It cannot start, so it evicts nobody. 3 could be placed: held back by kept." in ask(
        BLOCKED, **KEPT
    )


def test_a_scale_up_follows_the_plan(explain):
    found = explain(CHOICE, "--replicas", "4", "-o", "json", manifest=manifest(4))
    assert [(each["workload"], each["pods"]) for each in found["ours"]["victims"]] == [("default/Job/old", 4)]
    refused = explain(BLOCKED, "--replicas", "4", "-o", "json", manifest=manifest(4), **KEPT)["ours"]
    assert (refused["cause"], refused["victims"]) == ("gang-cannot-start", [])


def test_a_gang_beyond_the_limit_is_refused(explain):
    assert "more than 20,000 pods" in explain(CHOICE, manifest=manifest(10**6), fails=True)


def test_a_pod_waits_for_a_peer_that_is_leaving(explain):
    objects = [node("a"), pod("old", "a", 2, 1000, due=30), pod("db", "a", 2), pod("p", cpu=2, priority=1000)]
    text = explain(objects, "p")
    assert "would evict nobody: pods that are terminating will leave it room" in text
    assert "It waits on a for default/old to be gone." in text
