"""A refused preemptor is bound once its obstacle goes. Left alone, the scheduler would take five minutes."""

import signal
import sys
import time
from contextlib import ExitStack

import pytest
import yaml

from extender.policy.namespace_policy import PROTECT
from loadtests.rig import reprieve
from loadtests.rig.kube_api import failure
from loadtests.rig.kubelets import Kubelets
from loadtests.rig.processes import free_port, wait_for
from tests import build
from tests.build import name_of, namespace, node, pdb, pod
from tests.e2e.helm import containers, rendered
from tests.e2e.support import nomination, our_events, pod_names, wait_until_cached

GRACE = {"terminationGracePeriodSeconds": 2}
RULES = [
    {"name": "games", "podSelector": {"matchLabels": {"app": "game"}}},
    {"name": "young", "podSelector": {"matchLabels": {"app": "job"}}, "minRuntime": "8s"},
]
POLICY = {"protect": RULES, "trustedNamespaces": ["default"]}
URGENT = pod("urgent", cpu=4, priority=1000)


@pytest.fixture
def kubelets(plane, start):
    return start(Kubelets(plane.api).running())


def running(app, name="victim", on="n1", cpu=4, **fields):
    return pod(name, on, cpu, labels={"app": app}, **GRACE | fields)


def refused(api, new=URGENT):
    [created] = api.create(new)
    wait_for(lambda: our_events(api, created), "a refusal")
    return created


def bind_and_report(api, kubelets, released):
    api.wait_until_bound(URGENT)
    print(f"bound {time.time() - released:.1f} s after the release")
    assert list(map(name_of, kubelets.evicted.values())) == ["victim"]


class TestReleases:
    def test_a_rule_stops_matching(self, plane, wire_up, kubelets):
        wire_up([node("n1"), running("game")], **POLICY)
        refused(plane.api)
        plane.api.patch(running("game"), {"metadata": {"labels": {"app": "idle"}}})
        bind_and_report(plane.api, kubelets, time.time())

    @pytest.mark.parametrize("victim", [running("job"), running("any", annotations={PROTECT: "8s"})])
    def test_a_protection_lapses(self, plane, wire_up, kubelets, victim):
        extender = wire_up([node("n1")], **POLICY)
        started = int(time.time())
        plane.api.create(victim | {"status": {"startTime": build.timestamp(started - build.NOW)}})
        # The watch keeps its order, so once this pod is in the cache, the victim's start time is too.
        plane.api.create(pod("marker", "elsewhere"))
        wait_until_cached(plane.api, extender)
        [event] = our_events(plane.api, refused(plane.api))
        assert event["message"].endswith(f"at {build.timestamp(started + 8 - build.NOW)}")
        wait_for(lambda: kubelets.evicted, "the eviction")
        assert time.time() >= started + 8
        bind_and_report(plane.api, kubelets, started + 8)

    def test_a_budget_recovers(self, plane, wire_up, kubelets):
        wire_up([node("n1"), running("db"), pdb("db", "db", 0)], **POLICY)
        refused(plane.api)
        plane.api.patch(pdb("db", "db", 0), {"status": {"disruptionsAllowed": 1}}, "/status")
        bind_and_report(plane.api, kubelets, time.time())

    @pytest.mark.parametrize("edit", [{"protect": []}, POLICY | {"mode": "shadow"}], ids=["rules", "shadow"])
    def test_the_policy_changes(self, plane, wire_up, kubelets, policy_file, edit):
        wire_up([node("n1"), running("game")], **POLICY)
        refused(plane.api)
        policy_file.write_text(build.policy(**edit))
        bind_and_report(plane.api, kubelets, time.time())

    @pytest.mark.parametrize("was_refused", [False, True])
    def test_the_extender_is_back(self, plane, start, kubelets, policy_file, was_refused):
        api, port = plane.api, free_port()
        api.create(node("n1"), running("game" if was_refused else "any"))
        policy_file.write_text(build.policy(**POLICY))
        start(plane.scheduler(reprieve.scheduler_config(f"http://127.0.0.1:{port}")))
        if was_refused:
            with plane.extender("--policy", str(policy_file), port=port):
                refused(api)
        else:
            api.create(URGENT)
            assert "refused" in failure(api.wait_until_tried(URGENT))
        start(plane.extender("--policy", str(policy_file), port=port))
        if was_refused:
            api.patch(running("game"), {"metadata": {"labels": {"app": "idle"}}})
        bind_and_report(api, kubelets, time.time())


