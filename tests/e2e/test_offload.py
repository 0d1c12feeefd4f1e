"""The offload profile, on 400 nodes in 5 zones, with all pods created at once."""

import random
import threading
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from loadtests.objects import replica_set
from loadtests.rig.control_plane import STOCK_CONFIG
from loadtests.rig.kube_api import failure
from loadtests.rig.processes import free_port, wait_for
from loadtests.rig.reprieve import scheduler_config
from tests import build
from tests.build import HOST, PREFERRED, ZONE, claim, late_claims, name_of, namespace, node, pod, spread, term
from tests.e2e.bind_webhook import bindings_judged_by
from tests.e2e.support import nomination, place, pod_names, terminating

NODES = [node(f"n{i}", 64, f"z{i % 5}") for i in range(400)]
OFFLOAD = ("--profile", "offload")


def replicas(app, count, **fields):
    return [pod(f"{app}-{i}", cpu=0.1, labels={"app": app}, **fields) for i in range(count)]


def zone_of(name):
    return int(name[1:]) % 5


def hosts(api, app):
    pods = (each for each in api.all("Pod") if each["metadata"].get("labels", {}).get("app") == app)
    return [each["spec"]["nodeName"] for each in pods if "nodeName" in each["spec"]]


def settle(api, unbound=0, seconds=60):
    """Wait until all but this many pods are bound, and those are Unschedulable with no nomination."""

    def settled():
        time.sleep(0.2)
        pending = [each for each in api.all("Pod") if "nodeName" not in each["spec"]]
        return len(pending) <= unbound and all(
            "nodes are available" in failure(each) and "nominatedNodeName" not in each["status"]
            for each in pending
        )

    wait_for(settled, "the pods to settle", seconds)


@pytest.fixture(params=["stock", "offload"])
def either(request, plane, start, wire_up):
    def either(*objects):
        if request.param == "offload":
            wire_up([*NODES, *objects], *OFFLOAD)
        else:
            plane.api.create(*NODES, *objects)
            start(plane.scheduler(STOCK_CONFIG))
        return plane.api

    return either


def test_bursts_end_as_they_do_with_stock(either):
    api = either(pod("anchor", "n77", labels={"app": "anchor"}))
    api.create(*replicas("near", 20, near=[term("anchor")]))
    settle(api)
    api.create(*replicas("together", 20, near=[term("together", ZONE)]))
    api.create(*replicas("zonal", 8, apart=[term("zonal", ZONE)]))
    api.create(*replicas("web", 410, apart=[term("web")]))
    api.create(pod("nowhere", near=[term("absent")]))
    settle(api, unbound=3 + 10 + 1)

    assert hosts(api, "near") == ["n77"] * 20
    assert list(Counter(map(zone_of, hosts(api, "together"))).values()) == [20]
    assert sorted(map(zone_of, hosts(api, "zonal"))) == [0, 1, 2, 3, 4]
    assert sorted(hosts(api, "web")) == sorted(map(name_of, NODES))


def test_no_preference_is_lost_in_a_burst(plane, wire_up):
    """Each sample has a few nodes that the pod likes, and the replica before it was offered them too."""
    taint = [{"key": "spot", "effect": "PreferNoSchedule"}]
    nodes = [
        node(f"n{i}", 64, f"z{i % 5}", {"fast": str(i % 4 == 0)}, taints=taint * (i % 8 == 0))
        for i in range(400)
    ]
    wire_up(nodes, *OFFLOAD)
    choosy = replicas("choosy", 20, apart=[term("choosy")])
    for each in choosy:
        each["spec"]["affinity"]["nodeAffinity"] = {
            PREFERRED: [{"weight": 1, "preference": build.expression("fast", "In", "True")}]
        }
    soft = [spread("even", whenUnsatisfiable="ScheduleAnyway")]
    plane.api.create(*choosy, *replicas("even", 20, apart=[term("even")], topologySpreadConstraints=soft))
    settle(plane.api)
    assert {int(name[1:]) % 8 for name in hosts(plane.api, "choosy")} == {4}
    assert set(Counter(map(zone_of, hosts(plane.api, "even"))).values()) == {4}


def test_a_burst_keeps_default_spreading_and_soft_taints(plane, wire_up):
    """The first nodes of each sample are tainted, and one zone has few nodes."""
    taint = [{"key": "DeletionCandidateOfClusterAutoscaler", "effect": "PreferNoSchedule"}]
    nodes = [
        node(f"n{i}", 64, "rare" if i % 50 == 49 else "z0", taints=taint * (i % 2 == 0)) for i in range(400)
    ]
    web = replicas("web", 10, owner="ReplicaSet")
    wire_up([*nodes, replica_set(web[0])], *OFFLOAD)
    plane.api.create(*web)
    settle(plane.api)
    numbers = [int(name[1:]) for name in hosts(plane.api, "web")]
    assert ({each % 2 for each in numbers}, len(set(numbers))) == ({1}, 10)
    assert 4 <= sum(each % 50 == 49 for each in numbers) <= 6


