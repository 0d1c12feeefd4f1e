"""The built-in scorers, and how any scorers' numbers become a score."""

import random
from collections import Counter
from itertools import combinations

import numpy as np
import pytest

from extender.policy.plugins.views import CandidatesView
from extender.policy.prioritize import prioritize
from kube_reprieve import testing
from scoring.plugins import baselines
from scoring.plugins.allocation import bin_pack, least_allocated
from scoring.plugins.baselines import best_fit, dot_product
from scoring.plugins.fragmentation import gpu_fragmentation, gpu_lookahead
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


def worth(devices, cpu, mix, filled, next_pod, small_first):
    """A slow twin, in thousandths of a GPU. Unweighted, it is the paper's free GPUs less fragmentation."""
    total = 0
    for gpus, cores in (each for each in mix if each[0]):
        share = min(gpus, 1000)
        copies = min(sum(free // share for free in devices) // (gpus // share), cpu // cores)
        usable = sum(free for free in devices if free >= share)
        total += bool(copies) * (usable + (filled * copies + next_pod) * gpus) * (1000 / share) ** small_first
    return total


@pytest.mark.parametrize("weights", [(0, 0, 0), (0.7, 0.5, 2)])
@pytest.mark.parametrize("seed", range(20))
def test_with_shares_each_node_gets_the_score_of_its_best_device(seed, weights):
    rng, sizes = random.Random(seed), [0, 70, 250, 470, 810, 1000, 2000]

    def made(gpus, cores, **options):
        return testing.pod(gpu=gpus / 1000, cpu=cores, **options)

    used = [[rng.choice([0, 0, 70, 470, 810, 1000]) for _ in range(4)] for _ in range(6)] + [[0] * 4] * 2
    cpus = [rng.randint(8, 16) for _ in used]
    new, waiting = (
        (rng.choice(sizes), 3),
        [(rng.choice(sizes), rng.randint(1, 9)) for _ in range(9)] + [(70, 1)],
    )
    nodes = [
        testing.node(str(i), gpu=4, cpu=cpus[i], pods=[made(n, 1, device=d) for d, n in enumerate(each) if n])
        for i, each in enumerate(used)
    ]
    mix = [new, *waiting, *((n, 1) for each in used for n in each if n)]
    view = testing.candidates(made(*new), nodes, pending=[made(*each) for each in waiting])
    scores = gpu_lookahead(view, GPU, *weights)
    assert gpu_lookahead(view, GPU, *weights).tolist() == scores.tolist()  # now from what it remembers
    for name, score, picked in zip(view.names, scores, testing.picked_gpus(view), strict=True):
        free, cpu = [1000 - n for n in used[int(name)]], cpus[int(name)] - sum(map(bool, used[int(name)]))
        share, count = min(new[0], 1000), -(-new[0] // 1000)
        after = {
            taken: worth([n - share * (d in taken) for d, n in enumerate(free)], cpu - 3, mix, *weights)
            for taken in combinations([d for d, n in enumerate(free) if n >= share], count)
        }
        best = max(after.values())
        tie = 1e-6 * sum(free) * sum((1000 / min(n, 1000)) ** weights[2] for n, _ in mix if n)
        assert 1000 * score == pytest.approx(best - worth(free, cpu, mix, *weights) - tie, abs=1e-4)
        assert not 0 < share < 1000 or after[picked,] == pytest.approx(best)


def test_the_papers_baselines():
    nodes = [
        testing.node("gpus", cpu=16, gpu=4),
        *(testing.node(name, cpu=64, gpu=2) for name in ("cores", "twin")),
    ]
    view = testing.candidates(testing.pod(cpu=1, gpu=1), nodes)
    assert best_fit(view).tolist() == [-0.625, -0.75, -0.75]
    assert dot_product(view).tolist() == pytest.approx([96, 98 - 1 / 3, 98 - 2 / 3])


def test_random_is_fair_to_nodes_and_to_the_devices_with_room():
    np.random.seed(0)
    nodes = [testing.node("a", gpu=1), testing.node("b", gpu=3, pods=[testing.pod(gpu=0.9, device=1)])]
    view = testing.candidates(testing.pod(gpu=0.5), nodes)
    picks = Counter(
        (at := baselines.random(view).argmax(), testing.picked_gpus(view)[at]) for _ in range(2000)
    )
    assert picks == pytest.approx({(0, 0): 1000, (1, 0): 500, (1, 2): 500}, rel=0.1)
