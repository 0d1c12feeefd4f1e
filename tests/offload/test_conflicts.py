"""A scheduler that runs ahead of the watch, against the reference on what is really placed."""

import random

import numpy as np
import pytest

from extender.cache.expected import ExpectedBinding
from extender.model.affinity_filter import filter_nodes
from extender.offload.assumed import AssumedPods
from extender.offload.conflicts import MAX_WAIT, conflicts_of
from tests import build, generate
from tests.build import NOW
from tests.cache.contents import contents
from tests.reference.affinity import World


@pytest.mark.parametrize("known", [1, 0.7], ids=["every node known", "some unknown"])
@pytest.mark.parametrize("seed", range(5))
def test_a_pod_with_no_conflict_gets_its_true_verdicts(seed, known):
    rng, conflicted, ahead = random.Random(seed), 0, 0
    for _ in range(15):
        objects = [
            each
            for each in generate.affinity_cluster(rng, 10, 3)
            if not each.get("status", {}).get("nominatedNodeName")
        ]
        cluster, names, unseen = build.cluster(*objects), [f"n{i}" for i in range(10)], []
        assumed = AssumedPods(cluster, lambda: NOW)
        for i in range(25):
            raw, sample = generate.pod(rng, f"new-{i}", terms=0.35), rng.sample(names, 4)
            cluster.put(pod := build.record(raw))
            verdicts = filter_nodes(cluster, pod, cluster.nodes.rows(sample))
            truth = np.array([World(objects).rejection(raw, name) is None for name in sample])
            if any(each.wait_until == NOW + MAX_WAIT for each in conflicts_of(cluster, assumed, pod)):
                conflicted += 1
            else:
                assert ((verdicts == 0) == truth).all()
                ahead += bool(unseen)

            if truth.any():
                raw["spec"]["nodeName"] = host = sample[rng.choice(np.flatnonzero(truth))]
                assumed.assume(pod, host if rng.random() < known else "")
                objects.append(raw)
                unseen.append(raw)
            if unseen and rng.random() < 0.4:
                cluster.put(build.record(unseen.pop(rng.randrange(len(unseen)))))
    assert (ahead > 100, conflicted > 0) == (True, known < 1)


@pytest.mark.parametrize("seed", range(5))
def test_assuming_leaves_no_trace_in_the_cache(seed):
    rng = random.Random(seed)
    objects = generate.affinity_cluster(rng, 10, 3)
    cluster, watched = build.cluster(*objects), {}
    for _ in range(300):
        name, host = f"new-{rng.randrange(12)}", f"n{rng.randrange(10)}"
        raw = generate.pod(rng, name, terms=0.35)
        match rng.choice(["pending", "bound", "gone", "assume", "assume", "forget", "overlay"]):
            case "assume":
                cluster.expect(ExpectedBinding(build.record(raw), host))
            case "forget":
                cluster.forget_binding(name)
            case "gone":
                cluster.remove("Pod", name)
                watched.pop(name, None)
            case "overlay":
                before = contents(cluster), dict(cluster.expected.bindings), dict(cluster.pending.records)
                with cluster.overlay("Pod", {name: rng.choice([None, build.record(raw)])}):
                    assert cluster.expected.bindings == before[1]
                assert (contents(cluster), cluster.expected.bindings, cluster.pending.records) == before
            case event:
                raw["spec"] |= {"nodeName": host} if event == "bound" else {}
                cluster.put(build.record(raw))
                watched[name] = raw
        assert cluster.count("Pod") == len(cluster.keys("Pod"))
        assert all(cluster.pod(uid).node == node for uid, node in cluster.expected.bindings.items())
    for uid in list(cluster.expected.bindings):
        cluster.forget_binding(uid)
    assert contents(cluster) == contents(build.cluster(*objects, *watched.values()))