def broken_terms(api):
    """Among the bound pods. No pod that others require is ever deleted."""
    domain = {HOST: str, ZONE: zone_of}
    bound = [each for each in api.all("Pod") if "nodeName" in each["spec"]]
    broken = []
    for each in bound:
        for side, wanted in (("podAffinity", True), ("podAntiAffinity", False)):
            for required in each["spec"]["affinity"][side].get(build.REQUIRED, ()):
                where, labels = domain[required["topologyKey"]], required["labelSelector"]["matchLabels"]
                matching = [
                    other
                    for other in bound
                    if other is not each and other["metadata"].get("labels") == labels
                ]
                near = [
                    where(other["spec"]["nodeName"]) == where(each["spec"]["nodeName"]) for other in matching
                ]
                own_kind = wanted and each["metadata"]["labels"] == labels
                if not (all(near) if own_kind else any(near) == wanted):
                    broken.append((name_of(each), required))
    return broken


def mix(rng):
    pods = [
        *replicas("web", 60, apart=[term("web")]),
        *replicas("zonal", 4, apart=[term("zonal", ZONE)]),
        *replicas("shy", 30, apart=[term("web"), term("plain")]),
        *replicas("plain", 40),
        *replicas("herd", 20, near=[term("herd", ZONE)], apart=[term("herd")]),
        *replicas("cache", 3),
        *replicas("client", 15, near=[term("cache")]),
    ]
    return rng.sample(pods, len(pods))


def scored_by_the_scheduler(config):
    config["extenders"][0]["filterVerb"] = "offload/filter"
    return config


whoever_scores = pytest.mark.parametrize(
    "edit", [dict, scored_by_the_scheduler], ids=["one node", "all nodes"]
)


@whoever_scores
def test_a_mix_with_deletions_and_failing_binds_breaks_no_term(plane, wire_up, start, edit):
    api, rng = plane.api, random.Random(4)
    pods = mix(rng)
    delays = {name_of(each): rng.choice([0, 0, 0, 0.01, 0.05]) for each in pods} | {name_of(pods[9]): 2.5}
    refusals = Counter({name_of(each): rng.choice([1, 1, 2]) for each in rng.sample(pods, 20)})

    def judge(name):
        time.sleep(delays[name])
        refusals[name] -= 1
        return refusals[name] < 0

    wire_up(NODES, *OFFLOAD, edit=edit)
    start(bindings_judged_by(plane, judge))
    api.create(*pods)
    for each in rng.sample([each for each in pods if name_of(each).startswith(("web", "shy", "plain"))], 25):
        assert broken_terms(api) == []
        api.delete(each)
    settle(api, seconds=120)
    assert broken_terms(api) == []
    assert sum(count < 0 for count in refusals.values()) >= len(pods) - 25


def test_a_restart_in_mid_burst_breaks_no_term(plane, start):
    api, port, held = plane.api, free_port(), []

    def judge(name):
        # The first replica's binding lands only well after the next process is serving.
        if name.startswith("zonal") and not held:
            held.append(name)
            wait_for(lambda: len(held) > 1, "the restart")
            time.sleep(3)
        return True

    api.create(*NODES)
    start(bindings_judged_by(plane, judge))
    with ExitStack() as first:
        extender = first.enter_context(plane.extender(port=port))
        start(plane.scheduler(scheduler_config(extender.url, *OFFLOAD)))
        api.create(*replicas("web", 60, apart=[term("web")]))
        api.create(*replicas("zonal", 8, apart=[term("zonal", ZONE)]))
        wait_for(lambda: held, "a binding to hold")
    held.append(start(plane.extender(port=port)))
    settle(api, unbound=3)
    assert broken_terms(api) == []
    assert len(hosts(api, "zonal")) == 5


@whoever_scores
def test_a_pod_whose_binding_always_fails_does_not_starve_its_siblings(plane, wire_up, start, edit):
    wire_up(NODES[:10], *OFFLOAD, edit=edit)
    start(bindings_judged_by(plane, lambda name: name != "web-0"))
    doomed, *others = replicas("web", 5, apart=[term("web")])
    plane.api.create(doomed)
    plane.api.wait_until_tried(doomed)
    time.sleep(2)  # it has failed again by now, in the same words
    for each in plane.api.create(*others):
        plane.api.wait_until_bound(each)
    assert len(set(hosts(plane.api, "web"))) == 4


