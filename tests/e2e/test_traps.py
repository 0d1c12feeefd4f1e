"""Ways in which a plain preempt verb evicts too much, or too little.

Those about nominations are in test_waiting.py, and the one about system priority in test_protection.py.
"""

import pytest

from loadtests.rig.processes import wait_for
from tests.build import claim, late_claims, name_of, node, pod, term
from tests.e2e.support import pod_names

GAMES = [{"namespaces": ["default"], "podSelector": {"matchLabels": {"app": "game"}}}]

pytestmark = pytest.mark.parametrize("profile", ["guard", "offload"])


def test_repeat_calls_evict_nobody_more(plane, wire_up, profile):
    """A free node that rejects them makes the scheduler retry preemptors while their victims are deleted."""
    names = [f"n{i}" for i in range(400)]
    running = [pod(f"on-{name}", name, 4) for name in names]
    repellent = pod("repellent", "free", priority=2000, apart=[term("urgent")])
    wire_up([*map(node, [*names, "free"]), *running, repellent], "--profile", profile)
    burst = (pod(f"urgent-{i}", cpu=4, priority=1000, labels={"app": "urgent"}) for i in range(15))
    for each in plane.api.create(*burst):
        plane.api.wait_until_bound(each)
    assert len(set(map(name_of, running)) - pod_names(plane.api)) == 15


def test_the_one_usable_node_of_a_thousand_is_found_by_every_preemptor(plane, wire_up, profile):
    names = [f"n{i}" for i in range(999)]
    games = [pod(f"game-{name}", name, 4, labels={"app": "game"}) for name in names]
    batch = [pod(f"batch-{i}", "usable", 2, 10) for i in range(20)]
    wire_up([*map(node, names), node("usable", 40), *games, *batch], "--profile", profile, protect=GAMES)
    burst = plane.api.create(*(pod(f"urgent-{i}", cpu=2, priority=1000) for i in range(20)))
    assert {plane.api.wait_until_bound(each) for each in burst} == {"usable"}
    assert pod_names(plane.api) == set(map(name_of, games + burst))


def test_a_pod_that_waits_on_its_volume_does_not_cost_both_running_pods(plane, wire_up, profile):
    api = plane.api
    running = [pod("one", "n1", 1, age=9), pod("three", "n1", 3, age=900)]
    wire_up([*late_claims("data"), node("n1", 5), *running], "--profile", profile)
    api.create(pod("waiting", cpu=1, priority=2000, volumes=claim("data")))
    wait_for(lambda: "selected-node" in str(api.all("PersistentVolumeClaim")), "the scheduler to place it")
    [urgent] = api.create(pod("urgent", cpu=2, priority=1000))
    api.wait_until_bound(urgent)
    assert pod_names(api) == {"one", "waiting", "urgent"}
