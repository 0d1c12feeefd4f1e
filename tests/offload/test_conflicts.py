"""A scheduler that runs ahead of the watch, against the reference on what is really placed."""

import random

import numpy as np
import pytest

from extender.offload.assumed import AssumedPods
from extender.offload.conflicts import Effect, conflicts_of, touched_by
from extender.verbs.filter import filter_nodes
from tests import build, generate
from tests.build import NOW
from tests.reference.affinity import World


@pytest.mark.parametrize("seed", range(10))
def test_a_node_that_no_assumed_pod_touches_has_its_true_verdict(seed):
    rng, wrong_without, untouched = random.Random(seed), 0, 0
    for _ in range(15):
        objects = [
            each
            for each in generate.affinity_cluster(rng, 10, 3)
            if not each.get("status", {}).get("nominatedNodeName")
        ]
        cluster, names, unseen = build.cluster(*objects), [f"n{i}" for i in range(10)], []
        assumed = AssumedPods(cluster)
        for i in range(25):
            raw, sample = generate.pod(rng, f"new-{i}", terms=0.35), rng.sample(names, 4)
            pod, nodes = build.record(raw), cluster.nodes.rows(sample)
            verdicts = filter_nodes(cluster, pod, nodes)
            conflicts = conflicts_of(cluster, assumed, pod, nodes, verdicts, NOW)
            clear = ~touched_by(
                (each for each in conflicts if each.effect is not Effect.RESCORES), len(nodes)
            )

            truth = np.array([World(objects).rejection(raw, name) is None for name in sample])
            assert ((verdicts == 0) == truth)[clear].all()
            wrong_without += ((verdicts == 0) != truth).sum()
            untouched += clear.sum() * bool(unseen)

            if (passing := np.flatnonzero((verdicts == 0) & clear)).size:
                assumed.assume(pod, nodes[passing], NOW)
                raw["spec"]["nodeName"] = sample[rng.choice(passing)]
                objects.append(raw)
                unseen.append(raw)
            if unseen and rng.random() < 0.4:
                cluster.put(build.record(unseen.pop(rng.randrange(len(unseen)))))
    assert wrong_without > 5
    assert untouched > 300
