"""The checks on replies: each passes the server's own, and fails it once it is spoilt."""

import json
import re

import pytest

from extender.sources import snapshot
from extender.tools.loadtest import profiles
from extender.tools.loadtest.calls import Calls
from extender.tools.loadtest.plan import decode, encode
from extender.tools.loadtest.planning import plan_for
from tests import build
from tests.build import node, pod, term


def planned(path=snapshot.SAMPLE, scoring=None, **preemption):
    policy = build.parse(build.policy(scoring, **preemption).encode()).policy
    return plan_for(path, policy, knows_scorers=True)


def fault(call, reply):
    return call.fault(json.dumps(reply).encode())


def web(plan):
    return next(app for app in plan.apps if app.pod["metadata"]["name"] == "web-3")


RIGHT = {"NodeNames": ["node-1", "node-3"], "FailedNodes": {"node-2": "", "node-4": ""}}
RIGHT |= {"FailedAndUnresolvableNodes": {}, "Error": ""}


@pytest.mark.parametrize("verb", ["filter", "offload_filter"])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({}, "^$"),
        ({"NodeNames": ["node-1", "node-2", "node-3"]}, "breaks a required term"),
        ({"NodeNames": []}, "did not pass|not name one node"),
        ({"NodeNames": ["node-1", "node-3", "node-9"]}, "was not sent"),
        ({"FailedNodes": {"node-2": ""}}, "not among the failed"),
        ({"FailedAndUnresolvableNodes": {"node-1": "no"}}, "both passed and failed|can take the pod failed"),
        ({"Error": "oh"}, "has an Error"),
        ({"NodeNames": None}, "not in the protocol's form"),
    ],
)
def test_the_filters(verb, change, cause):
    plan, _ = planned()
    sample = web(plan).samples[0]._replace(names=[f"node-{i}" for i in range(1, 5)])
    right = RIGHT | ({"NodeNames": ["node-3"]} if verb == "offload_filter" else {})
    assert re.search(cause, fault(getattr(Calls(plan), verb)({}, sample), right | change))


@pytest.mark.parametrize(
    ("scores", "expected", "cause"),
    [
        ([10, 3], None, "^$"),
        ([0, 0], None, "^$"),
        ([10, 3], [10, 3], "^$"),
        ([10, 4], [10, 3], "not the policy's"),
        ([11, 3], None, "not 0 to 10"),
        ([10, 0.5], None, "not 0 to 10"),
        ([9, 3], None, "does not score 10"),
        ([10], None, "not those sent"),
    ],
)
def test_prioritize(scores, expected, cause):
    reply = [{"Host": name, "Score": score} for name, score in zip("ab", scores, strict=False)]
    assert re.search(cause, fault(Calls(planned()[0]).prioritize({}, ["a", "b"], expected), reply))


WORKERS = [f"uid-worker-{i}" for i in range(1, 5)]


@pytest.mark.parametrize(
    ("name", "victims", "policy", "cause"),
    [
        ("checkout", {"node-1": WORKERS}, {}, "^$"),
        ("checkout", {}, {}, "^$"),
        ("report", {"node-1": WORKERS}, {}, "Never"),
        ("checkout", {"node-1": WORKERS[1:]}, {}, "make no room"),
        ("checkout", {"node-1": [*WORKERS, "uid-db"]}, {}, "not on the node"),
        ("checkout", {"node-1": WORKERS[:1] * 4}, {}, "named twice"),
        ("checkout", {"node-1": WORKERS, "node-3": ["uid-db"]}, {}, "more than one node"),
        ("checkout", {"node-9": WORKERS}, {}, "not offered"),
        ("checkout", {"node-1": WORKERS}, {"protect": [{"ownerKinds": ["ReplicaSet"]}]}, "protected"),
        ("checkout", {"node-1": ["uid-archiver"], "node-3": ["uid-db"]}, {"mode": "shadow"}, "^$"),
        ("checkout", {"node-1": WORKERS}, {"mode": "shadow"}, "offer changed"),
    ],
)
def test_preempt(name, victims, policy, cause):
    plan, _ = planned(**policy)
    number = [each.pod["metadata"]["name"] for each in plan.preemptors].index(name)
    assert re.search(
        cause, fault(Calls(plan).preempt(number), {"NodeNameToMetaVictims": build.offer(**victims)})
    )


def test_a_victim_of_equal_priority_is_wrong():
    plan, _ = planned()
    plan = plan._replace(preemptors=[plan.preemptors[-1]._replace(priority=0)])
    assert "priority" in fault(
        Calls(plan).preempt(0), {"NodeNameToMetaVictims": build.offer(**{"node-1": WORKERS})}
    )


def test_a_plan_reaches_a_worker_unchanged():
    plan = profiles.under("offload", planned(protectedNamespaces=["shop"])[0])
    assert float("inf") in {each.protected_until for each in plan.running.values()}
    assert decode(encode(plan)) == plan


def test_a_profile_leaves_out_the_pods_that_the_scheduler_would_not_call_for(tmp_path):
    plan, _ = planned()
    assert {each.may_preempt for each in plan.preemptors} == {True, False}
    assert {each.may_preempt for each in profiles.under("guard", plan).preemptors} == {True}
    (path := tmp_path / "cluster.json").write_text(json.dumps([node("a"), pod("p", "a")]))
    plan, _ = planned(path)
    assert profiles.under("offload", plan).apps
    for profile in ("guard", "score"):  # nothing can be evicted, and one node is no choice
        with pytest.raises(ValueError, match="would never call the extender"):
            profiles.under(profile, plan)


def test_what_a_plan_lacks_is_said(tmp_path):
    (path := tmp_path / "cluster.json").write_text(json.dumps([node("a"), pod("p", "a", apart=[term("x")])]))
    plan, notes = planned(path, [{"name": "random"}])
    assert (plan.preemptors, plan.apps[0].samples[0].scores) == ([], None)
    assert [note.split()[0] for note in notes] == ["The", "Scores", "preempt"]
    assert (planned()[0].expects_victims, planned(protectedNamespaces=["shop"])[0].expects_victims) == (
        True,
        False,
    )
    path.write_text(json.dumps([node("a")]))
    with pytest.raises(ValueError, match="needs a node, and a pod"):
        planned(path)
