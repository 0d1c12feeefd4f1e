"""What the simulator does, on traces small enough to work out by hand."""

import random
from collections import Counter

import numpy as np
import pytest

from extender.kube.incoming import read_incoming
from extender.model.fit.filters import feasible
from extender.policy.file import Loaded
from extender.tools.explain.dry_run import explain
from loadtests.workload import REQUIRED, Workload
from tests import build, generate
from tests.build import GPU, NOW, node, pod


def test_packing_leaves_room_that_spreading_does_not(simulate):
    simulate.trace({"a": (8, 2), "b": (8, 2)}, {"p": (1, 1), "q": (1, 1), "large": (4, 2)})
    runs = simulate.runs("--compare least-allocated,bin-pack")
    assert runs["bin-pack"]["allocated"] == {GPU: 4, "cpu": 6000, "memory": 3 * 2**20}
    figures = {
        "placed": 2,
        "unplaced": 1,
        "allocated": {GPU: 2, "cpu": 2000, "memory": 2**21},
        "allocation": {GPU: 0.5, "cpu": 0.125, "memory": 0.000977},
        "strandedGpus": 0.666667,  # two are free, and one pod in three can use neither
        "nodesUsed": 2,
        "victims": 0,
        "workLost": {GPU: 0, "cpu": 0, "memory": 0},
    }
    assert runs["least-allocated"] == {
        "name": "least-allocated",
        "plugins": [
            {
                "kind": "scorer",
                "name": "least-allocated",
                "args": {"resources": ["cpu", "memory", GPU]},
                "weight": 1,
            }
        ],
        **figures,
        "stdev": None,
        "seeds": [{"seed": 0, **figures}],
    }


def test_a_pod_goes_only_to_the_models_in_its_gpu_spec_and_part_of_a_gpu_is_a_whole_one(simulate, tmp_path):
    (tmp_path / "nodes.csv").write_text("sn,cpu_milli,memory_mib,gpu,model\na,9,9,8,T4\nb,9,9,1,V100\n")
    pods = "p,1,1,1,300,A10|V100\nq,1,1,1,300,V100\nr,1,1,1,1000,\n"
    (tmp_path / "pods.csv").write_text("name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\n" + pods)
    assert [row["node"] for row in simulate.outcomes("--compare bin-pack").values()] == ["b", "", "a"]
    assert simulate.json("--compare bin-pack")["fractionalGpusRoundedUp"] == 2
    assert "rounded up to a whole one: 2." in simulate("--compare bin-pack").stdout


def test_a_seed_repeats_and_seeds_differ_even_for_a_plugin_that_draws_at_random(simulate, tmp_path):
    simulate.trace({f"n{i}": (4, 0) for i in range(30)}, {f"p{i}": (1, 0) for i in range(30)})
    above = "calls = []\nroll = numba.njit(lambda: np.random.randint(99))"
    body = "print('hm'); calls.append(1); return np.roll(np.random.rand(len(view)), roll() + len(calls))"
    build.plugin(tmp_path / "dice.py", body, above=above)
    runs = simulate.runs("--compare affinity,dice.py --seeds 3")
    for name, run in runs.items():
        used = [each["nodesUsed"] for each in run["seeds"]]
        assert (run["nodesUsed"], run["stdev"]["nodesUsed"]) == pytest.approx(
            (np.mean(used), np.std(used, ddof=1))
        )
        assert len(set(used)) > 1
        assert simulate.runs(f"--compare {name} --seed 2")[name]["seeds"] == run["seeds"][2:3]


@pytest.mark.parametrize(("load", "gpus"), [("0.1", 2), ("130%", 26), ("1,5", 30)])
def test_resampling_reaches_the_load_on_the_scarcest_resource(simulate, load, gpus):
    simulate.trace({"a": (100, 20)}, {"p": (1, 1), "q": (1, 1), "r": (1, 1), "plain": (1, 0)})
    drawn = Counter(name.partition("~")[0] for name in simulate.outcomes(f"--compare bin-pack --load {load}"))
    assert drawn["p"] + drawn["q"] + drawn["r"] == gpus
    assert max(drawn.values()) - min(drawn[name] for name in ("p", "q", "r", "plain")) <= 1


