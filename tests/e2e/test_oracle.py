"""The scheduler's own plugins judge our answers to seeded random questions."""

import copy
import random
import re
import time
from collections import Counter

import pytest

from extender.kube.incoming import read_incoming
from extender.model import default_preemption
from loadtests.rig.binaries import version
from loadtests.rig.control_plane import STOCK_CONFIG, synchronous_preemption
from loadtests.rig.kube_api import failure
from loadtests.rig.reprieve import scheduler_config
from tests import build, generate
from tests.build import HOST, container, name_of
from tests.e2e.support import pod_names, stand_in, wait_until_cached
from tests.reference.preemption import Preemption

PODS_PER_CLUSTER = 150


def with_stand_in(url, **verbs):
    return STOCK_CONFIG | {"extenders": [{"urlPrefix": url, "nodeCacheCapable": True, **verbs}]}


def held_back(objects, **spec):
    """Make the pending pods stay unbound, and keep their nominations."""
    for each in objects:
        if each["kind"] == "Pod" and not each["spec"].get("nodeName"):
            each["spec"] |= {"preemptionPolicy": "Never", "nodeSelector": {HOST: "nowhere"}, **spec}
    return objects


@pytest.mark.parametrize("seed", range(4))
def test_filter_passes_the_same_nodes_as_inter_pod_affinity(plane, start, seed):
    rng = random.Random(seed)
    objects = held_back(generate.affinity_cluster(rng, node_count=16, pod_count=30, avoid_defect=True))
    plane.api.create(*objects)
    names = [name_of(each) for each in objects if each["kind"] == "Node"]
    in_tree = {}

    def reject_all(_, args):
        """An extender is sent the nodes that passed in-tree. Failing them keeps the cluster as it is."""
        in_tree[name_of(args["Pod"])] = args["NodeNames"]
        return {"NodeNames": []}

    extender = start(plane.extender())
    start(plane.scheduler(with_stand_in(start(stand_in(reject_all)), filterVerb="filter")))
    options = {"avoid_defect": True, "preemptionPolicy": "Never"}
    pods = plane.api.create(*(generate.pod(rng, f"new-{i}", **options) for i in range(PODS_PER_CLUSTER)))

    feasible_counts, all_reasons = set(), Counter()
    for pod in pods:
        message = failure(plane.api.wait_until_tried(pod)).partition("preemption:")[0]
        ours = extender.call("filter", Pod=pod, NodeNames=names)
        assert sorted(ours["NodeNames"]) == sorted(in_tree.get(name_of(pod), [])), pod
        reasons = Counter((ours["FailedNodes"] | ours["FailedAndUnresolvableNodes"]).values())
        assert reasons == {reason: int(n) for n, reason in re.findall(r"(\d+) (node\(s\) [^,.]+)", message)}
        feasible_counts.add(len(ours["NodeNames"]))
        all_reasons += reasons
    assert len(feasible_counts) > 5
    assert len(all_reasons) == 3


def test_a_negative_namespace_selector_does_not_match_every_namespace(plane, start):
    """1.34's InterPodAffinity has it match all, which is why the oracle is never asked."""
    web = build.pod("web", "n1", namespace="red", labels={"app": "web"})
    plane.api.create(*generate.namespaces(), build.node("n1"), web)
    extender = start(plane.extender())
    for team, feasible in (("a", ["n1"]), ("b", [])):
        term = build.term("web", namespaceSelector=build.expression("team", "NotIn", team))
        assert (
            extender.call("filter", Pod=build.pod("new", apart=[term]), NodeNames=["n1"])["NodeNames"]
            == feasible
        )


def test_prioritize_gives_a_tenth_of_inter_pod_affinitys_score(plane, start):
    rng = random.Random(0)
    objects = generate.affinity_cluster(rng, node_count=12, pod_count=40, avoid_defect=True, apart=[])
    plane.api.create(*held_back(objects))
    extender, ours = start(plane.extender()), {}

    def forward(verb, args):
        reply = extender.call(verb, **args)
        ours.update({(name_of(args["Pod"]), each["Host"]): each["Score"] for each in reply})
        return reply

    config = with_stand_in(start(stand_in(forward)), prioritizeVerb="prioritize", weight=1)
    start(plane.scheduler(config, "--vmodule=schedule_one=10", "-v=10"))
    for i in range(60):
        [pod] = plane.api.create(generate.pod(rng, f"new-{i}", avoid_defect=True, near=[], apart=[]))
        plane.api.wait_until_bound(pod)
        plane.api.delete(pod)
        wait_until_cached(plane.api, extender)

    line = (
        r'"Plugin scored node for pod".* pod="\w+/(\S+)" plugin="InterPodAffinity" node="(\S+)" score=(\d+)'
    )
    logged = re.findall(line, (plane.folder / "scheduler.log").read_text())
    in_tree = {
        (pod, node): int(score) // 2 // 10 for pod, node, score in logged
    }  # logged with its weight of 2
    assert ours == dict.fromkeys(ours, 0) | in_tree
    assert len(ours) == 60 * 12
    assert len(set(ours.values())) == 11


