"""The built-in scorers, and how any scorers' numbers become a score."""

import random

import numpy as np
import pytest

from extender.verbs.prioritize import prioritize
from extender.verbs.views import CandidatesView
from scoring.plugins.allocation import bin_pack, least_allocated
from scoring.plugins.fragmentation import gpu_fragmentation
from tests import build
from tests.build import GPU, node, pod


def view(objects, new):
    cluster = build.cluster(*objects)
    return CandidatesView(cluster, build.record(new), cluster.nodes.all_rows())


def gpu_pod(name, on, cpu, gpus, **fields):
    return pod(name, on, cpu, requests={GPU: str(gpus)}, **fields)


@pytest.mark.parametrize(
    ("new", "resources", "fullness"),
    [
        (pod("new", cpu=1), ("cpu",), [3 / 4, 1 / 4]),
        (pod("new", cpu=1), ("cpu", "memory", GPU), [3 / 8, 1 / 8]),
        (gpu_pod("new", None, 1, 1), ("cpu", GPU), [(3 / 4 + 2 / 2) / 2, 1 / 4]),
        (pod("new", cpu=9), ("cpu",), [1, 1]),
        (pod("new", cpu=1), ("hugepages-2Mi",), [0, 0]),
    ],
)
def test_fullness_counts_what_the_node_has_and_devices_that_the_pod_uses(new, resources, fullness):
    candidates = view([node("a", resources={GPU: "2"}), node("b"), gpu_pod("old", "a", 2, 1)], new)
    assert bin_pack(candidates, resources).tolist() == pytest.approx(fullness)
    assert (-least_allocated(candidates, resources)).tolist() == pytest.approx(fullness)


def test_fragmentation_keeps_cores_for_gpus_and_whole_nodes_for_large_jobs():
    nodes = [node(name, 16, resources={GPU: "4"}) for name in ("started", "whole")]
    objects = [*nodes, node("plain", 16), gpu_pod("small", "started", 4, 1), gpu_pod("large", None, 8, 4)]
    assert gpu_fragmentation(view(objects, pod("new", cpu=10))).argmax() == 2
    assert gpu_fragmentation(view(objects[:2] + objects[3:], gpu_pod("new", None, 4, 1))).argmax() == 0


@pytest.mark.parametrize("seed", range(20))
def test_fragmentation_ranks_nodes_as_the_papers_definition_does(seed):
    rng = random.Random(seed)
    mix = [(rng.choice([0, 1, 1, 2, 4]), rng.randint(1, 8), rng.randint(1, 8)) for _ in range(12)]
    free = [(rng.randint(2, 8), rng.randint(4, 16), rng.randint(4, 16)) for _ in range(8)]
    new = rng.randint(0, 2), rng.randint(1, 4), rng.randint(1, 4)

    def fragmentation(room):
        unusable = (not each[0] or any(np.greater(each, room)) for each in mix)
        return room[0] * sum(unusable)

    def amounts(gpus, _, memory):
        return {GPU: str(gpus), "memory": str(memory)}

    objects = [node(f"n{i}", each[1], resources=amounts(*each)) for i, each in enumerate(free)]
    objects += [pod(f"p{i}", None, each[1], requests=amounts(*each)) for i, each in enumerate(mix)]
    ours = gpu_fragmentation(view(objects, pod("new", None, new[1], requests=amounts(*new))))
    papers = np.array([fragmentation(room) - fragmentation(np.subtract(room, new)) for room in free])
    assert (ours - ours[0]).tolist() == (papers - papers[0]).tolist()


@pytest.mark.parametrize(
    ("answers", "scores"),
    [
        ({"[0, 0.7, 1]": 1}, [0, 7, 10]),
        ({"[-5e9, -5e9 + 1, -5e9 + 4]": 1}, [0, 2, 10]),
        ({"[-1e308, 0, 1e308]": 1}, [0, 5, 10]),
        ({"[0, 0.9999, 1]": 1}, [0, 9, 10]),
        ({"[True, False, True]": 1}, [10, 0, 10]),
        ({"np.arange(6, dtype=np.float32)[::-2]": 1}, [10, 5, 0]),
        ({"[4, 4, 4]": 1}, [0, 0, 0]),
        ({"[1, 0, 1]": 7, "[0, 100, 100]": 3}, [7, 3, 10]),
        ({"[0, 1, 2]": 1, "[4, 4, 4]": 100}, [0, 5, 10]),
        ({"[0, 0.5, 1]": 51, "[1, 0.5, 0]": 49}, [9, 9, 10]),
    ],
)
def test_scorers_are_scaled_and_weighted_and_only_the_best_nodes_get_ten(tmp_path, answers, scores):
    scoring = [
        {"name": build.plugin(tmp_path / f"{i}.py", f"return {answer}"), "weight": weight}
        for i, (answer, weight) in enumerate(answers.items())
    ]
    scorers = build.loaded(tmp_path, scoring=scoring).policy.scoring
    cluster = build.cluster(*map(node, "abc"))
    assert prioritize(cluster, build.record(pod("new")), cluster.nodes.all_rows(), scorers).tolist() == scores
