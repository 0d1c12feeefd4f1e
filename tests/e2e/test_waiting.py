"""Preemption over time: real grace periods, stale nominations, PDB statuses that trail, and policy edits."""

import time

from loadtests.rig.processes import wait_for
from tests import build
from tests.build import namespace, node, pdb, pod
from tests.e2e.support import nomination, our_events, place, pod_names, terminating, wait_until_cached

SLOW = {"terminationGracePeriodSeconds": 100}
# There is no kubelet to finish it, so it is stuck once its second is over.
STUCK = {"terminationGracePeriodSeconds": 1}
GAMES = {
    "protect": [{"name": "games", "namespaces": ["default"], "podSelector": {"matchLabels": {"app": "game"}}}]
}


def nominate(api, name="urgent", cpu=2, **fields):
    [new] = api.create(pod(name, cpu=cpu, **{"priority": 1000} | fields))
    wait_for(lambda: nomination(api, new), "a nomination")
    return new


def is_unschedulable(api, like):
    [scheduled] = (each for each in api.get(like)["status"]["conditions"] if each["type"] == "PodScheduled")
    return (scheduled["status"], scheduled["reason"]) == ("False", "Unschedulable")


def test_a_pod_that_is_leaving_is_used_first_and_not_twice(plane, wire_up):
    api = plane.api
    extender = wire_up([node("n1"), pod("leaving", "n1", 2, 10, **SLOW), pod("cheap", "n1", 2, **SLOW)])
    api.delete(pod("leaving"), grace=100)
    nominate(api, "first")
    wait_until_cached(api, extender)
    assert (terminating(api), extender.metric("reprieve_victims_total")) == ({"leaving"}, 1)
    nominate(api, "second")
    wait_for(lambda: terminating(api) == {"leaving", "cheap"}, "the second eviction")
    for name in ("leaving", "cheap"):
        api.delete(pod(name))
    assert [api.wait_until_bound(pod(name)) for name in ("first", "second")] == ["n1", "n1"]


def test_two_preemptors_at_once_do_not_count_on_the_same_room(plane, wire_up):
    api = plane.api
    extender = wire_up(
        [node("n1"), node("n2"), pod("low", "n1", 4, **SLOW), pod("high", "n2", 4, 10, **SLOW)]
    )
    both = api.create(*(pod(name, cpu=4, priority=1000) for name in ("one", "two")))
    wait_for(lambda: {nomination(api, each) for each in both} == {"n1", "n2"}, "a node each")
    wait_for(lambda: terminating(api) == {"low", "high"}, "the evictions")
    time.sleep(7)  # past the 5 s of a pending preemption: a nomination that is sound stays
    assert {nomination(api, each) for each in both} == {"n1", "n2"}
    assert extender.metric("reprieve_api_writes_total") == 0
    for name in ("low", "high"):
        api.delete(pod(name))
    assert {api.wait_until_bound(each) for each in both} == {"n1", "n2"}


def test_a_preemptor_whose_victim_is_stuck_tries_elsewhere(plane, wire_up):
    api = plane.api
    extender = wire_up([node("n1"), node("n2"), pod("stuck", "n1", 4, **STUCK), pod("other", "n2", 4, 10)])
    urgent = nominate(api)
    assert nomination(api, urgent) == "n1"
    assert api.wait_until_bound(urgent) == "n2"
    assert pod_names(api) == {"stuck", "urgent"}
    assert extender.metric("reprieve_api_writes_total", write="clear-nomination", result="ok") == 1


def test_with_nowhere_else_it_ends_unschedulable_and_not_nominated(plane, wire_up):
    api, game = plane.api, pod("game", "n2", 4, 10, labels={"app": "game"})
    wire_up([node("n1"), node("n2"), pod("stuck", "n1", 4, **STUCK), game], **GAMES)
    urgent = nominate(api)
    wait_for(lambda: our_events(api, urgent), "the refusal")
    assert (nomination(api, urgent), terminating(api)) == (None, {"stuck"})
    assert is_unschedulable(api, urgent)


def test_a_refused_preemptor_that_lost_its_room_loses_its_nomination(plane, wire_up):
    api = plane.api
    wire_up([node("n1"), pod("low", "n1", 4, **SLOW)], **GAMES)
    urgent = nominate(api)
    api.create(pod("game", "n1", 4, labels={"app": "game"}))  # bound by hand, as by another scheduler
    api.delete(pod("low"))
    wait_for(lambda: our_events(api, urgent) and not nomination(api, urgent), "the refusal")
    assert pod_names(api) == {"game", "urgent"}
    assert is_unschedulable(api, urgent)


