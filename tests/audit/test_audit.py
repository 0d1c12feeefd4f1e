"""`reprieve audit` on a snapshot. tests/e2e/test_audit.py has the real scheduler judge it."""

import json
import os
import random
import re

import pytest
from typer.testing import CliRunner

from extender.cli import app
from extender.kube.incoming import read_incoming
from extender.tools import state
from extender.tools.audit import held_back, report
from extender.tools.explain import dry_run
from tests import build, gangs, generate
from tests.build import NOW, namespace, node, on_its_node, pdb, pod, timestamp

GAMES = {"name": "games", "namespaces": ["games"]}
PROTECT = {"kube-reprieve/protect": "true"}
NODE_CRITICAL = 2_000_001_000


def save(path, objects):
    path.write_text(json.dumps({"items": objects}))
    os.utime(path, (NOW, NOW))
    return path


@pytest.fixture
def audit(tmp_path, policy_file):
    def audit(*objects, status, text=False, **policy):
        snapshot = save(tmp_path / "snapshot", [namespace("default"), namespace("games"), *objects])
        policy_file.write_text(build.policy(**policy))
        arguments = ["audit", f"--snapshot={snapshot}", f"--policy={policy_file}", *["-ojson"] * (not text)]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stdout if text else json.loads(result.stdout)

    return audit


def game(name, on, cpu=2, **options):
    return pod(name, on, cpu, namespace="games", owner="StatefulSet", **options)


def warnings(found):
    return [each["message"] for each in found["findings"] if each["result"] != "ok"]


def test_it_sums_what_the_next_pods_would_evict_on_both_sides(audit):
    objects = [
        *map(node, "abc"),
        pod("only", "a", 4, owner="ReplicaSet/api", age=1),
        pod("job", "b", 4, owner="Job/batch", age=1800),
        pod("web", "c", 3, 1000, owner="ReplicaSet/web"),
        pod("small", "c", 0.1, 1000, owner="ReplicaSet/small"),  # its next pod fits
        pod("urgent", None, 4, 500),
    ]
    found = audit(*objects, status=0)["evictions"]
    assert found["preemptors"] == ["default/Pod/urgent", "default/ReplicaSet/web"]
    sums = [[found[side][key] for key in ("outages", "coreHoursLost", "pods")] for side in ("stock", "ours")]
    assert sums == [[2, 0, 2], [0, 4, 2]]
    assert "\nOutages                   2       0\n" in audit(*objects, status=0, text=True)
    held_back = audit(*objects, status=3, protect=[{"namespaces": ["default"]}])["evictions"]
    assert (held_back["preemptors"], held_back["stock"]["pods"]) == ([], 0)


def test_it_runs_on_the_sample_with_no_policy():
    result = CliRunner().invoke(app, ["audit", "--sample"])
    assert result.exit_code == 0
    assert "Preemptible today: 12. Protected by policy default: 0." in result.stdout


def test_the_tables(audit):
    games = game("a", "n1", age=60), game("b", "n1", age=120), game("c", "n2", age=900)
    web = pod("web", "n2", 4, 1000, owner="ReplicaSet", priorityClassName="high")
    rule = GAMES | {"minRuntime": "10m"}
    lines = audit(node("n1"), node("n2", 6), *games, web, protect=[rule], status=3, text=True).splitlines()
    last = timestamp(540)
    both = f"{timestamp(480)} to {last}"
    assert lines[:10] == [
        "WORKLOAD               PRIORITY   PODS   PREEMPTIBLE TODAY   BY     PROTECTED BY THE POLICY",
        "default/ReplicaSet/d   1000       1      0                   -      -",
        f"games/StatefulSet/d    0          3      3                   high   2 by games until {both}",
        "",
        "PREEMPTORS   PRIORITY   WORKLOADS",
        "high         1000       default/ReplicaSet/d",
        "",
        "NO PLACE FOR           PRIORITY   WHICH POD   HELD BACK BY   UNTIL",
        f"default/ReplicaSet/d   1000       one more    games          {last}",
        "",
    ]


