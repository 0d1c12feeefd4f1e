"""What each kind of workload loses. Nodes have 4 CPUs. The preemptor has priority 1000, and needs all 4."""

import pytest

from extender.kube.groups import GANG_KEYS, KUEUE_SERVING, LEADER_WORKER_SET, LEADER_WORKER_SIZE
from extender.kube.owner import read_owner
from extender.kube.pod import GAME_SERVER
from extender.preempt.record.losses import Losses, totals_of
from tests import agones, build
from tests.build import HOST, JOBSET, NOW, claim, expression, node, pod, reported, volume
from tests.scene import Scene

HOUR = 3600
UNREADY, CRASHING, PULLING = reported(False, HOUR), reported(False), reported(False, phase="Pending")
EVICTED = {"conditions": [{"type": each, "status": "True"} for each in ("Ready", "DisruptionTarget")]}
UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False"}]}


def it(cpu=4, **fields):
    """The pod that is in question. It is the youngest, so stock would take it."""
    return pod("it", "a", cpu, **{"age": 1} | fields)


def peers(count, on="elsewhere", **fields):
    return [pod(f"peer-{i}-{on}", on, **{"age": HOUR} | fields) for i in range(count)]


def goes(*objects, job_age, **policy):
    """True if `it` goes before a Job of this age."""
    job = pod("job", "b", 4, owner="Job/other", age=job_age)
    return "job" not in Scene(*objects, job, **policy).victims(cpu=4)


def losses(*objects, victims=("it",)):
    scene = Scene(*objects)
    found = Losses(scene.cluster, scene.protections, NOW)
    return list(found.of(build.record(pod("new")), map(scene.cluster.pod, victims)).values())


WEB, DB = {"owner": "ReplicaSet/web"}, {"owner": "StatefulSet/db"}


def revision(name):
    return {"owner": f"ReplicaSet/web-{name}", "labels": {"pod-template-hash": name}}


def in_group(key, **fields):
    return {"labels": {key: "g"}, **fields}


def lws(group):
    labels = {LEADER_WORKER_SET: "llm", "leaderworkerset.sigs.k8s.io/group-key": group}
    return {"owner": f"StatefulSet/llm-{group}", "labels": labels, "annotations": {LEADER_WORKER_SIZE: "2"}}


def ray(role):
    return {"owner": "RayCluster/ray", "labels": {"ray.io/cluster": "ray", "ray.io/node-type": role}}


OUTAGES = {
    "an only replica": ([it(**WEB)], "last-ready-pod"),
    "one of two": ([it(**WEB), *peers(1, **WEB)], None),
    "the other is not ready": ([it(**WEB), *peers(1, status=UNREADY, **WEB)], "last-ready-pod"),
    "the other is terminating": ([it(**WEB), *peers(1, due=600, **WEB)], "last-ready-pod"),
    "the other is being preempted": ([it(**WEB), *peers(1, status=EVICTED, **WEB)], "last-ready-pod"),
    "the other is pending": ([it(**WEB), *peers(1, None, **WEB)], "last-ready-pod"),
    "the other is in another namespace": ([it(**WEB), *peers(1, namespace="x", **WEB)], "last-ready-pod"),
    "it is down already": ([it(status=UNREADY, **WEB)], None),
    "a rollout": ([it(**revision("new")), *peers(1, **revision("old"))], None),
    "one of three members": ([it(**DB), *peers(2, **DB)], None),
    "the second of three": ([it(**DB), *peers(1, **DB), *peers(1, "x", due=20, **DB)], "majority"),
    "the third of five": (
        [it(**DB), *peers(2, **DB), *peers(2, None, status=UNSCHEDULABLE, **DB)],
        "majority",
    ),
    "its majority is gone already": ([it(**DB), *peers(1, **DB), *peers(3, "x", status=UNREADY, **DB)], None),
    "an operator's only pod": ([it(owner="Cluster/pg")], "last-ready-pod"),
    "a Job": ([it(owner="Job")], None),
    "a bare pod": ([it()], None),
    "a game server": ([agones.pod_of(agones.game_server("it", "Ready"), "a")], None),
    **{
        f"a replica that {key} has put in a group": (
            [it(**in_group(key, **DB)), *peers(2, **in_group(key, **DB))],
            None,
        )
        for key in GANG_KEYS[:7]
    },
    "a LeaderWorkerSet's only group": ([it(**lws("0")), *peers(3, **lws("0"))], "last-ready-pod"),
    "one of its two groups": ([it(**lws("0")), *peers(1, **lws("0")), *peers(2, "x", **lws("1"))], None),
    "its other group lacks a member": (
        [it(**lws("0")), *peers(1, **lws("0")), *peers(1, "x", **lws("1"))],
        "last-ready-pod",
    ),
    "its other group is being preempted": (
        [
            it(**lws("0")),
            *peers(1, **lws("0")),
            *peers(1, "x", **lws("1")),
            *peers(1, "y", status=EVICTED, **lws("1")),
        ],
        "last-ready-pod",
    ),
    "members that are not made again yet": (
        [it(**DB), *(pod(f"db-{i}", "x", **DB) for i in (3, 4))],
        "majority",
    ),
    "ordinals that start high": ([it(**DB), *(pod(f"db-{i}", "x", **DB) for i in (100, 101))], None),
    "a worker under a head that serves": (
        [it(restartPolicy="Never", **ray("worker")), *peers(1, **ray("head"))],
        None,
    ),
    "Ray's head": ([it(**ray("head")), *peers(3, **ray("worker"))], "last-ready-pod"),
    "Ray's worker": ([it(**ray("worker")), *peers(1, **ray("head"))], None),
}


