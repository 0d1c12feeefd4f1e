"""What the chart makes of its values. These need helm, and no control plane."""

import json
import tomllib

import pytest
import yaml

from extender.model.scoring_config import read_scoring
from extender.policy.file import parse
from extender.tools.doctor.wiring import faults
from extender.tools.scheduler_config.scoring import query_of
from loadtests.rig.reprieve import scheduler_config
from tests.build import DEPLOY
from tests.e2e.helm import CHART, IMAGE, containers, rendered, run


def test_it_passes_lint():
    assert "0 chart(s) failed" in run("helm", "lint", "--strict", CHART, IMAGE).stdout


def test_its_version_is_the_packages():
    version = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]["version"]
    assert containers(rendered())["reprieve"]["image"] == f"registry.example/kube-reprieve:{version}"


def test_the_default_policy_only_watches():
    text = rendered()["ConfigMap", "reprieve-policy"]["data"]["policy.yaml"]
    assert parse(text.encode()).policy.preemption.mode == "shadow"


@pytest.mark.parametrize(
    ("value", "user"),
    [
        ("=null", {"runAsUser": 65532, "runAsGroup": 65532}),  # as with --reuse-values from an older chart
        (".runAsNonRoot=true", {}),
        (".runAsUser=1000660000", {"runAsUser": 1000660000}),
        (".runAsNonRoot=false", {"runAsNonRoot": False}),
    ],
)
def test_the_security_context_can_leave_the_user_to_the_cluster(value, user):
    spec = rendered(f"--set=podSecurityContext{value}")["Deployment", "reprieve"]["spec"]["template"]["spec"]
    assert (
        spec["securityContext"] == {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}} | user
    )


def test_its_options_are_those_of_scheduler_config(tmp_path):
    more = {"clientConnection": {"qps": 200}}
    values = {"schedulerName": "1.10", "candidatePercentage": 0, "scheduler": {"config": more}}
    (tmp_path / "values.yaml").write_text(json.dumps(values))
    text = rendered("-f", tmp_path / "values.yaml")["ConfigMap", "reprieve-scheduler"]["data"][
        "scheduler.yaml"
    ]
    printed = scheduler_config("http://127.0.0.1:8888", "--scheduler-name=1.10", "--candidate-percentage=0")
    lease = {"leaderElect": True, "resourceNamespace": "default", "resourceName": "reprieve"}
    assert yaml.safe_load(text) == printed | more | {"leaderElection": lease}


@pytest.mark.parametrize("profile", ["guard", "score", "offload"])
def test_the_sidecars_role_is_the_published_one_less_what_the_profile_never_uses(profile):
    published = yaml.safe_load((DEPLOY / "rbac.yaml").read_text())["rules"]
    for_offload = {"services", "replicasets"}
    unused = {"tokenreviews", "subjectaccessreviews"} | (set() if profile == "offload" else for_offload)
    used = [each for each in published if unused.isdisjoint(each["resources"])]
    assert rendered(f"--set=profile={profile}")["ClusterRole", "reprieve-sidecar"]["rules"] == used


@pytest.mark.parametrize("profile", ["guard", "score", "offload"])
def test_the_admins_scoring_reaches_whoever_scores(tmp_path, profile):
    enabled = [{"name": "ImageLocality", "weight": 9}, {"name": "InterPodAffinity", "weight": 4}]
    score = {"enabled": enabled, "disabled": [{"name": "TaintToleration"}]}
    packing = [{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}]
    values = {"profile": profile, "scheduler": {"score": score, "pluginConfig": packing}}
    (tmp_path / "values.yaml").write_text(json.dumps(values))
    objects = rendered("-f", tmp_path / "values.yaml", "--kube-version=v1.33.4-gke.1")
    config = yaml.safe_load(objects["ConfigMap", "reprieve-scheduler"]["data"]["scheduler.yaml"])
    [ours], found = config["extenders"], read_scoring(config["profiles"][0])
    assert list(faults(config, ours)) == []
    assert (found.weights["ImageLocality"], found.weights["TaintToleration"], found.strategy) == (9, 0, 1)
    assert (found.weights["InterPodAffinity"] if profile == "guard" else ours["weight"]) == 4
    if profile == "offload":
        assert query_of(ours).config_of("kube-reprieve", 34) == found._replace(minor_version=33)