def test_the_load_counts_the_pods_that_stay(simulate):
    simulate.snapshot(node("a", 10), pod("bound", "a", 8), pod("pending", None, 1))
    run = simulate.runs("--compare bin-pack --keep-bound --load 1")["bin-pack"]
    assert (run["placed"], run["unplaced"]) == (2, 0)
    assert "already make a load of 50%" in simulate.refusal("--keep-bound --load 0.5")


def test_following_timestamps_a_pod_waits_for_room_until_it_is_deleted(simulate):
    pods = {
        "late": (2, 0, "BE", 30, ""),
        "first": (4, 0, "BE", 0, 100),
        "gives-up": (2, 0, "BE", 10, 50),
        "too-large": (5, 0, "BE", 15, 900),
        "second": (2, 0, "BE", 20, 200),
        "last": (2, 0, "BE", 40, 300),
    }
    simulate.trace({"a": (4, 0)}, pods)
    outcomes = simulate.outcomes("--compare bin-pack --timestamps")
    assert {name: (row["outcome"], row["started"], row["ended"]) for name, row in outcomes.items()} == {
        "first": ("finished", "0", "100"),
        "gives-up": ("unplaced", "", "50"),
        "too-large": ("unplaced", "", "900"),
        "second": ("finished", "100", "200"),
        "late": ("running", "100", ""),
        "last": ("finished", "200", "300"),
    }
    run = simulate.runs("--compare bin-pack --timestamps")["bin-pack"]
    assert (run["placed"], run["allocation"]["cpu"]) == (4, 1)
    assert run["cutShort"] == 2
    assert "were deleted at the trace's time: up to 2 in a run" in simulate("--timestamps").stdout


CROWDED = {"old": (2, 1, "BE"), "new": (1, 0, "be"), "newest": (1, 0, "BE"), "urgent": (2, 0, "LS")}


def test_stocks_victims_are_the_baseline_for_each_cost(simulate):
    simulate.trace({"a": (4, 1)}, CROWDED)
    runs = simulate.runs("--compare default,fewest-pods,work-lost --preempt")
    # A pod arrives each minute, so the three have run for 3, 2 and 1 minutes.
    assert {
        name: (run["victims"], run["workLost"]["cpu"], run["workLost"][GPU]) for name, run in runs.items()
    } == {
        "stock": (2, 50, 0),
        "default": (2, 50, 0),
        "fewest-pods": (1, 100, 0.05),
        "work-lost": (2, 50, 0),
    }
    old = simulate.outcomes("--compare fewest-pods --preempt")["old"]
    assert (old["outcome"], old["ended"], old["preemptor"]) == ("evicted", "180", "default/urgent")


def test_priorities_come_from_the_option_and_only_with_preempt(simulate):
    simulate.trace({"a": (4, 1)}, CROWDED)
    assert simulate.runs("--compare bin-pack")["bin-pack"]["victims"] == 0
    runs = simulate.runs("--compare bin-pack,affinity --preempt --priorities 'be=5, LS=5'")
    assert {name: run["victims"] for name, run in runs.items()} == dict.fromkeys(
        ["stock, placed as bin-pack", "bin-pack", "stock, placed as affinity", "affinity"], 0
    )


def test_a_policys_protections_hold_and_stock_ignores_them(simulate, tmp_path):
    simulate.trace({"a": (4, 1)}, CROWDED)
    rule = {"namespaces": ["default"], "podSelector": {"matchLabels": {"qos": "BE"}}}
    (tmp_path / "policy.yaml").write_text(build.policy(mode="shadow", protect=[rule]))
    runs = simulate.runs("--compare policy.yaml --preempt")
    assert [(run["placed"], run["victims"]) for run in runs.values()] == [(4, 2), (3, 0)]