@pytest.mark.parametrize(("objects", "outage"), OUTAGES.values(), ids=OUTAGES)
def test_what_is_an_outage_and_that_two_hours_of_work_go_first(objects, outage):
    assert losses(*objects)[0]["outage"] == outage
    assert goes(*objects, job_age=2 * HOUR) == (outage is None)


def test_an_outage_is_dear_but_finite_and_never_one_that_stock_avoids():
    assert goes(it(**WEB), job_age=100 * HOUR)
    assert not goes(it(age=200 * HOUR, **WEB), job_age=100 * HOUR)


def test_another_cost_is_not_held_to_stocks_outages():
    assert goes(it(3, age=200 * HOUR, **WEB), job_age=100 * HOUR, cost={"name": "fewest-pods"})


def test_a_lower_priority_still_goes_before_a_higher_whatever_it_loses():
    assert goes(it(priority=-1, **WEB), job_age=1)


def test_two_replicas_on_one_node_are_an_outage_together_and_it_counts_once():
    pair = it(2, **WEB), pod("twin", "a", 2, age=1, **WEB)
    assert [each["outage"] for each in losses(*pair, victims=("it", "twin"))] == [None, "last-ready-pod"]
    assert not goes(*pair, job_age=2 * HOUR)


@pytest.mark.parametrize(("ready", "down"), [(2, 0), (4, 3), (3, 0)])
def test_the_service_that_misses_a_replica_least_loses_one(ready, down):
    small = [it(**WEB), *peers(ready - 1, **WEB), *peers(down, "x", status=UNREADY, **WEB)]
    large = [pod(f"api-{i}", "y" if i else "b", 4, owner="ReplicaSet/api", age=HOUR) for i in range(4)]
    assert Scene(*small, *large).victims(cpu=4) == ["api-0"]


@pytest.mark.parametrize("fields", [WEB, DB], ids=["the last of two", "the majority of three"])
def test_a_pod_that_was_just_named_is_down_before_the_watch_shows_it(fields):
    members = it(**fields), pod("next", "b", 4, age=2, **fields), *peers(fields == DB, **fields)
    scene = Scene(node("c"), *members, pod("job", "c", 4, owner="Job", age=2 * HOUR))
    assert [scene.victims(name=name, cpu=4) for name in ("one", "two")] == [["it"], ["job"]]


def spark(role, **fields):
    return {"labels": {"spark-app-selector": "etl", "spark-role": role}, "restartPolicy": "Never"} | fields


