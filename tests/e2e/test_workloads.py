"""What the default cost does to workloads, with the real scheduler and the real controllers.

Nodes have 4 CPUs unless a test says otherwise. All victims have one priority, so only their cost decides.
Among such pods, stock evicts as few as it can, and then the youngest.
"""

import pytest

from loadtests.rig.processes import wait_for
from tests import build
from tests.build import namespace, node
from tests.e2e.support import our_events
from tests.e2e.workloads import (
    DAY,
    HOUR,
    MINUTE,
    Scene,
    app_of,
    budget,
    clear,
    crashing,
    deployment,
    job,
    job_of_a_job_set,
    owned_pod,
    reference,
    reference_to,
    running,
    staged,
    stateful_set,
    without_its_image,
)


@pytest.fixture(scope="module")
def sidecar(control_plane, tmp_path_factory):
    # Only the tests of hard PDBs use the trusted namespace. In all others the policy is the default.
    control_plane.api.create(namespace("trusted"))
    with staged(control_plane, tmp_path_factory.mktemp("policy"), trustedNamespaces=["trusted"]) as sidecar:
        yield sidecar


@pytest.fixture
def scene(plane, sidecar):
    scene = Scene(plane.api, sidecar.extender)
    yield scene
    clear(plane.api)
    scene.wait_until_mirrored("Pod", "Node", "PodDisruptionBudget")


@pytest.fixture
def _disruption_controller(plane, start):
    start(plane.controllers("disruption"))


def members_beside_jobs(scene):
    nodes = ["n1", "n2", "n3"]
    scene.run(stateful_set("db", 3, cpu=2), nodes, running(DAY))
    scene.run(job("batch", 3, cpu=2), nodes, running(5 * MINUTE))
    return map(node, nodes)


@pytest.mark.usefixtures("_disruption_controller")
def test_a_burst_takes_short_jobs_and_not_members_under_a_pdb(scene):
    nodes = members_beside_jobs(scene)
    scene.add_budget(budget("db", maxUnavailable=1), healthy=3)
    scene.add_nodes(*nodes)

    assert scene.preempt(cpu=2, count=3) == ["batch"] * 3
    assert scene.stock_choice() == ["batch"]


def test_a_burst_leaves_a_stateful_set_its_quorum_without_a_pdb(scene):
    scene.add_nodes(*members_beside_jobs(scene))

    assert scene.preempt(cpu=2, count=2) == ["batch"] * 2
    assert scene.stock_choice() == ["batch"]


def test_a_job_that_just_started_goes_before_an_only_replica(scene):
    scene.run(deployment("api", 1, cpu=2), ["n1"], running(DAY))
    scene.run(job("batch", 1, cpu=2), ["n1"], running(10))
    scene.add_nodes(node("n1"))

    assert scene.preempt(cpu=2) == ["batch"]
    assert scene.stock_choice() == ["batch"]


def test_a_short_job_goes_before_four_only_replicas(scene):
    for name in ("auth", "cart", "mail", "search"):
        scene.run(deployment(name, 1, cpu=1), ["n1"], running(DAY))
    scene.run(job("batch", 1, cpu=4), ["n2"], running(2 * MINUTE))
    scene.add_nodes(node("n1"), node("n2"), node("spare", cpu=1))

    assert scene.preempt(cpu=4) == ["batch"]
    assert scene.stock_choice() == ["batch"]


def test_a_large_executor_goes_before_its_small_driver(scene):
    application = reference("sparkoperator.k8s.io/v1beta2", "SparkApplication", "report", "report")
    driver = owned_pod("driver", "driver", 1, application, {"spark-role": "driver"})
    [driver] = scene.run(driver, ["n1"], running(HOUR))
    for on in ("n1", "n2"):
        executor = owned_pod(
            f"executor-{on}", "executor", 4, reference_to(driver), {"spark-role": "executor"}
        )
        scene.run(executor, [on], running(HOUR - MINUTE))
    scene.add_nodes(node("n1", cpu=5), node("n2"))

    assert scene.preempt(cpu=1) == ["executor"]
    assert scene.stock_choice() == ["executor"]