@pytest.mark.parametrize(
    ("rival", "preemptible"),
    [
        (pod("p", "other", priority=1, tolerations=[{"key": "gpu", "operator": "Exists"}]), 2),
        (pod("p", priority=1, tolerations=[{"key": "gpu", "operator": "Exists"}]), 2),
        (pod("p", "other", priority=1), 1),  # the taint keeps it off one node
        (pod("p", priority=1), 1),
        (pod("p", "other", priority=1, nodeSelector={build.HOST: "other"}), 0),
        (pod("p", "other", priority=1, daemon=True), 0),
        (pod("p", "gpu", priority=1, daemon=True), 1),
        (pod("p", "other", priority=0), 0),
        (pod("p", "other", priority=1, preemptionPolicy="Never"), 0),
        (pod("p", "plain", priority=1, annotations={"kubernetes.io/config.mirror": "x"}), 0),
        (pod("p", "other", priority=1, due=10), 0),
    ],
)
def test_a_pod_is_preemptible_by_those_that_outrank_it_and_can_go_to_its_node(audit, rival, preemptible):
    nodes = node("plain"), node("other"), node("gpu", taints=[{"key": "gpu", "effect": "NoSchedule"}])
    row = audit(*nodes, game("a", "plain"), game("b", "gpu"), rival, status=0)["workloads"][-1]
    assert (row["preemptible"], row["preemptibleBy"]) == (preemptible, ["priority 1"] * bool(preemptible))


def test_a_hard_pdb_protects_all_but_its_disruptions_and_not_from_an_override(audit):
    games = [game(name, "n1", 0, labels={"app": "g"}) for name in "abc"]
    critical = pod("dns", "n1", priority=2_000_000_000, namespace="kube-system", priorityClassName="critical")
    others = pod("web", "n1", priority=5), pdb("g", "g", 1, "games")
    found = audit(node("n1"), *games, critical, *others, trustedNamespaces=["games"], status=0)
    [row] = (each for each in found["workloads"] if each["workload"] == "games/StatefulSet/d")
    assert row["preemptibleBy"] == ["critical", "priority 5"]
    assert row["protected"] == [
        {
            "rule": "disruption-budget",
            "pods": 2,
            "firstEnds": None,
            "lastEnds": None,
            "overriddenBy": ["critical"],
        }
    ]


@pytest.mark.parametrize(("trusted", "status"), [([], 3), (["default"], 0)])
def test_it_names_the_nodes_where_a_daemon_set_has_no_place(audit, trusted, status):
    def agent(on, *, pending):
        options = {"daemon": True, "affinity": on_its_node(on), "ports": [{"hostPort": 9100}]}
        return pod(f"agent-{on}", None if pending else on, 1, NODE_CRITICAL, **options)

    objects = [node(name) for name in ("locked", "open", "tight", "roomy")]
    objects += [game("a", "locked", 4), pod("batch", "open", 4), game("b", "tight", 3), game("c", "roomy", 1)]
    objects += [agent(name, pending=True) for name in ("locked", "open")]
    objects += [agent(name, pending=False) for name in ("tight", "roomy")]
    found = audit(*objects, protect=[GAMES], trustedNamespaces=trusted, status=status)
    expected = [(True, ["locked"], ["games"]), (False, ["tight"], ["games"])] * (not trusted)
    assert [(each["pending"], each["nodes"], each["heldBy"]) for each in found["heldBack"]] == expected


def test_a_pod_that_stock_has_no_place_for_is_not_blamed_on_the_policy(audit):
    found = audit(node("n1"), game("a", "n1", 4), pod("p", cpu=5, priority=9), protect=[GAMES], status=0)
    assert found["heldBack"] == []


def priority_class(name):
    return {"kind": "PriorityClass", "metadata": {"name": name}, "value": 1}


@pytest.mark.parametrize(
    ("objects", "policy", "message"),
    [
        (
            [],
            {"trustedNamespaces": ["gmaes"]},
            "trustedNamespaces names namespaces that the cluster lacks: gmaes.",
        ),
        ([], {"protectedNamespaces": ["openshift-*", "x-*"]}, "the cluster lacks: x-*."),
        ([], {"protect": [GAMES | {"namespaces": ["games", "gone"]}]}, "Rule games names namespaces"),
        (
            [priority_class("unused")],
            {"protect": [GAMES | {"priorityClassNames": ["gold", "glod", "unused", "system-node-critical"]}]},
            "Rule games names priority classes that the cluster lacks: glod.",
        ),
        ([], {"protect": [GAMES | {"priorityClassNames": ["gold", "x"]}]}, "classes that no pod has: x."),
        (
            [
                pod("p", "n1", annotations=PROTECT),
                pod("q", "n1", annotations={"kube-reprieve/protect": "no"}),
            ],
            {"trustedNamespaces": ["games"]},
            "The annotation kube-reprieve/protect is ignored on the pods of default/Pod/p.",
        ),
        (
            [pod("p", "n1", annotations={"keep": "true"}), game("q", "n1", annotations={"keep": "1h"})],
            {"protect": [GAMES | {"optInAnnotation": "keep"}]},
            "The annotation keep is ignored on the pods of default/Pod/p.",
        ),
    ],
)
def test_what_the_policy_names_in_vain_and_what_it_ignores(audit, objects, policy, message):
    base = node("n1"), game("a", "n1", priorityClassName="gold")
    [said] = warnings(audit(*base, *objects, status=3, **policy))
    assert message in said