EXECUTOR = {"owner": "Pod/it", "restartPolicy": "Never"}
# The fields of `it` and of its three peers, and whether those stop with it.
GROUPS = {
    "a pod that owns them": ({}, EXECUTOR, True),
    "an owner in another namespace": ({}, EXECUTOR | {"namespace": "other"}, False),
    "a driver, by its labels": (spark("driver"), spark("executor"), True),
    "an executor": (spark("executor"), spark("executor"), False),
    "the pod that submitted a driver": ({}, spark("driver", owner="Pod/it"), False),
    "Ray's head": (*(ray(role) | {"restartPolicy": "Never"} for role in ("head", "worker")), True),
    "Ray's worker": (*[ray("worker") | {"restartPolicy": "Never"}] * 2, False),
    "an executor in Volcano's group": (*[spark("executor", annotations={GANG_KEYS[2]: "g"})] * 2, False),
    "a pod that Kueue serves": (*[in_group(GANG_KEYS[6], annotations={KUEUE_SERVING: "true"})] * 2, False),
    "a launcher": (*[{"labels": {"training.kubeflow.org/job-name": "mpi"}}] * 2, True),
    "a JobSet's member": (*({"owner": f"Job/{name}", "labels": {JOBSET: "x"}} for name in "ab"), True),
    "a Job's pod": (*[{"owner": "Job/indexed"}] * 2, False),
    "a scheduling group": (*[{"schedulingGroup": {"podGroupName": "g"}}] * 2, True),
    "a workloadRef": (*[{"workloadRef": {"name": "w", "podGroup": "g"}}] * 2, True),
    "another replica of that": (
        *({"workloadRef": {"name": "w", "podGroup": "g", "podGroupReplicaKey": k}} for k in "01"),
        False,
    ),
    "a leader of a gang that it is not in": ({}, EXECUTOR | {"labels": {JOBSET: "x"}}, True),
}


@pytest.mark.parametrize(("own", "others", "stop"), GROUPS.values(), ids=GROUPS)
def test_a_pod_costs_the_work_of_those_that_stop_with_it(own, others, stop):
    objects = it(**own), *peers(3, cpu=4, priority=5000, **others)
    assert totals_of(losses(*objects))["coreHoursLost"] == pytest.approx(12 * stop, abs=0.01)
    assert goes(*objects, job_age=2 * HOUR) != stop


def test_a_driver_and_its_executor_on_one_node_lose_their_work_once():
    pods = it(1, age=HOUR), pod("executor", "a", 3, age=HOUR, **EXECUTOR)
    for victims in (("it", "executor"), ("executor", "it")):
        assert totals_of(losses(*pods, victims=victims))["coreHoursLost"] == 4
    assert [goes(*pods, job_age=HOUR + more) for more in (300, 500)] == [False, True]  # one more disruption


def test_the_last_two_groups_of_a_leader_worker_set_are_an_outage_together():
    groups = (
        it(2, **lws("0")),
        pod("twin", "a", 2, age=1, **lws("1")),
        *peers(1, **lws("0")),
        *peers(1, "x", **lws("1")),
    )
    assert [each["outage"] for each in losses(*groups, victims=("it", "twin"))] == [None, "last-ready-pod"]
    assert not goes(*groups, job_age=2 * HOUR)


def test_of_a_gang_the_pod_that_owns_the_others_goes_last():
    gang = {"labels": {JOBSET: "x"}, "age": HOUR}
    scene = Scene(it(1, **gang), pod("worker", "a", 3, **EXECUTOR | gang), pod("full", "b", 4, 5000))
    assert scene.victims(cpu=1) == ["worker"]


def test_one_of_a_stateful_pair_goes_before_an_only_replica():
    assert Scene(it(**WEB), pod("db", "b", 4, age=1, **DB), *peers(1, **DB)).victims(cpu=4) == ["db"]


def test_a_gangs_grace_period_is_waited_for_once():
    member = {"labels": {JOBSET: "x"}, "terminationGracePeriodSeconds": 600}
    decision = Scene(it(**member), *peers(9, **member)).decide({"a": ["it"]}, cpu=4)
    assert decision.cost_parts["it"]["grace period"] == 570


def test_a_gang_that_an_earlier_eviction_stopped_adds_no_more_work():
    member = {"labels": {JOBSET: "x"}, "cpu": 4, "age": HOUR}
    assert totals_of(losses(it(**member), *peers(1, status=EVICTED, **member)))["coreHoursLost"] == 0


@pytest.mark.parametrize(
    "fields",
    [
        {"owner": "Job", "status": PULLING},
        {"owner": "Job", "status": CRASHING, "terminationGracePeriodSeconds": 900},
        WEB | {"status": UNREADY},
    ],
    ids=["never started", "crashing", "serves nothing"],
)
def test_a_pod_that_serves_nothing_and_has_done_no_work_is_the_best_victim(fields):
    api = [pod(f"api-{i}", "x" if i else "b", 0.1, owner="ReplicaSet/api", age=1) for i in range(50)]
    scene = Scene(it(age=9 * HOUR, **fields), *api, pod("high", "b", 3.9, 5000), node("spare", 0.1))
    assert scene.victims({"a": ["it"], "b": ["api-0"]}, cpu=0.1) == ["it"]  # though the replica could move
    assert losses(it(age=9 * HOUR, **fields))[0]["workSeconds"] == 0


