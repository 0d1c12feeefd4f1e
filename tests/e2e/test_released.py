"""Each release's scheduler configs and chart values still work. See tests/released/stored.py."""

import shutil
from functools import reduce
from operator import getitem

import pytest
import yaml

from tests import build
from tests.build import node, pod, term
from tests.e2e.helm import CHART, rendered, run
from tests.e2e.support import place, pod_names
from tests.released.stored import each_file

PROFILES = ("guard", "score", "offload")


@pytest.fixture
def wire_as_released(file, plane, start, policy_file):
    """Today's server, and a scheduler with the config that the release printed. Only the port differs."""

    def wire(objects, **policy):
        plane.api.create(*objects)
        policy_file.write_text(build.policy(**policy))
        extender = start(plane.extender("--policy", str(policy_file), user="kube-reprieve"))
        text = file.read_text()
        assert text.count("http://127.0.0.1:8888") == 1
        start(plane.scheduler(yaml.safe_load(text.replace("http://127.0.0.1:8888", extender.url))))
        return extender

    return wire


def calls(extender, verb):
    return extender.metric("reprieve_request_seconds_count", verb=verb)


def a_cache_on_the_fullest_node():
    """The scheduler's own scores would send a pod anywhere but n3."""
    return [*(node(f"n{i}") for i in range(5)), pod("cache", "n3", 1, labels={"app": "cache"})]


@each_file("saved/*.yaml")
def test_a_preemption_spares_the_protected_pod(plane, wire_as_released):
    # Stock would take the game, which has the lower priority.
    running = [pod("game", "n1", 4, labels={"app": "game"}), pod("batch", "n2", 4, 10)]
    rule = {"namespaces": ["default"], "podSelector": {"matchLabels": {"app": "game"}}}
    wire_as_released([node("n1"), node("n2"), *running], protect=[rule])
    assert place(plane.api, pod("urgent", cpu=2, priority=1000)) == "n2"
    assert pod_names(plane.api) == {"game", "urgent"}


@each_file("saved/score.yaml", "saved/offload.yaml")
def test_prioritize_is_called_and_heeded(plane, wire_as_released):
    extender = wire_as_released(a_cache_on_the_fullest_node())
    assert place(plane.api, pod("plain", cpu=0.5)) != "n3"
    before = calls(extender, "prioritize")
    assert place(plane.api, pod("fan", cpu=0.5, prefer=[(10, term("cache"))])) == "n3"
    assert calls(extender, "prioritize") > before


@each_file("saved/offload.yaml")
def test_offloads_filter_is_called_and_heeded(plane, wire_as_released):
    extender = wire_as_released(a_cache_on_the_fullest_node())
    assert place(plane.api, pod("client", cpu=0.5, near=[term("cache")])) == "n3"
    assert calls(extender, "filter") > 0


def in_effect(objects):
    """The chart's values, read back from what it rendered."""
    deployment = objects["Deployment", "reprieve"]["spec"]
    spec = deployment["template"]["spec"]
    containers = {each["name"]: each for each in (*spec["initContainers"], *spec["containers"])}
    sidecar, scheduler = containers["reprieve"], containers["kube-scheduler"]
    files = objects["ConfigMap", "reprieve-policy"]["data"]
    config = yaml.safe_load(objects["ConfigMap", "reprieve-scheduler"]["data"]["scheduler.yaml"])
    [profile], [extender] = config["profiles"], config["extenders"]
    arguments = {each["name"]: each["args"] for each in profile["pluginConfig"]}
    [webhook] = objects.get(("MutatingWebhookConfiguration", "reprieve"), {"webhooks": [{}]})["webhooks"]
    selector = webhook.get("namespaceSelector", {})
    selector.get(
        "matchExpressions", [None]
    ).pop()  # the chart's own, for the namespaces that are never routed

    def image(container):
        return dict(zip(("repository", "tag"), container["image"].split(":"), strict=True))

    return {
        "image": image(sidecar),
        "profile": PROFILES[("prioritizeVerb" in extender) + ("filterVerb" in extender)],
        "schedulerName": profile["schedulerName"],
        "candidatePercentage": arguments["DefaultPreemption"]["minCandidateNodesPercentage"],
        "policy": files["policy.yaml"],
        "plugins": files,
        "routing": {"enabled": bool(webhook), "namespaceSelector": selector},
        "logFormat": dict(each.partition("=")[::2] for each in sidecar["args"])["--log-format"],
        "resources": sidecar["resources"],
        "scheduler": {
            "image": image(scheduler),
            "resources": scheduler["resources"],
            "config": config,
            "extraArgs": set(scheduler["args"]),
        },
        "replicas": deployment["replicas"],
        "podAnnotations": deployment["template"]["metadata"]["annotations"],
        "podSecurityContext": spec["securityContext"],
        "flowSchema": {"enabled": ("FlowSchema", "reprieve") in objects},
        "ownerResources": [
            f"{rule['resources'][0]}.{rule['apiGroups'][0]}"
            for rule in objects["ClusterRole", "reprieve-sidecar"]["rules"]
            if rule["apiGroups"] == ["agones.dev"]
        ],
    } | {
        key: spec.get(key) for key in ("imagePullSecrets", "priorityClassName", "nodeSelector", "tolerations")
    }


def leaves(values, path=()):
    for key, value in values.items():
        yield from (
            leaves(value, (*path, key)) if isinstance(value, dict) and value else [((*path, key), value)]
        )


@each_file("chart/every-value.yaml")
def test_every_chart_value_takes_effect(file):
    values = yaml.safe_load(file.read_text())
    for path, default in leaves(yaml.safe_load(file.with_name("values.yaml").read_text())):
        assert reduce(getitem, path, values) != default, f"{file.name} has to change {path}"

    output = run("helm", "template", "reprieve", CHART, "--kube-version=1.34.3", "-f", file).stdout
    objects = {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(output) if each}
    found = in_effect(objects)
    assert set(values["scheduler"].pop("extraArgs")) <= found["scheduler"]["extraArgs"]
    for path, value in leaves(values):
        assert reduce(getitem, path, found) == value, path


@each_file("chart/values.yaml")
@pytest.mark.parametrize("profile", PROFILES)
def test_the_released_values_file_renders_under_each_profile(file, profile):
    objects = rendered("-f", file, f"--set=profile={profile}")
    assert in_effect(objects)["profile"] == profile


@each_file("chart/values.yaml")
def test_the_chart_needs_no_value_that_a_release_lacked(file, tmp_path):
    """`helm upgrade --reuse-values` puts the old chart's defaults in place of the new chart's."""
    chart = shutil.copytree(CHART, tmp_path / "chart")
    shutil.copy(file, chart / "values.yaml")
    assert in_effect(rendered(chart=chart)) == in_effect(rendered("-f", file))


@each_file("chart/values.yaml")
def test_a_chart_value_that_is_left_out_means_what_it_did(file):
    # But for the defaults that CHANGELOG.md lists as changed.
    changed = "--set=candidatePercentage=0,routing.enabled=true,flowSchema.enabled=true"
    then = in_effect(rendered("-f", file, changed))
    now = in_effect(rendered())
    for values in (then, now):  # sizes may follow measurements, and comments may change
        del values["resources"], values["scheduler"]["resources"], values["plugins"]
        values["policy"] = yaml.safe_load(values["policy"])
    assert now == then
