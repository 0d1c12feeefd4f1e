"""What `explain -f` makes of each kind: the right pods, or the reason why they cannot be told."""

import json

import pytest
import yaml

from extender.kube.groups import gang_of
from extender.kube.schema import InputError
from extender.tools import state
from extender.tools.explain.manifest import read_manifest
from tests.build import namespace, node, pod

SIZED = {"name": "c", "resources": {"requests": {"cpu": 1, "memory": "1Gi"}}}
T = {"spec": {"containers": [SIZED]}}
UNSIZED = {"spec": {"containers": [{"name": "c"}]}}
MIN_MEMBER = "scheduling.volcano.sh/group-min-member"


def made(api_version, kind, annotations=None, **spec):
    metadata = {"name": "x", "annotations": annotations}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def job_set(annotations=None, replicas=2, **job):
    jobs = [{"name": "w", "replicas": replicas, "template": {"spec": {"template": T, **job}}}]
    return made("jobset.x-k8s.io/v1alpha2", "JobSet", annotations, replicatedJobs=jobs)


def leader_worker_set(annotations=None, **more):
    group = {"size": 4, "workerTemplate": T, **more}
    return made(
        "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", annotations, replicas=7, leaderWorkerTemplate=group
    )


def ray(**worker):
    return {"headGroupSpec": {"template": T}, "workerGroupSpecs": [{"template": T, **worker}]}


def volcano(**spec):
    tasks = [{"replicas": 1, "template": T}, {"replicas": 5, "minAvailable": 2, "template": T}]
    return made("batch.volcano.sh/v1alpha1", "Job", tasks=tasks, **spec)


def torch(**spec):
    roles = {"Master": {"template": T}, "Worker": {"replicas": 3, "template": T}}
    return made("kubeflow.org/v1", "PyTorchJob", pytorchReplicaSpecs=roles, **spec)


def kserve(**predictor):
    return made("serving.kserve.io/v1beta1", "InferenceService", predictor=predictor)


def annotated(**annotations):
    return T | {"metadata": {"annotations": annotations}}


@pytest.fixture
def read(tmp_path):
    (tmp_path / "snapshot").write_text(json.dumps([namespace("default"), node("a")]))
    cluster = state.from_snapshot(tmp_path / "snapshot", None)

    def read(*objects):
        (tmp_path / "manifest").write_text(yaml.safe_dump_all(objects, sort_keys=False))
        return read_manifest(tmp_path / "manifest", None, cluster)[0]

    return read


MPI = {"Launcher": {"template": T}, "Worker": {"template": T}}


@pytest.mark.parametrize(
    ("manifest", "counts"),
    [
        (made("apps/v1", "Deployment", template=T), [1]),
        (made("apps/v1", "StatefulSet", replicas=0, template=T), [0]),
        (made("batch/v1", "Job", parallelism=5, template=T), [5]),
        (made("batch/v1", "Job", parallelism=5, completions=2, template=T), [2]),
        (made("batch/v1", "Job", completions=9, template=T), [1]),
        (made("batch/v1", "CronJob", jobTemplate={"spec": {"parallelism": 3, "template": T}}), [3]),
        (job_set(parallelism=4, completions=3), [6]),
        (leader_worker_set(), [4]),
        (leader_worker_set(leaderTemplate=T), [3, 1]),
        (torch(), [1, 3]),
        (made("kubeflow.org/v2beta1", "MPIJob", mpiReplicaSpecs=MPI), [1, 0]),
        (volcano(), [1, 5]),
        (made("ray.io/v1", "RayCluster", **ray(replicas=9, maxReplicas=3, numOfHosts=2)), [1, 6]),
        (made("ray.io/v1", "RayJob", rayClusterSpec=ray(minReplicas=2), submitterPodTemplate=T), [1, 2, 1]),
        (made("ray.io/v1", "RayService", rayClusterConfig=ray(replicas=2, suspend=True)), [1, 0]),
        (made("argoproj.io/v1alpha1", "Rollout", replicas=4, template=T), [4]),
        (made("apps.kruise.io/v1alpha1", "CloneSet", replicas=4, template=UNSIZED, minReadySeconds=1), [4]),
        (made("agones.dev/v1", "Fleet", replicas=8, template={"spec": {"template": T}}), [8]),
        (
            made(
                "serving.knative.dev/v1",
                "Service",
                template=annotated(**{"autoscaling.knative.dev/min-scale": "3"}),
            ),
            [3],
        ),
        (kserve(containers=[SIZED], minReplicas=2), [2]),
    ],
    ids=lambda each: each["kind"] if isinstance(each, dict) else None,
)
def test_each_template_has_the_number_of_pods_that_its_controller_makes(read, manifest, counts):
    assert [each.count for each in read(manifest)] == counts


