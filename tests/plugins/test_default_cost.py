"""The default cost, and paying for gangs. Nodes have 4 CPUs, and the preemptor has priority 1000."""

import random
from collections import Counter

import pytest

from extender.cache.storage import ints
from extender.policy.cost_inputs import CHECKPOINT, DELETION_COST
from extender.policy.plugins.choice import PluginError
from extender.policy.plugins.victims_view import VictimsView
from extender.policy.workloads import Workloads
from extender.preempt.record.losses import Losses
from scoring.plugins import Part
from scoring.plugins.costs import default
from tests import build
from tests.build import GPU, NOW, name_of, node, pod, timestamp
from tests.scene import Scene

SERVICE, JOB, HOUR = {"owner": "ReplicaSet"}, {"owner": "Job"}, 3600
# The service's other replicas, so that it hardly misses one or two.
OTHERS = [pod(f"replica-{i}", "elsewhere", priority=5000, **SERVICE) for i in range(100)]
TRUSTED = {"trustedNamespaces": ["train"]}


def saved(text, namespace="train"):
    return JOB | {"age": 9 * HOUR, "namespace": namespace, "annotations": {CHECKPOINT: text}}


def costing(amount, **fields):
    return {"namespace": "train", "annotations": {DELETION_COST: str(amount)}, **fields}


# The pod that goes, and the one that stays.
PAIRS = {
    "an old service before a young Job": (SERVICE | {"age": 99 * HOUR}, JOB | {"age": 60}),
    "a large new Job before a small old one": (JOB | {"age": 60}, JOB | {"age": HOUR, "cpu": 3}),
    "a service before a pod that nothing replaces": (SERVICE | {"age": HOUR}, {"age": 60}),
    "a service before an operator's pod that runs to completion": (
        SERVICE | {"age": HOUR},
        {"owner": "Workflow", "age": 60, "restartPolicy": "Never"},
    ),
    "a Job that has just saved": (saved(timestamp(-60)), JOB | {"age": HOUR}),
    "in any namespace": (saved(timestamp(-60), "default"), JOB | {"age": HOUR}),
    "a checkpoint from before its start": (saved(timestamp(-HOUR)) | {"age": 60}, JOB | {"age": 120}),
    "a lower deletion cost, however old": (costing(-1, age=999 * HOUR, **JOB), SERVICE | {"age": 1}),
    "none before a higher one, however old": (JOB | {"age": 999 * HOUR}, costing(1, age=1, **SERVICE)),
    "any cost before a higher priority": (costing(2**31 - 1, age=10**8), costing(-(2**31), priority=1)),
}


@pytest.mark.parametrize(("goes", "stays"), PAIRS.values(), ids=PAIRS)
def test_which_of_two_goes(goes, stays):
    for here, there in ("ab", "ba"):
        pods = pod("goes", here, **{"cpu": 4} | goes), pod("stays", there, **{"cpu": 4} | stays)
        assert Scene(*pods, *OTHERS, **TRUSTED).victims(cpu=4) == ["goes"]


HALVES = [pod(f"half-{i}", "b", 2, **SERVICE) for i in range(2)] + OTHERS


@pytest.mark.parametrize(
    ("whole", "room", "args", "evicted"),
    [
        (SERVICE, 0, {}, 1),
        (SERVICE, 2, {}, 2),
        (SERVICE, 4, {}, 1),
        (SERVICE, 2, {"waitSeconds": 0}, 1),
        (JOB | {"age": HOUR}, 0, {}, 2),
        (JOB | {"age": HOUR}, 0, {"disruptionSeconds": 2 * HOUR}, 1),
    ],
)
def test_two_pods_go_for_one_only_to_save_work_or_waiting(whole, room, args, evicted):
    spare = node("spare", room, labels={"pool": "spare"})
    scene = Scene(pod("whole", "a", 4, **whole), *HALVES, spare, cost={"name": "default", "args": args})
    assert len(scene.victims({"a": ["whole"], "b": ["half-0", "half-1"]}, cpu=4)) == evicted


def view_of(scene, names):
    rows = ints(scene.cluster.pods.rows[name] for name in names)
    return VictimsView(Workloads(scene.cluster, scene.protections, NOW), build.record(pod("new")), rows)


