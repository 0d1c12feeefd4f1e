"""Ways in which a plain preempt verb evicts too much, or too little.

Those about nominations are in test_waiting.py, and the one about system priority in test_protection.py.
"""

import pytest

from loadtests.rig.processes import wait_for
from tests.build import claim, name_of, node, pod, term
from tests.e2e.support import pod_names, with_filter

GAMES = [{"namespaces": ["default"], "podSelector": {"matchLabels": {"app": "game"}}}]


@pytest.mark.parametrize("profile", ["guard", "filter"])
def test_repeat_calls_evict_nobody_more(plane, wire_up, profile):
    """A free node that rejects them makes the scheduler retry preemptors while their victims are deleted."""
    names = [f"n{i}" for i in range(400)]
    running = [pod(f"on-{name}", name, 4) for name in names]
    repellent = pod("repellent", "free", priority=2000, apart=[term("urgent")])
    edit = with_filter if profile == "filter" else lambda config: config
    wire_up([*map(node, [*names, "free"]), *running, repellent], edit=edit)
    burst = (pod(f"urgent-{i}", cpu=4, priority=1000, labels={"app": "urgent"}) for i in range(15))
    for each in plane.api.create(*burst):
        plane.api.wait_until_bound(each)
    assert len(set(map(name_of, running)) - pod_names(plane.api)) == 15


def test_the_one_usable_node_of_a_thousand_is_offered_to_every_preemptor(plane, wire_up):
    names = [f"n{i}" for i in range(999)]
    games = [pod(f"game-{name}", name, 4, labels={"app": "game"}) for name in names]
    batch = [pod(f"batch-{i}", "usable", 2, 10) for i in range(20)]
    wire_up([*map(node, names), node("usable", 40), *games, *batch], protect=GAMES)
    burst = plane.api.create(*(pod(f"urgent-{i}", cpu=2, priority=1000) for i in range(20)))
    assert {plane.api.wait_until_bound(each) for each in burst} == {"usable"}
    assert pod_names(plane.api) == set(map(name_of, games + burst))


def test_a_pod_that_waits_on_its_volume_does_not_cost_both_running_pods(plane, wire_up):
    api = plane.api
    storage = {
        "kind": "StorageClass",
        "metadata": {"name": "late"},
        "provisioner": "example.com/none",
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    spec = {
        "storageClassName": "late",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1"}},
    }
    data = {
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "data", "namespace": "default"},
        "spec": spec,
    }
    extender = wire_up(
        [storage, data, node("n1", 5), pod("one", "n1", 1, age=9), pod("three", "n1", 3, age=900)]
    )
    api.create(pod("waiting", cpu=1, priority=2000, volumes=claim("data")))
    wait_for(lambda: "selected-node" in str(api.get(data)["metadata"]), "the scheduler to place it")
    [urgent] = api.create(pod("urgent", cpu=2, priority=1000))
    api.wait_until_bound(urgent)
    assert pod_names(api) == {"one", "waiting", "urgent"}
    assert extender.metric("reprieve_doubts_total")