def test_a_nomination_to_a_node_that_was_tainted_stops_reserving_room(plane, wire_up):
    api, game = plane.api, pod("game", "n2", 4, 10, labels={"app": "game"})
    wire_up(
        [node("n1"), node("n2"), pod("low", "n1", 2, **SLOW), pod("bystander", "n1", 2, 5), game], **GAMES
    )
    urgent = nominate(api)
    api.patch(node("n1"), {"spec": {"taints": [{"key": "reserved", "effect": "NoSchedule"}]}})
    api.delete(pod("low"))
    wait_for(lambda: not nomination(api, urgent), "the nomination to go")
    assert place(api, pod("tolerant", cpu=2, priority=500, tolerations=[{"operator": "Exists"}])) == "n1"
    assert pod_names(api) == {"bystander", "game", "urgent", "tolerant"}


def test_a_hard_budget_follows_the_real_disruption_controller(plane, wire_up, start):
    api, budget = plane.api, pdb("w", "w", 0, "trusted")
    budget["spec"]["minAvailable"], budget["status"] = 3, None
    ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}

    def worker(name):
        return [node(name), pod(name, name, 4, namespace="trusted", labels={"app": "w"}, status=ready)]

    def allows(count):
        wait_for(lambda: api.get(budget)["status"]["disruptionsAllowed"] == count, f"a budget of {count}")

    def workers_left():
        return sum(name.startswith("w") for name in pod_names(api))

    def bound():
        return sum("nodeName" in each["spec"] for each in api.all("Pod")) - workers_left()

    workers = [each for i in range(5) for each in worker(f"w{i}")]
    wire_up([namespace("trusted"), budget, *workers], trustedNamespaces=["trusted"])
    with plane.controllers("disruption"):
        allows(2)
    # The status now stands still, for longer than a reply counts as pending.
    burst = api.create(*(pod(f"p{i}", cpu=4, priority=1000) for i in range(4)))
    wait_for(lambda: bound() == 2, "two preemptors")
    time.sleep(6)
    [late] = api.create(pod("late", cpu=4, priority=1000))
    assert (
        "PodDisruptionBudget that is spent"
        in wait_for(lambda: our_events(api, late), "a refusal")[0]["message"]
    )
    assert (workers_left(), bound()) == (3, 2)

    start(plane.controllers("disruption"))
    allows(0)
    for each in (*burst, late):
        if "nodeName" not in api.get(each)["spec"]:
            api.delete(each)
    api.create(*worker("w5"))
    allows(1)
    api.create(*(pod(f"q{i}", cpu=4, priority=1000) for i in range(3)))
    wait_for(lambda: bound() == 3, "one more preemptor")
    allows(0)
    time.sleep(2)
    assert (workers_left(), bound()) == (3, 3)


def test_a_reply_that_is_not_acted_on_yet_keeps_its_part_of_the_budget(plane, wire_up):
    api = plane.api
    workers = [pod(name, name, 4, namespace="trusted", labels={"app": "w"}) for name in ("w1", "w2")]
    objects = [namespace("trusted"), node("w1"), node("w2"), *workers, pdb("w", "w", 1, "trusted")]
    extender = wire_up(objects, trustedNamespaces=["trusted"])
    offer = build.offer(w1=[api.get(workers[0])["metadata"]["uid"]])
    reply = extender.call("preempt", Pod=pod("slow", cpu=4, priority=1000), NodeNameToMetaVictims=offer)
    assert reply["NodeNameToMetaVictims"] == offer
    time.sleep(6)
    [urgent] = api.create(pod("urgent", cpu=4, priority=1000, nodeSelector={build.HOST: "w2"}))
    wait_for(lambda: our_events(api, urgent), "a refusal")
    assert pod_names(api) == {"w1", "w2", "urgent"}


def test_an_edit_takes_effect_and_a_bad_one_does_not(plane, wire_up, policy_file):
    api = plane.api
    objects = [node("n1", 6), pod("game", "n1", 2, labels={"app": "game"})]
    extender = wire_up([*objects, pod("batch-1", "n1", 2, 10), pod("batch-2", "n1", 2, 20)])
    policy_file.write_text(build.policy(**GAMES))
    digest = build.loaded(**GAMES).digest
    wait_for(lambda: extender.metric("reprieve_policy_info", hash=digest), "the new policy")
    place(api, pod("one", cpu=2, priority=1000))
    policy_file.write_text(build.policy(protects=[]))
    wait_for(lambda: extender.metric("reprieve_policy_reload_errors_total"), "the error")
    place(api, pod("two", cpu=2, priority=1000))
    assert pod_names(api) == {"game", "one", "two"}