def values(subject):
    return dict(subject.incoming.pod.labels + subject.incoming.pod.annotations)


@pytest.mark.parametrize(
    ("manifest", "key", "more"),
    [
        (job_set(), "jobset.sigs.k8s.io/jobset-name", {}),
        (torch(), "training.kubeflow.org/job-name", {MIN_MEMBER: None}),
        (torch(elasticPolicy={"minReplicas": 2}), "training.kubeflow.org/job-name", {MIN_MEMBER: "2"}),
        (
            leader_worker_set(leaderTemplate=T),
            "leaderworkerset.sigs.k8s.io/group-key",
            {"leaderworkerset.sigs.k8s.io/size": "4"},
        ),
        (volcano(), "scheduling.k8s.io/group-name", {MIN_MEMBER: "3"}),
        (volcano(minAvailable=4), "scheduling.k8s.io/group-name", {MIN_MEMBER: "4"}),
    ],
)
def test_an_objects_pods_are_one_gang_and_another_objects_are_another(read, manifest, key, more):
    subjects = read(manifest, manifest | {"metadata": {"name": "other"}})
    gangs = [gang_of(each.incoming.pod, values(each), ()) for each in subjects]
    half = len(gangs) // 2
    assert gangs == [gangs[0]] * half + [gangs[-1]] * half
    assert (gangs[0].key, gangs[0] != gangs[-1]) == (key, True)
    assert all(values(each).get(name) == value for each in subjects for name, value in more.items())
    assert len({each.incoming.pod.uid for each in subjects}) == len(subjects)


def test_a_pod_keeps_its_templates_annotations_as_text(read):
    [subject] = read(made("apps/v1", "Deployment", template=annotated(a="b", port=80, on=True)))
    assert dict(subject.incoming.pod.annotations) == {"a": "b", "port": "80", "on": "true"}


def test_a_volcano_job_hands_its_class_scheduler_and_claims_to_its_pods(read):
    high = {"kind": "PriorityClass", "metadata": {"name": "high"}, "value": 70}
    first = read(volcano(priorityClassName="high", volumes=[{"volumeClaimName": "data"}]), high)[
        0
    ].incoming.pod
    assert (first.priority, first.scheduler, first.claims) == (70, "volcano", ("data",))


@pytest.mark.parametrize(("options", "cpu"), [({}, 1500), ({"resources": {"limits": {"cpu": 2}}}, 3000)])
def test_rays_autoscaler_runs_in_the_head(read, options, cpu):
    cluster = made(
        "ray.io/v1", "RayCluster", enableInTreeAutoscaling=True, autoscalerOptions=options, **ray()
    )
    assert [dict(each.incoming.pod.requests)["cpu"] for each in read(cluster)] == [cpu, 1000]


def test_a_game_servers_static_port_keeps_it_from_another(explain):
    ports = [{"portPolicy": "Static", "hostPort": 7000}, {"containerPort": 7001}]
    fleet = made("agones.dev/v1", "Fleet", template={"spec": {"ports": ports, "template": T}})
    found = explain([node("a"), node("b")], "--replicas=3", "-o", "json", manifest=[fleet])
    assert (found["ours"]["placed"], found["ours"]["leftOver"]) == (2, 1)
    assert any("SDK sidecar" in each for each in found["notes"])