def test_the_sidecar_may_read_the_owners_that_the_values_name():
    def rules(value):
        return rendered(f"--set=ownerResources={value}")["ClusterRole", "reprieve-sidecar"]["rules"]

    usual = rules("null")  # as with --reuse-values, from a chart that lacked the value
    assert rules("{gameservers.agones.dev,replicationcontrollers}") == usual + [
        {"apiGroups": [group], "resources": [plural], "verbs": ["get", "list", "watch"]}
        for group, plural in (("agones.dev", "gameservers"), ("", "replicationcontrollers"))
    ]


@pytest.mark.parametrize(("version", "counted"), [("v1.31.4", False), ("v1.32.0-eks-2d5f260", True)])
def test_volume_attachments_are_read_only_where_the_scheduler_counts_them(version, counted):
    rules = rendered(version=version)["ClusterRole", "reprieve-sidecar"]["rules"]
    assert any("volumeattachments" in each["resources"] for each in rules) == counted


@pytest.mark.parametrize("version", ["v1.31.4", "v1.31.4-eks-2d5f260", "v1.31.4-gke.1256000", "v1.31.4+k3s1"])
def test_the_scheduler_has_the_clusters_version(version):
    image = containers(rendered(version=version))["kube-scheduler"]["image"]
    assert image == "registry.k8s.io/kube-scheduler:v1.31.4"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffkind: Policy\r\n# é\r\n",
        "---\na: '{{ .Release.Name }}'\n---\nkind: Secret\n\n\n",
        "  indented\n\ttabbed  \nno end",
    ],
)
def test_files_arrive_byte_for_byte(tmp_path, text):
    path = tmp_path / "file"
    path.write_bytes(text.encode())
    objects = rendered(f"--set-file=policy={path}", rf"--set-file=plugins.z\.py={path}")
    assert objects["ConfigMap", "reprieve-policy"]["data"] == {"policy.yaml": text, "z.py": text}


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_a_file_that_a_config_map_would_damage_is_refused(tmp_path, encoding):
    (tmp_path / "file").write_text("# café", encoding=encoding)
    with pytest.raises(RuntimeError, match=r"policy\.yaml is not UTF-8"):
        rendered(f"--set-file=policy={tmp_path}/file")


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("image.repository=", "image.repository is required"),
        ("profile=gaurd", "guard.*score.*offload"),
        ("profil=score", "profil"),
        ("schedulerName=default-scheduler", "would race"),
        ('schedulerName=a"b', "schedulerName"),
        ("policy=", "policy"),
        ("ownerResources={*.agones.dev}", "ownerResources"),
        ("ownerResources={agones.dev/v1}", "ownerResources"),
        ("policy=null", "policy"),
        ("policy.kind=Policy", "string"),
        ("plugins.mine.py=text", "string"),
        (r"plugins.a/b\.py=text", "a/b.py"),
        (r"plugins.policy\.yaml=text", "the policy's own name"),
        ("scheduler.config.extenders=none", "cannot have extenders"),
    ],
)
def test_a_bad_value_is_named(option, cause):
    with pytest.raises(RuntimeError, match=cause):
        rendered(f"--set={option}")


def test_an_older_cluster_is_refused():
    with pytest.raises(RuntimeError, match="kubeVersion"):
        rendered(version="1.29.9")


def test_it_renders_the_same_twice_and_holds_no_secret():
    objects = rendered()
    assert objects == rendered()
    assert ("MutatingWebhookConfiguration", "reprieve") in objects
    assert "Secret" not in {kind for kind, _ in objects}


def test_without_routing_nothing_listens_for_it():
    objects = rendered("--set=routing.enabled=false")
    assert {"MutatingWebhookConfiguration", "Service"}.isdisjoint(kind for kind, _ in objects)
    assert not any("webhook" in each for each in containers(objects)["reprieve"]["args"])


@pytest.mark.parametrize(
    ("given", "used"), [("", "reprieve"), ("system-cluster-critical", "reprieve"), ("mine", "mine")]
)
def test_the_saved_default_class_which_preempts_is_not_used(given, used):
    objects = rendered(f"--set=priorityClassName={given}")
    for key in (("Deployment", "reprieve"), ("Job", "reprieve-hand-back")):
        assert objects[key]["spec"]["template"]["spec"]["priorityClassName"] == used
    assert (("PriorityClass", "reprieve") in objects) == (used == "reprieve")


@pytest.mark.parametrize(
    ("version", "is_off"), [("v1.31.4", False), ("v1.32.3-gke.1", True), ("v1.33.4", False)]
)
def test_queueing_hints_are_off_where_they_keep_a_pod_from_being_woken(version, is_off):
    arguments = containers(rendered(version=version))["kube-scheduler"]["args"]
    assert ("--feature-gates=SchedulerQueueingHints=false" in arguments) == is_off