def test_work_counts_from_when_its_container_started():
    assert losses(it(owner="Job", age=9 * HOUR, status=reported(True, 60)))[0]["workSeconds"] == 60
    in_init = {"initContainerStatuses": reported(False, 90)["containerStatuses"]}
    assert losses(it(owner="Job", age=HOUR, status=PULLING | in_init))[0]["workSeconds"] == 90


@pytest.mark.parametrize(("state", "seconds"), [(None, 0), ("Ready", 0), ("Allocated", HOUR)])
def test_a_game_server_has_done_no_work_unless_it_is_known_to_be_in_a_match(state, seconds):
    server = agones.game_server("it", state)
    scene = Scene(agones.pod_of(server, "a", age=HOUR, restartPolicy="Never"))
    if state:
        scene.cluster.put(read_owner(GAME_SERVER, server, [("status", "state")]))
    found = Losses(scene.cluster, scene.protections, NOW)
    assert found.of(build.record(pod("new")), [scene.cluster.pod("it")])["it"]["workSeconds"] == seconds


def local_volume():
    persistent, bound = volume("data")
    persistent["spec"]["nodeAffinity"] = {"required": {"nodeSelectorTerms": [expression(HOST, "In", "a")]}}
    return persistent, bound


@pytest.mark.parametrize(
    "fields",
    [
        {"volumes": claim("data")},
        {"volumes": [{"name": "cache", "emptyDir": {}}]},
        {"volumes": [{"name": "scratch", "ephemeral": {}}]},
        {"terminationGracePeriodSeconds": 300},
    ],
    ids=["a local volume", "an emptyDir", "an ephemeral volume", "a long grace period"],
)
def test_of_two_like_pods_the_plain_one_goes(fields):
    assert goes(it(owner="Job", age=HOUR), *local_volume(), job_age=HOUR + 60)
    assert not goes(it(owner="Job", age=HOUR, **fields), *local_volume(), job_age=HOUR + 60)


def test_a_grace_period_of_centuries_does_not_level_the_other_costs():
    slow = pod("slow", "c", 4, age=1, terminationGracePeriodSeconds=2**62)
    assert not goes(node("c"), slow, it(owner="Job", age=HOUR + 1), job_age=HOUR)


def movers(room, *more):
    """Four replicas of large services, any one of which fits on the spare node."""
    services = [{"owner": f"ReplicaSet/s{i}"} for i in range(4)]
    others = [pod(f"s{i}-{n}", "x", **each) for i, each in enumerate(services) for n in range(50)]
    own = [pod(f"s{i}", "a", 1, age=1, **each) for i, each in enumerate(services)]
    scene = Scene(*own, *others, node("spare", room), pod("job", "b", 4, owner="Job", age=60), *more)
    return scene.victims({"a": [f"s{i}" for i in range(4)], "b": ["job"]}, cpu=4) != ["job"]


def test_victims_cannot_all_move_into_the_same_room():
    assert [movers(room) for room in (1, 2, 3.9)] == [False, False, True]


def test_nor_into_room_that_the_queue_or_an_earlier_victims_replacement_will_take():
    assert not movers(3.9, pod("queued", None, 2))
    assert not movers(3.9, pod("member", "x", 2, status=EVICTED, due=20, **DB))
    assert movers(3.9, pod("too-large", None, 5), pod("stuck", None, 2, status=UNSCHEDULABLE))


def test_a_plugin_can_weigh_outages_and_room_with_the_same_facts(tmp_path):
    outage = "view.per_ready_pod_lost(lambda nth: nth == view.outage_at)"
    body = f"return {{'size': view.node_share(), 'outage': {outage}}}"
    policy = {"folder": tmp_path, "cost": {"name": build.plugin(tmp_path / "mine.py", body, "cost")}}
    pair = it(1.5, **WEB), pod("twin", "a", 1.5, **WEB)
    assert [goes(*pair, *peers(others, **WEB), job_age=1, **policy) for others in (0, 1)] == [False, True]