def test_a_thousand_hopeless_preemptors_cause_no_writes_once_settled(plane, wire_up):
    extender = wire_up([node("n1"), running("game"), node("n2"), running("job", "job", "n2", 1)], **POLICY)
    plane.api.create(pod("peer", "n2", 3, 5000))
    plane.api.create(*(pod(f"p{i}", cpu=2 + i / 1000, priority=1000) for i in range(1000)))
    wait_for(lambda: extender.metric("reprieve_api_writes_total") >= 1000, "an Event for each", 200)
    plane.api.patch(running("job", "job"), {"metadata": {"labels": {"app": "idle"}}})  # too small to help
    plane.api.delete(plane.api.create(pod("passing", "n1", 0.1))[0])  # the scheduler tries them all again
    wait_for(lambda: extender.metric("reprieve_preemptions_total") >= 2000, "their second calls", 200)
    time.sleep(2)
    assert extender.metric("reprieve_api_writes_total") == extender.metric("reprieve_held_back_pods") == 1000


def churn(plane, start):
    """Four young pods fill the node, and each that ends is replaced. Returns a step that ends the oldest."""
    api, labels = plane.api, {"app": "job"}
    template = {"metadata": {"labels": labels}, "spec": pod("", cpu=1, **GRACE)["spec"]}
    spec = {"replicas": 4, "selector": {"matchLabels": labels}, "template": template}
    start(ExitStack()).callback(api.clear, "ReplicaSet")
    start(plane.controllers("replicaset"))
    api.create({"kind": "ReplicaSet", "metadata": {"name": "job", "namespace": "default"}, "spec": spec})

    def started():
        jobs = (
            each for each in api.all("Pod") if name_of(each) != "urgent" and "startTime" in each["status"]
        )
        return sorted(jobs, key=lambda each: each["status"]["startTime"])

    wait_for(lambda: len(started()) == 4, "the jobs")
    return lambda: api.delete_each(started()[:1])


LONG_MIN_RUNTIME = {"protect": [RULES[0], RULES[1] | {"minRuntime": "20m"}]}


def test_a_starving_pod_gets_a_node_reserved_and_is_bound(plane, wire_up, start, kubelets):
    api = plane.api
    wire_up([node("n1")], reserveAfter="8s", **LONG_MIN_RUNTIME)
    end_oldest, created = churn(plane, start), time.monotonic()
    refused(api)
    while not (current := api.get(URGENT))["spec"].get("nodeName"):
        waited = time.monotonic() - created
        assert waited < 60
        assert waited >= 8 or not current["status"].get("nominatedNodeName")
        end_oldest()
        time.sleep(1)
    assert time.monotonic() - created > 8  # so it did starve until then
    assert not kubelets.evicted


def test_a_reserved_pod_keeps_the_room_while_it_is_woken(plane, wire_up, kubelets):
    api = plane.api
    wire_up([node("n1")], reserveAfter="1s", protect=[RULES[1] | {"minRuntime": "15s"}])
    api.create(running("job", cpu=2))
    refused(api)
    wait_for(lambda: nomination(api, URGENT), "the reservation")
    [newcomer] = api.create(pod("newcomer", cpu=1, labels={"app": "job"}))
    bind_and_report(api, kubelets, time.time() + 13)
    assert "nodeName" not in api.get(newcomer)["spec"]


def test_a_reservation_goes_when_the_room_can_no_longer_be_had(plane, wire_up, kubelets):
    api = plane.api
    wire_up([node("n1"), running("job", cpu=2)], reserveAfter="1s", **LONG_MIN_RUNTIME)
    refused(api)
    wait_for(lambda: nomination(api, URGENT), "the reservation")
    api.patch(running("job"), {"metadata": {"labels": {"app": "game"}}})
    wait_for(lambda: not nomination(api, URGENT), "the reservation to go")
    api.wait_until_bound(*api.create(pod("newcomer", cpu=2)))
    assert not kubelets.evicted


