"""Filter plugins in the commands, and in a gang's plan. tests/server/test_filters.py has the verbs."""

import json

import pytest
from typer.testing import CliRunner

from extender.cli import app
from extender.kube.incoming import read_incoming
from extender.kube.schema import InputError
from extender.model.one_by_one import one_by_one
from extender.policy import file
from extender.policy.protection_index import ProtectionIndex
from extender.policy.workloads import Workloads
from extender.preempt.gang import held
from extender.tools.engine import Engine
from extender.tools.loadtest import profiles
from extender.tools.loadtest.calls import Calls
from extender.tools.loadtest.planning import plan_for
from kube_reprieve import testing
from tests import build
from tests.audit.test_audit import save
from tests.build import NOW, namespace, node, pod
from tests.explain.test_scale_up import deployment

NOT_A = "return view.names != 'a'"
FULL = [*map(node, "abc"), pod("a-pod", "a", 4), pod("b-pod", "b", 4, 1), pod("c-pod", "c", 4, 2)]
URGENT = pod("urgent", None, 4, 1000)


@pytest.fixture
def policy(tmp_path, policy_file):
    def policy(body, **rest):
        name = build.plugin(tmp_path / "mine.py", body, "node_filter")
        policy_file.write_text(build.policy(filters=[{"name": name}], **rest))
        return policy_file

    return policy


@pytest.fixture
def snapshot(tmp_path):
    return lambda *objects: save(tmp_path / "snapshot.json", [namespace("default"), *objects])


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def answer(*arguments):
    result = run(*arguments, "-ojson")
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["bin-pack"], "'bin-pack' is a scorer, and a filter is needed here"),
        (["luck"], "'luck' is not a filter; use "),
        (["scorer.py"], "scorer.py has no function with @node_filter above it"),
        (["mine.py", "mine.py"], "a filter is listed twice"),
    ],
)
def test_a_bad_entry_is_refused(tmp_path, policy, names, cause):
    policy(NOT_A)
    build.plugin(tmp_path / "scorer.py", NOT_A)
    with pytest.raises(InputError, match=cause):
        file.parse(build.policy(filters=[{"name": name} for name in names]).encode(), tmp_path)


def test_check_policy_calls_it_and_names_the_profile(policy):
    said = run("check-policy", policy("return view.free('cpu')")).stderr
    assert "filter mine.py returned items of type float64, where True or False is needed" in said
    assert "filters need the offload profile" in said


def test_it_is_listed(policy):
    path = policy(NOT_A).with_name("mine.py")
    assert f"Filters, for `filters`\n  {path}:it (file)\n" in run("plugins", path).stdout


def test_its_view_for_unit_tests_has_full_nodes_too():
    nodes = [testing.node("small", cpu=1), testing.node("large", cpu=4)]
    assert testing.all_nodes(testing.pod(cpu=2), nodes).names.tolist() == ["small", "large"]


def test_explain_names_it_and_stock_does_not_obey_it(policy, snapshot):
    found = answer("explain", "urgent", "--snapshot", snapshot(*FULL, URGENT), "--policy", policy(NOT_A))
    reasons = {each["node"]: each["reasons"] for each in found["failed"]}
    assert reasons["a"] == [*reasons["b"], "node(s) were rejected by the filter mine.py"]
    assert (found["preemption"]["node"], found["preemption"]["stock"]["node"]) == ("b", "a")


def test_a_scale_up_obeys_it_on_our_side_only(policy, snapshot):
    sources = "--snapshot", snapshot(*FULL, deployment()), "--policy", policy(NOT_A)
    found = answer("explain", "deploy/web", "--replicas=6", *sources)
    assert (found["ours"]["placed"], found["stock"]["placed"]) == (4, 6)


def test_audit_counts_the_evictions_that_stock_would_not_need(policy, snapshot):
    objects = [each for each in FULL if build.name_of(each) != "a-pod"]
    found = answer("audit", "--snapshot", snapshot(*objects, URGENT), "--policy", policy(NOT_A))["evictions"]
    assert "default/Pod/urgent" in found["preemptors"]
    assert (found["ours"]["pods"] > 0, found["stock"]["pods"]) == (True, 0)