@pytest.mark.parametrize(
    ("manifest", "says"),
    [
        (
            made("sparkoperator.k8s.io/v1beta2", "SparkApplication", driver={"cores": 48, "template": T}),
            "SparkApplication/x: Spark makes its pods",
        ),
        (made("flink.apache.org/v1beta1", "FlinkDeployment", podTemplate=T), "Flink makes its pods"),
        (made("trainer.kubeflow.org/v1alpha1", "TrainJob", trainer={"numNodes": 2}), "spec.runtimeRef"),
        (kserve(model={"runtime": "vllm"}, containers=[SIZED]), "from the ServingRuntime 'vllm'"),
        (kserve(sklearn={"storageUri": "s3://m"}), "from a ServingRuntime"),
        (kserve(containers=[{"name": "c"}]), "state cpu and memory"),
        (made("argoproj.io/v1alpha1", "Rollout", workloadRef={"name": "w"}), "spec.workloadRef"),
        (made("argoproj.io/v1alpha1", "Rollout", workloadRef={"name": "w"}, template={}), "spec.workloadRef"),
        (made("ray.io/v1", "RayJob", clusterSelector={"a": "b"}), "a RayCluster that exists"),
        (job_set({"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"}), "an affinity of its own"),
        (leader_worker_set({"leaderworkerset.sigs.k8s.io/exclusive-topology": "rack"}), "an affinity of"),
        (job_set(replicas="two"), "replicatedJobs[0].replicas: 'two' is not a count"),
        (job_set(parallelism=-1), "spec.parallelism: '-1' is not a count"),
        (made("a.io/v1", "Db", main={"cores": 48, "template": T}), "Db.spec.main.cores is outside"),
        (made("a.io/v1", "Db", resources={"limits": {"a.io/gpu": 1}}, template=T), "a.io/gpu is outside"),
        (made("a.io/v1", "Db", nodeSelector={"disk": "ssd"}, template=T), "nodeSelector.disk is outside"),
        (made("a.io/v1", "Db", plan="large", template=UNSIZED), "another field, such as Db.spec.plan"),
        (job_set() | {"kind": "JobSet."}, "'JobSet.' is not a kind"),
        (job_set() | {"metadata": None}, "JobSet: metadata.name is required"),
        (made("a.io/v1", "Db", plan="large"), "If a controller makes pods for Db"),
    ],
)
def test_pods_that_cannot_be_told_get_the_reason(read, manifest, says):
    with pytest.raises(InputError) as caught:
        read(manifest)
    assert says in str(caught.value)


def test_an_unknown_kinds_whole_template_is_taken_as_written_and_a_note_says_so(read):
    beside = {"storage": {"resources": {"requests": {"storage": "1Gi"}}}, "targetCPUUtilization": 80}
    for manifest in (
        made("a.io/v1", "Db", template=T, **beside),
        made("a.io/v1", "Db", template=UNSIZED, replicas=2),
    ):
        [subject] = read(manifest)
        assert "template as written" in subject.notes[0]


def test_a_kind_that_cannot_be_told_leaves_the_others_their_answers(explain):
    spark = made("sparkoperator.k8s.io/v1beta2", "SparkApplication", driver={"template": T})
    said = explain([node("a")], manifest=[spark, pod("new", cpu=1)])
    assert "This was left out: SparkApplication/x: Spark" in said
    assert "fits on 1 of 1" in said


@pytest.mark.parametrize(
    ("manifest", "size"),
    [
        (job_set(parallelism=3), 3),
        (leader_worker_set(), 4),
        (made("ray.io/v1", "RayCluster", workerGroupSpecs=[{"numOfHosts": 2, "template": T}]), 2),
    ],
)
def test_a_replica_can_be_several_pods(explain, manifest, size):
    found = explain([node("a", 16)], "--replicas=3", "-o", "json", manifest=[manifest])
    assert (found["podsPerReplica"], found["ours"]["placed"]) == (size, 3 * size)
    assert "at most 5,000 pods" in explain([node("a")], "--replicas=2501", manifest=[manifest], fails=True)


def test_the_pods_that_a_custom_kind_already_has_count_towards_the_total(explain):
    def member(name, of):
        labels = {"jobset.sigs.k8s.io/jobset-name": of, "jobset.sigs.k8s.io/replicatedjob-name": "w"}
        return pod(name, "a", 1, labels=labels)

    cluster = [node("a", 16), member("p", "x"), member("q", "x"), member("r", "other")]
    found = explain(cluster, "--replicas=3", "-o", "json", manifest=[job_set(parallelism=2)])
    assert (found["running"], found["ours"]["placed"]) == (1, 4)
