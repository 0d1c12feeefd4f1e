import pickle
import random

import pytest

from extender.cache import cluster as cluster_module
from extender.cache.cluster import Cluster
from extender.cache.storage import RaggedRows
from tests import build, generate
from tests.build import GPU, record
from tests.cache.contents import contents


def random_object(rng):
    roll, node = rng.random(), f"n{rng.randrange(5)}"
    if roll < 0.2:
        return generate.node(rng, node, cpu=rng.randint(1, 8), resources={GPU: str(rng.randint(0, 2))})
    if roll < 0.25:
        return build.namespace(rng.choice(list(generate.NAMESPACES)), team=rng.choice("ab"))
    if roll < 0.4:
        selector = rng.choice([{}, "web", generate.selector(rng)])
        return build.pdb(
            f"b{rng.randrange(3)}", selector, rng.randrange(9), "red", rng.choice([[], [], ["p1"]])
        )
    return generate.sized_pod(
        rng,
        f"p{rng.randrange(20)}",
        rng.choice([node, node, node, None]),
        nominated=rng.choice([node, None]),
        due=rng.choice([None, 30]),
        volumes=rng.choice([[], build.claim()]),
        status={"phase": rng.choice(["Running"] * 9 + ["Succeeded"])},
    )


@pytest.mark.parametrize("seed", range(15))
def test_after_any_events_the_cache_equals_one_built_from_scratch(seed):
    rng, cluster, alive = random.Random(seed), Cluster(), {}
    for step in range(400):
        raw = random_object(rng)
        kind, new = raw["kind"], record(raw)
        if rng.random() < 0.3:
            cluster.remove(kind, new.key)
            alive.pop((kind, new.key), None)
        else:
            cluster.put(new)
            alive[kind, new.key] = new
        if step % 20 == 0:
            assert contents(cluster) == contents(Cluster(rng.sample(list(alive.values()), len(alive))))


@pytest.mark.parametrize("kind", ["Pod", "Node"])
def test_supposing_leaves_no_trace(kind):
    rng = random.Random(0)
    cluster = build.cluster(*(random_object(rng) for _ in range(100)))
    before = contents(cluster)
    for _ in range(20):
        newer = [record(raw) for raw in (random_object(rng) for _ in range(10)) if raw["kind"] == kind]
        changes = {
            each.key: rng.choice([each, None]) for each in newer if not getattr(each, "finished", False)
        }
        with cluster.overlay(kind, changes):
            assert {key: cluster.get(kind, key) for key in changes} == changes
        assert contents(cluster) == before


def test_objects_with_fresh_names_leave_nothing_behind(monkeypatch):
    monkeypatch.setattr(cluster_module, "DEPARTED_LIMIT", 10)
    cluster = Cluster()

    def churn(numbers):
        for i in numbers:
            fresh = f"x{i}"
            options = {"labels": {fresh: fresh, "app": fresh}, "namespace": fresh, "ports": [{"hostPort": i}]}
            objects = [
                build.node(fresh, labels={fresh: fresh}, resources={f"a/{fresh}": "1"}),
                build.pdb(fresh, fresh, 1, fresh),
                build.pod(fresh, fresh, requests={f"a/{fresh}": "1"}, apart=[build.term(fresh)], **options),
            ]
            for raw in objects:
                cluster.put(record(raw))
            cluster.nodes.domains(fresh)
            for raw in objects:
                cluster.remove(raw["kind"], record(raw).key)
        return len(pickle.dumps(cluster))

    assert churn(range(1000, 1100)) * 1.1 > churn(range(1100, 2100))


def test_ragged_rows_keep_their_values_through_compaction():
    rng, rows, expected = random.Random(0), RaggedRows(), {}
    for _ in range(3000):
        row = rng.randrange(50)
        expected[row] = [rng.randrange(99) for _ in range(rng.choice([0, 1, 3, 40]))]
        rows.set(row, expected[row])
        assert all(rows.get(row) == values for row, values in expected.items())