def test_a_lone_job_goes_before_members_of_two_job_sets(scene):
    # The lone Job has done twice the work of two members, and half that of the two JobSets.
    shared = ["n1", "n2", "n3", "n4"]
    scene.run(job_of_a_job_set("train", 4, cpu=2), shared, running(HOUR))
    scene.run(job_of_a_job_set("tune", 4, cpu=2), shared, running(HOUR))
    scene.run(job("lone", 1, cpu=4), ["n5"], running(2 * HOUR))
    scene.add_nodes(*map(node, shared), node("n5"))

    assert scene.preempt(cpu=4) == ["lone"]
    assert scene.stock_choice() == ["lone"]


# From here on, stock makes the wrong choice where a scene allows it. So falling back on it does not pass.


def test_one_of_two_replicas_goes_before_a_smaller_only_replica(scene):
    scene.run(deployment("web", 2, cpu=2), ["n1", "n1"], running(DAY))
    scene.run(deployment("only", 1, cpu=1), ["n1"], running(HOUR))
    scene.add_nodes(node("n1", cpu=5))

    assert scene.preempt(cpu=1) == ["web"]


def test_an_hour_of_a_job_goes_before_all_of_a_services_replicas(scene):
    scene.run(deployment("api", 2, cpu=1), ["n1", "n1"], running(10 * MINUTE))
    scene.run(job("batch", 1, cpu=2), ["n1"], running(HOUR))
    scene.add_nodes(node("n1"))

    assert scene.preempt(cpu=2) == ["batch"]


def test_any_pod_that_owns_others_outlasts_them(scene):
    # With its workers, the leader has done far more than the one worker that is beside it.
    [leader] = scene.run(job("leader", 1, cpu=1), ["n1"], running(HOUR))
    for on in ("n1", "n2"):
        scene.run(owned_pod(f"worker-{on}", "worker", 3, reference_to(leader)), [on], running(HOUR + MINUTE))
    scene.add_nodes(node("n1"), node("n2", cpu=3))

    assert scene.preempt(cpu=1) == ["worker"]


def test_a_pod_that_never_ran_a_container_goes_first_however_old_it_is(scene):
    scene.run(job("stuck", 1, cpu=2), ["n1"], without_its_image(2 * HOUR))
    scene.run(deployment("web", 3, cpu=2), ["n1", "n2", "n2"], running(HOUR))
    scene.add_nodes(node("n1"), node("n2"))

    assert scene.preempt(cpu=2) == ["stuck"]


def test_a_larger_pod_goes_before_one_with_a_long_grace_period(scene):
    nodes = ["n1", "n2"]
    scene.run(deployment("slow", 2, cpu=1, terminationGracePeriodSeconds=HOUR), nodes, running(HOUR))
    scene.run(deployment("web", 2, cpu=3), nodes, running(DAY))
    scene.add_nodes(*map(node, nodes))

    assert scene.preempt(cpu=1) == ["web"]


def crashing_under_a_hard_pdb(scene, policy):
    scene.run(deployment("broken", 1, cpu=4, namespace="trusted"), ["n1"], crashing(HOUR))
    scene.add_budget(
        budget("broken", "trusted", minAvailable=1, unhealthyPodEvictionPolicy=policy), healthy=0
    )
    scene.add_nodes(node("n1"))


@pytest.mark.usefixtures("_disruption_controller")
def test_a_hard_pdb_with_always_allow_gives_up_a_pod_that_is_not_ready(scene):
    crashing_under_a_hard_pdb(scene, "AlwaysAllow")

    assert scene.preempt(cpu=2) == ["broken"]


@pytest.mark.usefixtures("_disruption_controller")
def test_a_hard_pdb_without_always_allow_keeps_a_pod_that_is_not_ready(scene):
    crashing_under_a_hard_pdb(scene, "IfHealthyBudget")

    [preemptor] = scene.add_preemptors(cpu=2)
    events = wait_for(lambda: our_events(scene.api, preemptor), "a refusal", 30)
    assert events[0]["reason"] == "PreemptionHeldBack"
    assert not scene.terminating()