def test_a_pod_whose_binding_fails_on_the_best_node_is_bound_elsewhere(plane, wire_up, start):
    wire_up([node("best", 64), node("other", 2)], *OFFLOAD)
    start(bindings_judged_by(plane, lambda _: True, refused_node="best"))
    assert place(plane.api, pod("new", cpu=1)) == "other"


def test_a_gang_whose_members_shun_each_other_is_assembled(plane, wire_up, start):
    """As in a gang's Permit phase, no member is bound until the scheduler has placed them all."""
    everyone = threading.Barrier(5, timeout=8)
    wire_up(NODES[:5], *OFFLOAD)
    start(bindings_judged_by(plane, lambda _: everyone.wait() >= 0))
    members = plane.api.create(*replicas("gang", 5, apart=[term("gang")]))
    assert len({plane.api.wait_until_bound(each, 20) for each in members}) == 5


@whoever_scores
def test_replicas_that_wait_on_their_volumes_are_placed_side_by_side(plane, wire_up, edit):
    names = [f"data-{i}" for i in range(6)]
    wire_up([*NODES[:6], *late_claims(*names)], *OFFLOAD, edit=edit)
    plane.api.create(
        *(pod(name, labels={"app": "db"}, apart=[term("db")], volumes=claim(name)) for name in names)
    )

    def selected():
        notes = (each["metadata"].get("annotations", {}) for each in plane.api.all("PersistentVolumeClaim"))
        return [name for each in notes if (name := each.get("volume.kubernetes.io/selected-node"))]

    wait_for(lambda: len(selected()) == 6, "a node for each")
    assert len(set(selected())) == 6


def hidden_rule(config):
    """A filter of the scheduler's that the extender cannot know of: nodes labelled `hidden` fail it."""
    terms = {"nodeSelectorTerms": [build.expression("hidden", "DoesNotExist")]}
    args = {"addedAffinity": {build.REQUIRED: terms}}
    config["profiles"][0]["pluginConfig"].append({"name": "NodeAffinity", "args": args})
    return config


@pytest.mark.parametrize("policy", ["PreemptLowerPriority", "Never"])
def test_a_hinted_node_that_fails_in_tree_is_no_trap(plane, wire_up, policy):
    api = plane.api
    rack = [node("full", 4, "rack"), *(node(f"h{i}", 4, "rack", {"hidden": "yes"}) for i in range(5))]
    running = [pod("anchor", "full", priority=2000, labels={"app": "anchor"}), pod("low", "full", 4)]
    extender = wire_up([*NODES, *rack, *running], *OFFLOAD, edit=hidden_rule)
    [new] = api.create(pod("new", cpu=2, priority=1000, near=[term("anchor", ZONE)], preemptionPolicy=policy))
    if policy == "Never":
        wait_for(
            lambda: extender.metric("reprieve_api_writes_total", write="nominate") == 3, "three nominations"
        )
        settle(api, unbound=1)
        time.sleep(2)
        assert (nomination(api, new), extender.metric("reprieve_api_writes_total", write="nominate")) == (
            None,
            3,
        )
    else:
        assert api.wait_until_bound(new) == "full"


def test_a_preemptor_keeps_its_room_while_its_victim_leaves(plane, wire_up):
    """Its retries pass in-tree on the free nodes, which the filter rejects."""
    api, slow = plane.api, {"terminationGracePeriodSeconds": 100}
    running = [pod("anchor", "full", priority=2000, labels={"app": "anchor"}), pod("low", "full", 4, **slow)]
    with_filler = [*running, pod("filler", "n0", 1)]
    extender = wire_up([*NODES, node("full"), *with_filler], *OFFLOAD)
    [urgent] = api.create(pod("urgent", cpu=4, priority=1000, near=[term("anchor")]))
    wait_for(lambda: terminating(api) == {"low"}, "the eviction")
    api.create(pod("opportunist", cpu=4, priority=5, nodeSelector={HOST: "full"}, preemptionPolicy="Never"))
    time.sleep(5.5)  # past the 5 s for which a reply counts
    calls = extender.metric("reprieve_request_seconds_count", verb="filter")
    api.delete(pod("filler"))
    wait_for(lambda: extender.metric("reprieve_request_seconds_count", verb="filter") > calls, "a retry")
    time.sleep(0.5)
    assert nomination(api, urgent) == "full"
    api.delete(pod("low"))
    assert api.wait_until_bound(urgent) == "full"


