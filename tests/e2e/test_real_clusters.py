"""Volumes, devices, other extenders and critical DaemonSets. "guarded" is the scheduler's own victim."""

import json

import pytest
import yaml

from loadtests.rig.binaries import version
from loadtests.rig.control_plane import synchronous_preemption
from loadtests.rig.processes import wait_for
from loadtests.rig.reprieve import scheduler_config
from tests import build
from tests.build import claim, csi_node, name_of, node, on_its_node, pod, volume
from tests.e2e.support import place, pod_names, stand_in

GUARD = [{"name": "guard", "podSelector": {"matchLabels": {"app": "guarded"}}}]
LICENCE, MEMORY = "example.com/licence", "example.com/gpu-memory"


def guarded(cpu=2, **fields):
    return pod("guarded", "n1", cpu, age=1, labels={"app": "guarded"}, **fields)


def older(name, cpu=2, **fields):
    return pod(name, "n1", cpu, age=900, **fields)


def evicted_for(api, **fields):
    before = pod_names(api)
    assert place(api, pod("p", **{"cpu": 2, "priority": 1000} | fields)) == "n1"
    return before - pod_names(api)


def test_a_system_pods_volume_is_not_in_the_way(plane, wire_up):
    system = guarded(namespace="kube-system", volumes=claim("system"))
    wire_up([node("n1"), *volume("system", "kube-system"), *volume("data"), system, older("batch")])
    assert evicted_for(plane.api, volumes=claim()) == {"batch"}


def test_an_attach_limit(plane, wire_up):
    pods = [guarded(1, volumes=claim("one")), older("x", 1, volumes=claim("two"))]
    volumes = [*volume("one"), *volume("two"), *volume("data")]
    wire_up([node("n1"), csi_node("n1", 2), *volumes, *pods], protect=GUARD, flags=synchronous_preemption())
    assert evicted_for(plane.api, volumes=claim()) == {"x"}


@pytest.mark.skipif(version() < (1, 34), reason="resource.k8s.io/v1 is from 1.34")
def test_a_neighbours_device_is_not_in_the_way(plane, wire_up, start):
    def resource_claim(name, **status):
        spec = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}}
        metadata = {"name": name, "namespace": "default"}
        return {"kind": "ResourceClaim", "metadata": metadata, "spec": spec, "status": status}

    def uses(name):
        return {"resourceClaims": [{"name": "gpu", "resourceClaimName": name}]}

    pool = {"name": "n1", "generation": 1, "resourceSliceCount": 1}
    devices = {
        "driver": "gpu.example.com",
        "nodeName": "n1",
        "pool": pool,
        "devices": [{"name": "a"}, {"name": "b"}],
    }
    held = {"request": "gpu", "driver": "gpu.example.com", "pool": "n1", "device": "a"}
    objects = [
        {"kind": "DeviceClass", "metadata": {"name": "gpu"}, "spec": {}},
        {"kind": "ResourceSlice", "metadata": {"name": "n1"}, "spec": devices},
        resource_claim("held", allocation={"devices": {"results": [held]}}),
        resource_claim("wanted"),
    ]
    wire_up([node("n1"), *objects, guarded(**uses("held")), older("batch")], protect=GUARD)
    assert evicted_for(plane.api, **uses("wanted")) == {"batch"}


@pytest.mark.parametrize("advertised", [{}, {LICENCE: "1"}])
def test_a_resource_that_the_scheduler_ignores(plane, wire_up, advertised):
    def ignoring(config):
        other = {
            "urlPrefix": "http://127.0.0.1:1",
            "managedResources": [{"name": LICENCE, "ignoredByScheduler": True}],
        }
        return config | {"extenders": [other, *config["extenders"]]}

    pods = [guarded(), older("batch"), older("holder", 0, priority=2000, requests={LICENCE: "1"})]
    extender = wire_up([node("n1", resources=advertised), *pods], edit=ignoring, protect=GUARD)
    assert evicted_for(plane.api, requests={LICENCE: "1"}) == {"batch"}
    assert extender.metric("reprieve_doubts_total") == 0


@pytest.mark.parametrize(("merged", "user_age"), [(True, 900), (True, 1), (False, 900)])
def test_the_victim_that_an_earlier_extender_needs_stays_one(
    plane, wire_up, start, tmp_path, merged, user_age
):
    """If "user" is the newest, the scheduler offers it, and only the config shows that it was approved."""
    api = plane.api

    def hand_out(verb, args):
        users = [each["metadata"]["uid"] for each in api.all("Pod") if name_of(each) == "user"]
        if verb == "filter":
            return {"NodeNames": [] if users else args["NodeNames"]}
        return {"NodeNameToMetaVictims": build.offer(n1=users) if users else {}}

    other = {"urlPrefix": start(stand_in(hand_out)), "filterVerb": "filter", "preemptVerb": "evict"}

    def with_other(config):
        [ours] = config["extenders"]
        config |= {"extenders": [other | {"nodeCacheCapable": True}, ours]}
        (tmp_path / "config").write_text(json.dumps(config))
        return scheduler_config(ours["urlPrefix"], "--merge", str(tmp_path / "config")) if merged else config

    pods = [
        pod("user", "n1", 2, age=user_age),
        pod("small", "n1", 1, age=90),
        older("high", 1, priority=2000),
    ]
    wire_up([node("n1"), *pods], edit=with_other, flags=synchronous_preemption())
    assert evicted_for(api, cpu=1, annotations={MEMORY: "all"}) == {"user"}


def test_a_node_critical_daemon_set_gets_onto_a_node_full_of_system_pods(plane, wire_up):
    wire_up([node("n1"), *(older(name, namespace="kube-system") for name in ("dns", "proxy"))])
    critical = {"priorityClassName": "system-node-critical", "daemon": True, "affinity": on_its_node("n1")}
    assert evicted_for(plane.api, namespace="kube-system", **critical) in ({"dns"}, {"proxy"})


def test_with_the_first_releases_role_it_is_ready_and_takes_no_chance_with_volumes(plane, start, policy_file):
    api, role = plane.api, yaml.safe_load((build.DEPLOY / "rbac.yaml").read_text())
    storage = {"persistentvolumes", "storageclasses"}
    api.patch(role, {"rules": [each for each in role["rules"] if storage.isdisjoint(each["resources"])]})
    try:
        api.create(node("n1"), *volume("one"), *volume("data"), guarded(volumes=claim("one")), older("batch"))
        policy_file.write_text(build.policy(protect=GUARD))
        extender = start(plane.extender("--policy", str(policy_file), user="kube-reprieve"))
        start(plane.scheduler(scheduler_config(extender.url)))
        [urgent] = api.create(pod("p", cpu=2, priority=1000, volumes=claim()))
        assert wait_for(extender.decisions, "a decision")[0]["heldBy"] == ["guard"]
    finally:
        api.patch(role, {"rules": role["rules"]})
    api.wait_until_bound(urgent)  # the rights are noticed, and the pod is woken
    assert pod_names(api) == {"guarded", "p"}


def test_a_hundred_and_ten_victims_are_confirmed(plane, wire_up):
    wire_up([node("n1", 11), *(older(f"small-{i}", 0.1) for i in range(110))], flags=synchronous_preemption())
    assert len(evicted_for(plane.api, cpu=11)) == 110