@pytest.mark.parametrize(
    "text",
    [
        "2025-06-15T15:05:40Z",
        " 2025-06-15t15:05:40z\n",
        "2025-06-15 17:05:40+02:00",
        "2025-06-15T15:05:40.000000000Z",
        "20250615T150540Z",
        str(NOW - 60),
        f"{NOW - 60}.0",
    ],
)
def test_a_checkpoint_as_programs_write_it(text):
    scene = Scene(pod("job", "a", **saved(text)), **TRUSTED)
    assert view_of(scene, ["job"]).since_checkpoint.tolist() == [60]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2025-06-15T15:05:41", "has no time zone"),
        ("06/07/2025", "is not a time such as"),
        ("nan", "is not a time such as"),
        (str(1000 * NOW), "is in the future"),
        (timestamp(HOUR), "is in the future"),
    ],
)
def test_a_checkpoint_that_is_no_past_time_is_ignored_with_a_warning(text, cause, caplog):
    scene = Scene(pod("job", "a", **saved(text)), **TRUSTED)
    assert [view_of(scene, ["job"]).since_checkpoint.tolist() for _ in range(2)] == [[9 * HOUR]] * 2
    assert [cause in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("seed", range(5))
def test_deletion_cost_orders_pods_of_one_size_and_changes_no_other_pod(seed):
    rng = random.Random(seed)
    for _ in range(20):
        traits = [
            (rng.choice([0.5, 1]), rng.choice([0, 10]), rng.choice([0, 0, -(2**31), -1, 1, 2, 2**31 - 1]))
            for _ in range(12)
        ]
        pods = [
            pod(str(i), "a", cpu, priority, **costing(asked, age=rng.choice([1, 1, 500, 10**8])))
            for i, (cpu, priority, asked) in enumerate(traits)
        ]
        parts = default(view_of(Scene(*pods, **TRUSTED), map(name_of, pods)))
        costs = sum(each for each in parts.values() if not isinstance(each, Part))
        for i, one in enumerate(traits):
            assert costs[i] > 0
            assert one[2] or parts["deletion cost"][i] == 0
            dearer = [j for j, other in enumerate(traits) if one[:2] == other[:2] and one[2] < other[2]]
            assert (costs[i] < costs[dearer]).all()


def member(name, on, cpu=2, key="scheduling.x-k8s.io/pod-group", **fields):
    return pod(name, on, cpu, namespace="train", labels={key: name[0]}, **JOB | {"age": HOUR} | fields)


def three_gangs(**fields):
    """x is all on one node, and is the oldest. y and z share two others."""
    places = {"y0": "b", "z0": "b", "y1": "c", "z1": "c"}
    whole = [member(name, "a", age=HOUR + 300, **fields) for name in ("x0", "x1")]
    return node("c"), *whole, *(member(name, on, **fields) for name, on in places.items())


@pytest.mark.parametrize("cost", ["default", "fewest-pods", "work-lost"])
def test_one_whole_gang_goes_before_a_part_of_two(cost):
    assert Scene(*three_gangs(), cost={"name": cost}, **TRUSTED).victims(cpu=4) == ["x0", "x1"]


@pytest.mark.parametrize(
    "key",
    [
        "jobset.sigs.k8s.io/jobset-name",
        "training.kubeflow.org/job-name",
        "leaderworkerset.sigs.k8s.io/group-key",
        "kueue.x-k8s.io/pod-group-name",
    ],
)
def test_gangs_are_known_by_their_own_labels_in_every_namespace(key):
    assert Scene(*three_gangs(key=key)).victims(cpu=4) == ["x0", "x1"]


def test_a_small_launcher_costs_its_whole_gang_even_the_pods_that_cannot_be_evicted():
    worker = member("x-worker", "c", 4, priority=5000, requests={GPU: "4"}, age=9 * HOUR)
    pods = member("x-launcher", "a", 3, age=1), pod("single", "b", 4, age=2 * HOUR, **JOB), worker
    assert Scene(node("c", resources={GPU: "4"}), *pods, **TRUSTED).victims() == ["single"]


def test_the_parts_of_a_gang_are_on_its_first_victim():
    decision = Scene(*three_gangs(), **TRUSTED).decide(cpu=4)
    parts = {uid: +Counter(each) for uid, each in decision.cost_parts.items()}
    assert parts == {"x0": {"disruption": 860, "work lost": 3900, "waiting": 1800}, "x1": {}}


def test_the_next_preemptor_takes_the_rest_of_a_gang_that_the_last_one_stopped():
    single = pod("single", "c", 4, age=HOUR + 60, **JOB)
    scene = Scene(node("c"), member("x0", "a", 4), member("x1", "b", 4), single, **TRUSTED)
    assert scene.victims({"a": ["x0"]}, "first", cpu=4) == ["x0"]
    assert scene.victims(name="second", cpu=4) == ["x1"]


@pytest.mark.parametrize(
    ("condition", "due", "evicted"),
    [("DisruptionTarget", 30, "x1"), ("Ready", 30, "single"), ("DisruptionTarget", -600, "single")],
)
def test_a_gang_is_lost_while_a_member_is_being_evicted_and_not_when_it_shrinks(condition, due, evicted):
    leaving = member("x0", "a", 1, due=due, status={"conditions": [{"type": condition, "status": "True"}]})
    gang = leaving, member("x1", "b", 4), member("x2", "d", 4, priority=5000)
    others = node("c"), node("d"), pod("high", "a", 3, 5000), pod("single", "c", 4, age=HOUR + 60, **JOB)
    assert Scene(*gang, *others, **TRUSTED).victims(cpu=4) == [evicted]


def test_a_gang_that_is_losing_a_pod_may_live_on_so_its_others_keep_their_own_costs():
    leaving = member(
        "x0", "c", due=30, status={"conditions": [{"type": "DisruptionTarget", "status": "True"}]}
    )
    pods = leaving, member("x-head", "a", 4, age=24 * HOUR), pod("service", "b", 4, **SERVICE)
    assert Scene(*pods, *OTHERS, **TRUSTED).victims(cpu=4) == ["service"]


@pytest.mark.parametrize("cost", ["default", "fewest-pods"])
def test_within_a_gang_the_fewest_go_and_then_the_lower_deletion_cost(cost):
    def asking(name, cpu, amount, age):
        return member(name, "a", cpu, annotations={DELETION_COST: str(amount)}, age=age)

    pods = asking("x-dear", 1.5, 1000, 1), asking("x-cheap", 1.5, -1000, HOUR)
    small = (asking(f"x{i}", 0.5, -2000, 1) for i in range(2))
    assert Scene(*pods, *small, cost={"name": cost}, **TRUSTED).victims(cpu=1) == ["x-cheap"]


def test_one_pods_absurd_request_does_not_level_the_other_costs():
    absurd = pod("absurd", "b", 0, 500, requests={GPU: str(2**50)}, age=HOUR)
    scene = Scene(pod("job", "a", 4, age=5 * HOUR, **JOB), *HALVES, absurd)
    assert scene.victims(cpu=4) == ["half-0", "half-1"]


def test_a_pod_that_is_seen_before_its_node_changes_nothing():
    scene = Scene(pod("job", "a", 4, age=HOUR, **JOB), pod("service", "b", 4, **SERVICE), *OTHERS)
    assert view_of(scene, ["job"]).fits_elsewhere.tolist() == [False]
    scene.put(pod("early", "not-yet"))
    assert scene.victims() == ["service"]


def test_a_loss_has_only_the_resources_that_nodes_have():
    scene = Scene(pod("it", "a", 1, requests={"example.com/made-up": "1", GPU: "2"}))
    losses = Losses(scene.cluster, scene.protections, NOW)
    losses = losses.of(build.record(pod("new")), [scene.cluster.pod("it")])
    assert losses["it"]["requests"] == {"cpu": 1000, GPU: 2}


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        ("{}", "returned 0 parts"),
        ("{str(i): view.runtime for i in range(17)}", "returned 17 parts"),
        ("{'a': view.runtime, 'b': 1}", r"returned shape \(\)"),
        ("{'a': view.runtime, 'b': view.runtime - 1}", "returned a negative cost"),
        ("{'a': view.runtime + 1, 'b': view.if_no_room_left(view.runtime - 1)}", "returned a negative cost"),
        ("view.per_ready_pod_lost(lambda nth: 1)", r"returned shape \(\)"),
        ("{'a': view.runtime + np.inf, 'b': view.runtime - np.inf}", "returned NaN or infinity"),
    ],
)
def test_bad_parts_are_a_failure(tmp_path, result, cause):
    name = build.plugin(tmp_path / "mine.py", f"return {result}", "cost")
    with pytest.raises(PluginError, match=cause):
        Scene(pod("old", "a", 4), pod("older", "b", 4), folder=tmp_path, cost={"name": name}).decide()