def test_audit_says_what_it_left_out_and_imports_only_filters(policy, snapshot):
    path = policy("return 1 / 0", cost={"name": "absent.py"})
    findings = answer("audit", "--snapshot", snapshot(*FULL, URGENT), "--policy", path)["findings"]
    left_out = " ".join(each["message"] for each in findings if each["result"] == "unchecked")
    assert "filter mine.py raised ZeroDivisionError" in left_out
    assert "cost absent.py is not loaded here" in left_out
    path.with_name("mine.py").unlink()
    result = run("audit", "--sample", "--policy", path)
    assert (result.exit_code, "mine.py: No such file" in result.stderr) == (1, True)


def test_the_simulator_asks_again_for_each_pod_and_stock_does_not_ask(policy, tmp_path):
    path = policy("return view.requested('pods') < 2")
    (tmp_path / "nodes.csv").write_text("sn,cpu_milli,memory_mib,gpu\na,8000,8,0\nb,8000,8,0\n")
    rows = "".join(f"p{i},1000,1,0\n" for i in range(6))
    (tmp_path / "pods.csv").write_text(f"name,cpu_milli,memory_mib,num_gpu\n{rows}")
    compare = (f"--compare={each}" for each in ("stock", path, path.with_name("mine.py")))
    trace = "--nodes", tmp_path / "nodes.csv", "--pods", tmp_path / "pods.csv"
    runs = answer("simulate", *trace, *compare)["runs"]
    assert [each["placed"] for each in runs] == [6, 4, 4]


def planned(path):
    cluster = build.cluster(*FULL)
    engine = Engine(cluster, ProtectionIndex(cluster, file.load(path).policy))
    fields = {
        "labels": {"kueue.x-k8s.io/pod-group-name": "new"},
        "annotations": {"kueue.x-k8s.io/pod-group-total-count": "2"},
    }
    gang = engine.gang([read_incoming(pod(f"new-{i}", None, 4, 1000, **fields)) for i in range(2)])
    return engine, gang, engine.plan(gang, NOW)


@pytest.mark.parametrize(
    ("body", "nodes"),
    [
        (NOT_A, [["b", "c"], ["c", "b"]]),
        ("return view.names == {'new-0': 'c', 'new-1': 'a'}[view.pod.name]", [["c", "a"]]),
        ("return view.names == 'b'", [[]]),
        ("return view.names == ''", [[]]),
    ],
)
def test_a_gangs_plan_has_only_nodes_that_each_member_may_use(policy, body, nodes):
    *_, plan = planned(policy(body))
    given = [each.pod.nominated_node for each in sorted(plan.nominees, key=lambda each: each.pod.name)]
    assert given in nodes
    assert (plan.can_start, sorted(each.node for each in plan.victims)) == (bool(given), sorted(given))


def test_a_plan_is_held_to_what_stock_would_evict_on_the_nodes_that_it_may_use(policy):
    engine, gang, _ = planned(policy(NOT_A))
    picks = one_by_one(engine.cluster, gang.group, [gang.unbound], engine.cluster.nodes.all_rows())
    assert [each.node for each in picks.values()] == ["b", "c"]


def test_a_plan_is_dropped_once_a_node_of_it_is_rejected(policy):
    engine, gang, plan = planned(policy("return view.label('closed') == ''"))
    workloads = Workloads(engine.cluster, engine.protections, NOW)
    kept = held.to_hold(workloads, engine.protections, gang, plan, frozenset())
    assert held.if_still_good(workloads, engine.protections, gang, kept)
    engine.cluster.put(build.record(node("b", labels={"closed": "yes"})))
    assert held.if_still_good(workloads, engine.protections, gang, kept) is None


def test_a_load_test_expects_its_answers_under_offload_only(policy, snapshot):
    plan, _ = plan_for(snapshot(*FULL, URGENT), file.load(policy(NOT_A)).policy, knows_scorers=True)
    offload, guard = (Calls(profiles.under(profile, plan)) for profile in ("offload", "guard"))

    def placing(name, rejected):
        failed = dict.fromkeys(rejected, "")
        reply = {"NodeNames": [name], "FailedNodes": {}, "FailedAndUnresolvableNodes": failed, "Error": ""}
        [call] = offload.for_pod(plan.apps[0].pod, plan.apps[0].samples[0])
        return call.fault(json.dumps(reply).encode())

    assert placing("b", rejected="a") == ""
    assert "a node passed that a filter rejects" in placing("a", rejected="")
    assert "not among the failed" in placing("b", rejected="")
    on_a = json.dumps({"NodeNameToMetaVictims": build.offer(a=["a-pod"])}).encode()
    assert "a filter rejects the victims' node" in offload.preempt(0).fault(on_a)
    assert guard.preempt(0).fault(on_a) == ""