@pytest.mark.parametrize(
    "policy",
    [{"trustedNamespaces": ["games"]}, {"protect": [GAMES | {"optInAnnotation": next(iter(PROTECT))}]}],
)
def test_an_annotation_that_counts_draws_no_warning(audit, policy):
    found = audit(node("n1"), game("a", "n1", annotations=PROTECT), status=0, **policy)
    assert found["workloads"][0]["protected"][0]["pods"] == 1


@pytest.mark.parametrize(
    ("version", "status"),
    [("v1.35.0", 3), ("v1.35.3-gke.100", 3), ("v1.35.4", 0), ("v1.35.10", 0), ("v1.34.3", 0), (None, 0)],
)
def test_kubelets_that_fail_with_native_sidecars_are_named(audit, version, status):
    host = node("n1")
    host["status"]["nodeInfo"] = {"kubeletVersion": version}
    said = warnings(audit(host, game("a", "n1"), status=status))
    assert [each.endswith("stays down on n1.") for each in said] == [True] * bool(status)


@pytest.mark.parametrize("objects", [[node("n1")], [pod("p", "n1", priority=1), pod("q", priority=2)], []])
def test_a_dump_that_lacks_pods_or_nodes_does_not_pass(audit, objects):
    assert "The snapshot has no" in warnings(audit(*objects, status=3))[0]


def test_a_bad_policy_is_an_error_that_names_the_file(policy_file):
    policy_file.write_text(build.policy(mode="shaddow"))
    result = CliRunner().invoke(app, ["audit", "--sample", f"--policy={policy_file}"])
    assert (result.exit_code, result.stdout) == (1, "")
    assert f"{policy_file}: line 1: preemption.mode" in result.stderr


def test_it_holds_back_the_pods_that_a_whole_decision_does_and_as_long(tmp_path, monkeypatch):
    monkeypatch.setattr(held_back, "FIRST_NODES", 1)
    held = timed = 0
    for seed in range(150):
        rng = random.Random(seed)
        objects = generate.full_cluster(rng, rng.randint(1, 7), traits=generate.traits)
        objects = [each for each in objects if not each.get("status", {}).get("nominatedNodeName")]
        wanted, policy = generate.preemptor(rng), generate.policy(rng)
        policy["protect"].append({"minRuntime": f"{rng.randrange(12_000)}s"})
        loaded, current = (
            build.loaded(**policy),
            state.from_snapshot(save(tmp_path / "s", [*objects, wanted]), None),
        )
        entries = report.audit(current, loaded)[0]["heldBack"]
        ours = [each["heldUntil"] for each in entries if each["workload"].endswith("/preemptor")]
        decided = dry_run.explain(current.cluster, loaded, read_incoming(wanted), NOW)["preemption"]
        assert ours == ([decided["heldUntil"]] if decided and decided["heldBy"] else []), seed
        held, timed = held + len(ours), timed + any(ours)
    assert held > 25
    assert timed > 15


def test_it_says_which_waiting_gangs_can_start(audit):
    objects = [*gangs.jobs(1, 2), node("a"), game("g", "a", cpu=4)]
    objects += [*gangs.members(2, "small"), *gangs.members(3, "large")]
    found = audit(*objects, status=3, protect=[GAMES])
    answers = {each["name"]: (each["canStart"], each["placeable"], each["heldBy"]) for each in found["gangs"]}
    assert answers == {"default/small": (True, 2, []), "default/large": (False, 2, ["games"])}
    assert "Pods protected by games keep these gangs from starting: default/large." in warnings(found)
    text = audit(*objects, status=3, text=True, protect=[GAMES])
    assert re.search(r"default/small +2 +2 +on job-0, job-1 +2 \(12 core-hours\)", text)
