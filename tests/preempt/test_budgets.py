"""PDBs in any namespace: evictions that their status does not show yet, and pods that are not ready."""

import pytest

from tests.build import node, pdb, pod, reported
from tests.scene import Scene

W = {"labels": {"app": "w"}}
EVICTED = {"conditions": [{"type": each, "status": "True"} for each in ("Ready", "DisruptionTarget")]}
TRUST = pytest.mark.parametrize("trusted", [[], ["default"]], ids=["best effort", "hard"])


def scene_with(*objects, trusted):
    """One of the PDB's pods goes before `high`, unless that violates the PDB."""
    return Scene(
        node("c"), pod("w1", "a", 4, **W), pod("high", "b", 4, 10), *objects, trustedNamespaces=trusted
    )


@TRUST
def test_a_pdb_counts_our_replies_before_the_watch_shows_them(trusted):
    scene = scene_with(pod("w2", "c", 4, **W), pdb("w", "w", 1, currentHealthy=2), trusted=trusted)
    assert [scene.victims(name=name, cpu=4)[0][0] for name in "pq"] == ["w", "h"]


@TRUST
@pytest.mark.parametrize(
    ("earlier", "allowed", "healthy", "victim"),
    [
        ([pod("w2", "x", **W)], 1, 2, "w1"),
        ([pod("w2", "x", status=EVICTED, **W)], 1, 2, "high"),
        ([pod("w2", "x", status=EVICTED, due=20, **W)], 1, 2, "high"),
        ([], 1, 2, "high"),
        ([pod("w2", "x", status=EVICTED, due=20, **W)], 1, 1, "w1"),
    ],
    ids=["no eviction", "marked", "terminating", "gone", "the status has counted it"],
)
def test_after_a_restart_the_pods_show_an_eviction(trusted, earlier, allowed, healthy, victim):
    scene = scene_with(*earlier, pdb("w", "w", allowed, currentHealthy=healthy), trusted=trusted)
    assert scene.victims({"a": ["w1"], "b": ["high"]}, cpu=4) == [victim]


@TRUST
@pytest.mark.parametrize(
    ("status", "policy", "desired", "may_go"),
    [
        (reported(False), "AlwaysAllow", 2, True),
        (reported(True, 9), "AlwaysAllow", 2, False),
        (reported(False), "IfHealthyBudget", 2, False),
        (reported(False), "IfHealthyBudget", 1, True),
        (reported(False), None, 2, False),
        (reported(False), None, 1, True),
        (reported(False), None, 0, False),
        (reported(False), "OfALaterVersion", 2, False),
        (reported(False, phase="Pending"), None, 2, True),
    ],
)
def test_a_pod_that_is_not_ready_goes_as_the_eviction_api_would_let_it(
    trusted, status, policy, desired, may_go
):
    budget = pdb("w", "w", 0, currentHealthy=1, desiredHealthy=desired)
    budget["spec"]["unhealthyPodEvictionPolicy"] = policy
    scene = scene_with(pod("w1", "a", 4, status=status, **W), pod("w2", "x", **W), budget, trusted=trusted)
    decision = scene.decide(cpu=4)
    assert (decision.victims[0].name, decision.violations) == ("w1" if may_go else "high", 0)


def test_a_budget_is_not_healthy_once_an_eviction_that_it_has_not_counted_takes_it_below():
    pods = pod("w1", "a", 4, status=reported(False), **W), pod("w2", "x", status=EVICTED, **W)
    scene = scene_with(*pods, pdb("w", "w", 0, currentHealthy=1, desiredHealthy=1), trusted=[])
    assert scene.victims(cpu=4) == ["high"]


def test_a_pod_with_two_pdbs_needs_both_to_let_it_go():
    lenient = pdb("lenient", "w", 0)
    lenient["spec"]["unhealthyPodEvictionPolicy"] = "AlwaysAllow"
    for budgets in ((lenient, pdb("w", "w", 0)), (pdb("w", "w", 0), lenient)):
        scene = scene_with(pod("w1", "a", 4, status=reported(False), **W), *budgets, trusted=[])
        assert scene.victims(cpu=4) == ["high"]