def test_a_deployment_in_mid_rollout_is_one_service(scene):
    # Each ReplicaSet has one pod. If that were its service's last, the Job would go.
    web = deployment("web", 1, cpu=2)
    web["spec"]["minReadySeconds"] = HOUR  # the rollout waits this long before it stops the old pod
    web["spec"]["progressDeadlineSeconds"] = DAY
    [old] = scene.run(web, ["n1"], running(DAY))
    scene.api.patch(web, {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})
    [new] = scene.start("web", ["n2"], running(10 * MINUTE))
    assert old["metadata"]["ownerReferences"] != new["metadata"]["ownerReferences"]
    scene.run(job("batch", 1, cpu=2), ["n1"], running(4 * HOUR))
    scene.run(deployment("only", 1, cpu=1), ["n2"], running(MINUTE))
    scene.add_nodes(node("n1"), node("n2", cpu=3))

    assert scene.preempt(cpu=1) == ["web"]


@pytest.mark.parametrize(("other_is_ready", "victim"), [(True, "api"), (False, "batch")])
def test_a_replica_goes_before_a_long_job_only_if_the_other_is_ready(scene, other_is_ready, victim):
    scene.run(deployment("api", 2, cpu=2), ["n1"], running(HOUR))
    scene.start("api", ["small"], running(HOUR, ready=other_is_ready))
    scene.run(job("batch", 1, cpu=4), ["n2"], running(2 * HOUR))
    scene.add_nodes(node("n1"), node("n2"), node("small", cpu=2))

    assert scene.preempt(cpu=4) == [victim]


@pytest.mark.parametrize(
    ("free_cpus", "victims"),
    [((2, 2), ["web"] * 4), ((1, 0), ["batch"])],
    ids=["room for all", "room for one"],
)
def test_replicas_go_before_a_short_job_only_if_they_fit_elsewhere_together(scene, free_cpus, victims):
    # The Job costs more than four replicas that all move, and less than four of which three stay Pending.
    scene.run(deployment("web", 12, cpu=1), ["n1", "cordoned-1", "cordoned-2"] * 4, running(DAY))
    scene.run(job("batch", 1, cpu=4), ["n2"], running(8 * MINUTE))
    for on, free in zip(("n3", "n4"), free_cpus, strict=True):
        scene.api.create(build.pod(f"important-{on}", on, 4 - free, priority=2000, status=running(DAY)))
    cordoned = [node(name, unschedulable=True) for name in ("cordoned-1", "cordoned-2")]
    scene.add_nodes(*map(node, ("n1", "n2", "n3", "n4")), *cordoned)

    assert scene.preempt(cpu=4) == victims


def test_a_pdb_whose_status_lags_still_counts_an_eviction_after_a_restart(plane, sidecar, scene):
    # But for the PDB, a second replica would cost far less than the Job.
    nodes = ["n1", "n2", "n3", "n4"]
    pdb = budget("web", maxUnavailable=1)
    with plane.controllers("disruption"):
        scene.run(deployment("web", 4, cpu=4), nodes, running(HOUR))
        scene.run(job("batch", 1, cpu=4), ["n5"], running(3 * HOUR))
        scene.add_budget(pdb, healthy=4)
    scene.add_nodes(*map(node, nodes), node("n5"))

    [first] = scene.add_preemptors(cpu=4)
    assert list(map(app_of, wait_for(scene.terminating, "the first victim"))) == ["web"]
    wait_for(lambda: plane.api.get(first)["status"].get("nominatedNodeName"), "a nomination")
    sidecar.stop()
    sidecar.start()

    # The first victim stays until there is a second, since only its conditions show that it was evicted.
    scene.add_preemptors(cpu=4)
    wait_for(lambda: len(scene.terminating()) > 1, "the second victim")
    assert plane.api.get(pdb)["status"]["disruptionsAllowed"] == 1
    assert scene.finish() == ["batch", "web"]