def test_requests_agree_with_node_resources_fit_to_the_millicore(plane, start):
    rng = random.Random(0)
    can_resize = version() >= (1, 33)  # before that, no kubelet writes such statuses

    def cpu():
        return f"{rng.randint(1, 900)}m"

    def resized(each):
        actual = {"resources": {"requests": {"cpu": cpu()}}} if rng.random() < 0.7 else {}
        state = {"image": "none", "imageID": "", "ready": True, "restartCount": 0}
        return {"name": each["name"], "allocatedResources": {"cpu": cpu()}, **actual, **state}

    def running_pod(name):
        spec = {
            "containers": [container(f"c{i}", cpu=cpu()) for i in range(rng.randint(1, 2))],
            "initContainers": [
                container(f"i{i}", sidecar=rng.random() < 0.5, cpu=cpu()) for i in range(rng.randint(0, 3))
            ],
            "overhead": {"cpu": cpu()} if rng.random() < 0.3 else None,
            "resources": {"requests": {"cpu": "5"}} if rng.random() < 0.15 else None,
        }
        pending = {
            "type": "PodResizePending",
            "status": "True",
            "reason": rng.choice(["Infeasible", "Deferred"]),
        }
        status = {
            "containerStatuses": list(map(resized, spec["containers"])),
            "initContainerStatuses": list(map(resized, spec["initContainers"])),
            "conditions": [pending],
        }
        resizing = rng.random() < 0.6 and can_resize
        return build.pod(name, name, status=status if resizing else None, **spec)

    names = [f"n{i}" for i in range(60)]
    plane.api.create(*(build.node(name, 10) for name in names))
    running = plane.api.create(*map(running_pod, names))
    start(plane.scheduler(STOCK_CONFIG))
    for each in running:
        name, free = name_of(each), 10_000 - dict(build.record(each).requests)["cpu"]
        for extra, fits in ((1, False), (0, True)):
            probe = build.pod(f"{name}-{extra}", cpu=(free + extra) / 1000, nodeSelector={HOST: name})
            plane.api.create(probe)
            assert ("nodeName" in plane.api.wait_until_tried(probe)["spec"]) == fits, each


@pytest.mark.parametrize("seed", range(3))
def test_our_victims_are_the_least_and_the_scheduler_finds_them_enough(plane, start, policy_file, seed):
    rng, api = random.Random(seed), plane.api
    # A preemptor would clear a nomination of lower priority than its own.
    objects = held_back(generate.full_cluster(rng, node_count=8, terminating=False), priority=2000)
    api.create(*objects)
    policy_file.write_text(build.policy(cost={"name": "fewest-pods"}))  # the cost that the reference has
    extender, calls = start(plane.extender("--policy", str(policy_file))), []

    def forward(verb, args):
        calls.append((args, reply := extender.call(verb, **args)))
        return reply

    # Deleting in the background, 1.34 can miss the event that should wake the preemptor.
    start(plane.scheduler(scheduler_config(start(stand_in(forward))), *synchronous_preemption()))
    preemptions = 0
    for i in range(40):
        pod = generate.preemptor(rng, f"new-{i}", avoid_defect=True)
        names = {each["metadata"]["uid"]: name_of(each) for each in api.all("Pod")}
        calls.clear()
        api.create(pod)
        tried = api.wait_until_tried(pod)
        predicted = default_preemption.candidates(build.cluster(*objects), read_incoming(pod))
        if calls:
            args, reply = calls[0]
            offer = {
                node: {names[p["UID"]] for p in v["Pods"]}
                for node, v in args["NodeNameToMetaVictims"].items()
            }
            assert offer == {
                node: {victim.name for victim in each.victims} for node, each in predicted.items()
            }
            [(node, chosen)] = reply["NodeNameToMetaVictims"].items()
            victims = [names[each["UID"]] for each in chosen["Pods"]]
            Preemption(objects, pod, time.time()).check_names(node, victims, [], offer)

            assert api.wait_until_bound(pod) == node
            assert set(names.values()) - pod_names(api) == set(victims)
            api.create(*(copy.deepcopy(each) for each in objects if name_of(each) in victims))
            preemptions += 1
        else:
            assert tried["spec"].get("nodeName") or not predicted
        api.delete(pod)
        wait_until_cached(api, extender)
    assert preemptions >= 8
    assert extender.metric("reprieve_doubts_total") == 0