def test_stock_avoids_soft_taints_and_spreads_a_services_pods(simulate):
    service = {"kind": "Service", "metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}}}
    tainted = node("tainted", 640, taints=[{"key": "spot", "effect": "PreferNoSchedule"}])
    replicas = [pod(f"web-{i}", cpu=1, labels={"app": "web"}) for i in range(2)]
    for selecting, hosts in (([], {"large"}), ([service], {"large", "small"})):
        simulate.snapshot(tainted, node("large", 64), node("small", 4), *selecting, *replicas)
        assert {row["node"] for row in simulate.outcomes("--compare stock").values()} == hosts


def test_a_snapshot_is_placed_anew_but_for_pods_that_are_tied_to_a_node(simulate):
    def created(ago):
        return {"metadata": {"creationTimestamp": build.timestamp(-ago)}}

    simulate.snapshot(
        node("a"),
        node("b", 8),
        pod("pending", None, 5, **created(10)),
        pod("bound", "a", 3, **created(20)),
        pod("agent", "b", 1, daemon=True),
        pod("done", "a", 1, status={"phase": "Succeeded"}),
    )
    for options, nodes, placed in (
        ("", {"agent": "b", "bound": "b", "pending": ""}, 1),
        ("--keep-bound", {"agent": "b", "bound": "a", "pending": "b"}, 1),
    ):
        outcomes = simulate.outcomes(f"--compare least-allocated {options}")
        assert {name: row["node"] for name, row in outcomes.items()} == nodes
        assert simulate.runs(f"--compare least-allocated {options}")["least-allocated"]["placed"] == placed


def test_evictions_spend_a_hard_budget_and_never_is_honoured(simulate, tmp_path):
    running = [pod(f"db-{name}", name, 4, labels={"app": "db"}) for name in "abc"]
    new = [
        pod("polite", None, 4, 9, preemptionPolicy="Never"),
        *(pod(f"new-{i}", None, 4, 9) for i in range(3)),
    ]
    simulate.snapshot(*map(node, "abc"), *running, *new, build.pdb("db", "db", 2))
    (tmp_path / "policy.yaml").write_text(build.policy(trustedNamespaces=["default"]))
    options = "--compare policy.yaml --preempt --keep-bound"
    assert [run["victims"] for run in simulate.runs(options).values()] == [3, 2]
    assert simulate.outcomes(options)["polite"]["outcome"] == "unplaced"


def test_the_load_generators_anti_affinity_holds(simulate, tmp_path):
    workload = Workload(10, 100, bare=True)
    workload.write(tmp_path / "cluster.json")

    def sharing(scorer, kind):
        apps = {
            app.name
            for app in workload.apps
            if bool(app.anti_affinity) and (app.anti_affinity == REQUIRED) == kind
        }
        rows = simulate.outcomes(f"--compare {scorer}").values()
        places = Counter((row["name"].rpartition("-")[0], row["node"]) for row in rows if row["node"])
        return max(count for (app, _), count in places.items() if app in apps)

    assert (sharing("bin-pack", True), sharing("affinity", False)) == (1, 1)
    assert sharing("bin-pack", False) > 1


@pytest.mark.parametrize("seed", range(3))
def test_its_filters_pass_the_nodes_that_explain_does(seed):
    rng, outcomes = random.Random(seed), Counter()
    for _ in range(60):
        objects = [
            each for each in generate.full_cluster(rng, 4) if each["kind"] != "Pod" or rng.random() < 0.4
        ]
        objects = [each for each in objects if each["kind"] != "Pod" or each["spec"].get("nodeName")]
        cluster = build.cluster(*sorted(objects, key=lambda each: each["kind"] != "Node"))
        incoming = read_incoming(generate.preemptor(rng))._replace(may_preempt=False)
        rows = feasible(cluster, incoming, cluster.nodes.all_rows())
        expected = {each["node"] for each in explain(cluster, Loaded(), incoming, NOW)["feasible"]}
        assert set(map(cluster.nodes.names.key, rows)) == expected
        outcomes[min(len(expected), 2)] += 1
    assert len(outcomes) == 3


@pytest.mark.parametrize("options", ["", "--preempt"])
@pytest.mark.parametrize("seed", range(3))
def test_no_node_is_overfilled_and_no_pod_waits_beside_room_that_it_fits(simulate, seed, options):
    rng, cores = random.Random(seed), {"a": 4, "b": 6, "c": 7}
    times = [sorted(rng.choices(range(40), k=2)) for _ in range(60)]
    pods = {f"p{i}": (rng.randint(1, 6), 0, rng.choice(["BE", "LS"]), *each) for i, each in enumerate(times)}
    simulate.trace({name: (size, 0) for name, size in cores.items()}, pods)
    rows, waits = simulate.outcomes(f"--compare bin-pack --timestamps {options}").values(), 0
    for now in range(40):
        free, waiting = dict(cores), []
        for row in (row for row in rows if int(row["arrived"]) <= now < int(row["ended"])):
            if row["started"] and int(row["started"]) <= now:
                free[row["node"]] -= pods[row["name"]][0]
            else:
                waiting.append(pods[row["name"]][0])
        assert 0 <= min(free.values()) <= max(free.values()) < min(waiting, default=99)
        waits += len(waiting)
    assert waits


def test_a_row_means_the_same_whatever_else_is_compared(simulate):
    simulate.trace(
        {"a": (4, 1), "b": (4, 1), "c": (6, 1)}, CROWDED | {"wide": (5, 0, "LS"), "x": (4, 0, "LS")}
    )
    together = simulate.runs("--preempt --compare bin-pack,work-lost,stock")
    assert list(together) == ["stock, placed as bin-pack", "bin-pack", "work-lost", "stock"]
    assert together["stock"]["workLost"] != together["stock, placed as bin-pack"]["workLost"]
    for entry in ("bin-pack", "work-lost", "stock"):
        alone = simulate.runs(f"--preempt --compare {entry}")
        assert alone == {name: together[name] for name in alone}


@pytest.mark.parametrize(
    ("kind", "body", "named"),
    [
        ("scorer", "return np.random.rand(len(view))", {"scoring": [{"name": "../mine.py", "weight": 3}]}),
        ("cost", "return view.runtime", {"cost": {"name": "../mine.py"}}),
    ],
)
def test_a_plugin_gives_the_same_as_a_file_and_from_a_policy(simulate, tmp_path, kind, body, named):
    pods = {f"p{i}": (1 + i % 3, 0, "LS" if i > 15 else "BE") for i in range(24)}
    simulate.trace({f"n{i}": (3 + i, 0) for i in range(6)}, pods)
    build.plugin(tmp_path / "mine.py", body, kind)
    (tmp_path / "in").mkdir()
    (tmp_path / "in/policy.yaml").write_text(build.policy(**named))
    _, file, policy = simulate.runs("--preempt --seeds 2 --compare mine.py,in/policy.yaml").values()
    assert (file["seeds"], file["victims"] > 0) == (policy["seeds"], True)


def test_the_peak_counts_when_an_eviction_ends_it(simulate):
    # 4 cores for 20 s and 1 for 60 s are 140 of 400 core-seconds, since the victim's deletion is at 100.
    simulate.trace({"a": (4, 0)}, {"wide": (4, 0, "BE", 0, 100), "urgent": (1, 0, "LS", 20, 80)})
    run = simulate.runs("--timestamps --preempt --compare stock")["stock"]
    assert (run["allocation"]["cpu"], run["utilisation"]["cpu"]) == (1, 0.35)


def test_pods_that_no_node_could_hold_are_no_part_of_a_load(simulate):
    pods = {"p": (1, 1, "BE", 0, 30), "q": (1, 1, "BE", 20, 50), "vast": (900, 9, "BE", 500, 9000)}
    simulate.trace({"a": (100, 4)}, pods)
    assert simulate.runs("--compare stock --load 100%")["stock"]["allocation"][GPU] == 1
    # 60 GPU-seconds on four GPUs are a load of 25% over 60 s.
    assert simulate.outcomes("--compare stock --jobs --load 25%")["q"]["arrived"] == "60"
    simulate.trace({"a": (100, 4)}, {"vast": pods["vast"]})
    assert "--load needs pods that the nodes can hold" in simulate.refusal("--load 1")