def test_preemption_backs_off_when_something_refills_the_room(plane, wire_up, kubelets):
    api = plane.api
    extender = wire_up([node("n1"), pod("refill-0", "n1", 4, terminationGracePeriodSeconds=1)])
    [urgent], until, refills = api.create(URGENT), time.monotonic() + 30, 0
    while time.monotonic() < until:
        if len(kubelets.evicted) > refills:  # as a second scheduler would, which does not see nominations
            refills += 1
            api.create(pod(f"refill-{refills}", "n1", 4, terminationGracePeriodSeconds=1))
        time.sleep(0.01)
    assert 3 <= len(kubelets.evicted) <= 5
    assert "PreemptionBackOff" in {each["reason"] for each in our_events(api, urgent)}
    assert extender.metric("reprieve_preemptions_total", outcome="backing-off")


@pytest.mark.parametrize("skew", [-60, 60])
def test_a_skewed_clock_costs_one_victim(plane, start, kubelets, monkeypatch, skew):
    api, config = plane.api, reprieve.scheduler_config(f"http://127.0.0.1:{(port := free_port())}")
    slow = {"terminationGracePeriodSeconds": 16}
    api.create(*(each for i in range(5) for each in (node(f"n{i}"), pod(f"low-{i}", f"n{i}", 4, **slow))))
    script = f"import runpy, time; now = time.time; time.time = lambda: now() + {skew}\n"
    script += "runpy.run_module('extender', run_name='__main__')"
    monkeypatch.setattr(reprieve, "COMMAND", (sys.executable, "-c", script))
    extender = start(plane.extender(port=port))
    start(plane.scheduler(config))
    api.wait_until_bound(*api.create(URGENT))
    assert len(kubelets.evicted) == 1
    assert extender.metric("reprieve_clock_skew_seconds") == pytest.approx(skew, abs=3)


def test_calls_that_timed_out_in_a_stall_are_not_recorded_and_their_pods_are_bound(plane, wire_up, kubelets):
    def hasty(config):
        config["extenders"][0]["httpTimeout"] = "2s"
        return config

    api = plane.api
    nodes = [each for i in range(5) for each in (node(f"n{i}"), running("any", f"low-{i}", f"n{i}"))]
    extender = wire_up([namespace("default"), *nodes], edit=hasty)
    extender.process.send_signal(signal.SIGSTOP)
    preemptors = api.create(*(pod(f"p{i}", cpu=4, priority=1000) for i in range(4)))
    assert all("/preempt" in failure(api.wait_until_tried(each)) for each in preemptors)
    extender.process.send_signal(signal.SIGCONT)
    for each in preemptors:
        api.wait_until_bound(each)
    named = [victim["uid"] for each in extender.decisions() for victim in each["victims"]]
    assert sorted(named) == sorted(kubelets.evicted)
    assert len(pod_names(api)) == 5


def test_a_pod_that_only_anti_affinity_kept_off_is_bound_within_a_minute(plane, wire_up, kubelets):
    patch = yaml.safe_load((build.DEPLOY / "kubeadm/kube-scheduler-reprieve.yaml").read_text())
    [flag] = (each for each in patch["spec"]["containers"][0]["args"] if "unschedulable" in each)
    assert flag in containers(rendered())["kube-scheduler"]["args"]
    wire_up([node("n1"), running("game", cpu=1)], flags=[flag], **POLICY)
    new = refused(
        plane.api,
        pod("urgent", cpu=1, priority=1000, apart=[{"labelSelector": {}, "topologyKey": build.HOST}]),
    )
    plane.api.patch(running("game"), {"metadata": {"labels": {"app": "idle"}}})
    plane.api.wait_until_bound(new, 60)
    assert list(map(name_of, kubelets.evicted.values())) == ["victim"]