def test_a_restart_while_preemptors_wait_costs_no_further_victim(plane, start):
    """Each may be anywhere for all that the new process knows, so at first it bars the other."""
    api, port, slow = plane.api, free_port(), {"terminationGracePeriodSeconds": 100}
    api.create(node("c"), pod("bystander", "c", 4, 10))
    api.create(node("a"), node("b"), pod("on-a", "a", 4, **slow), pod("on-b", "b", 4, **slow))
    both = [
        pod(name, cpu=4, priority=1000, labels={"app": "db"}, apart=[term("db")]) for name in ("one", "two")
    ]
    with plane.extender(port=port) as extender:
        start(plane.scheduler(scheduler_config(extender.url, *OFFLOAD)))
        api.create(*both)
        wait_for(
            lambda: terminating(api) == {"on-a", "on-b"} and all(nomination(api, each) for each in both),
            "both",
        )
    start(plane.extender(port=port))
    for name in ("on-a", "on-b"):
        api.delete(pod(name))
    assert {api.wait_until_bound(each, 40) for each in both} == {"a", "b"}
    assert pod_names(api) == {"one", "two", "bystander"}


def test_no_preemptor_of_a_storm_loses_its_room_when_the_extender_is_killed(plane, start):
    """The victims leave while it is down, so each preemptor's retry fails, which clears its nomination.

    Pods of low priority wait for any room, and could not be evicted again. Half of the nodes are too small
    for the large preemptors, so those also lose if a small one takes their node.
    """
    api, port, sizes = plane.api, free_port(), [4, 2] * 50
    api.create(*(node(f"n{i}", size, labels={"size": str(size)}) for i, size in enumerate(sizes)))
    victims = [
        pod(f"low-{i}", f"n{i}", size, terminationGracePeriodSeconds=100) for i, size in enumerate(sizes)
    ]
    api.create(*victims)
    storm = [pod(f"urgent-{i}", cpu=size, priority=size * 100) for i, size in enumerate(sizes)]

    def nominations():
        found = (each for each in api.all("Pod") if name_of(each).startswith("urgent"))
        return {name_of(each): host for each in found if (host := each["status"].get("nominatedNodeName"))}

    with plane.extender(port=port) as extender:
        start(plane.scheduler(scheduler_config(extender.url, *OFFLOAD)))
        api.create(*storm[::2])
        wait_for(lambda: len(nominations()) == 50, "the large ones")
        api.create(*storm[1::2])
        wait_for(lambda: len(nominations()) == len(terminating(api)) == 100, "room for each")
        given = nominations()
        extender.process.kill()
        extender.process.wait()
    api.delete_each(victims)
    wait_for(lambda: not nominations(), "the nominations to be cleared")
    start(plane.extender(port=port))
    api.create(*(pod(f"back-{i}", cpu=1, namespace="kube-system") for i in range(20)))
    assert {name_of(each): api.wait_until_bound(each, 40) for each in storm} == given


def test_a_rejected_pod_is_woken_by_a_change_that_the_scheduler_does_not_see(plane, wire_up):
    api, anchor = plane.api, pod("anchor", "a", namespace="late", labels={"app": "anchor"})
    wire_up([namespace("late"), node("a"), anchor], *OFFLOAD)
    [new] = api.create(pod("new", near=[term("anchor", namespaceSelector={"matchLabels": {"ok": "yes"}})]))
    settle(api, unbound=1)
    time.sleep(1)
    api.create(namespace("late", ok="yes"))
    assert api.wait_until_bound(new, 20) == "a"


def test_a_hint_is_never_to_a_node_that_the_pod_cannot_use(plane, wire_up):
    api = plane.api
    rack = [
        node("tainted", 4, "rack", taints=[{"key": "k", "effect": "NoSchedule"}]),
        node("cordoned", 4, "rack", unschedulable=True),
        node("other-pool", 4, "rack", {"pool": "other"}),
        node("small", 1, "rack"),
    ]
    extender = wire_up([*NODES, *rack, pod("anchor", "small", labels={"app": "anchor"})], *OFFLOAD)
    new = pod("new", cpu=2, near=[term("anchor", ZONE)])
    new["spec"]["affinity"]["nodeAffinity"] = {
        build.REQUIRED: {"nodeSelectorTerms": [build.expression("pool", "DoesNotExist")]}
    }
    api.create(new)
    settle(api, unbound=1)
    time.sleep(2)
    assert extender.metric("reprieve_api_writes_total") == 0


@pytest.mark.parametrize("mode", ["enforce", "shadow"])
def test_preemption_allows_for_affinity_that_the_scheduler_no_longer_sees(plane, wire_up, mode):
    running = [pod("db", "a", 0, 2000, labels={"app": "db"}), pod("cheap", "a", 4), pod("dear", "b", 4, 10)]
    wire_up([node("a"), node("b"), node("c"), *running], *OFFLOAD, mode=mode)
    plane.api.create(pod("first", cpu=4, priority=2000))
    assert plane.api.wait_until_bound(pod("first")) == "c"
    [urgent] = plane.api.create(pod("urgent", cpu=4, priority=1000, apart=[term("db")]))
    assert plane.api.wait_until_bound(urgent) == "b"
    assert pod_names(plane.api) == {"db", "cheap", "first", "urgent"}
