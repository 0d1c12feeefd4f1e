"""The scores that decide a pod's node. tests/e2e/test_one_node.py has the real scheduler as their oracle."""

import random

import pytest

from extender.kube.incoming import read_incoming
from extender.model.scorers import scores
from extender.model.scoring_config import STOCK
from extender.model.total_score import all_scores
from extender.policy.file import parse
from extender.policy.model import DEFAULT
from tests import build, scored
from tests.build import container, node, pod, term


def listed(parts):
    return {name: values.tolist() for name, values in parts.items()}


@pytest.mark.parametrize("seed", range(3))
def test_the_default_policy_gives_stocks_scores_however_the_cache_came_to_be(seed):
    rng = random.Random(seed)
    objects, earlier = scored.cluster(rng, 20), scored.cluster(rng, 25)
    fresh, changed = build.cluster(*objects), build.cluster(*earlier)
    changed.nodes.images().on("big:1", changed.nodes.all_rows())
    for raw in objects:
        changed.put(build.record(raw))
    for kind in ("Pod", "Node"):
        for key in set(changed.keys(kind)) - set(fresh.keys(kind)):
            changed.remove(kind, key)
    names = sorted(fresh.nodes.records)
    for i in range(40):
        incoming = read_incoming(scored.any_pod(rng, f"p{i}"))
        ours = all_scores(changed, incoming, changed.nodes.rows(names), DEFAULT.scoring)
        assert listed(ours) == listed(scores(fresh, incoming, fresh.nodes.rows(names), STOCK))


def test_the_policys_scorers_keep_their_weights_and_their_full_resolution():
    running = [pod("a", "n1", 0.001), pod("b", "n2", 2), pod("friend", "n0", labels={"app": "friend"})]
    cluster = build.cluster(*map(node, ("n0", "n1", "n2")), *running)
    scoring = [{"name": "affinity"}, {"name": "bin-pack", "weight": 4, "args": {"resources": ["cpu"]}}]
    policy = parse(build.policy(scoring).encode()).policy
    incoming = read_incoming(pod("new", cpu=1, prefer=[(1, term("friend"))]))
    found = listed(all_scores(cluster, incoming, cluster.nodes.all_rows(), policy.scoring, weight=3))
    assert found["InterPodAffinity"] == [75, 0, 0]
    assert found["bin-pack"] == pytest.approx([0, 0.15, 300])


@pytest.mark.parametrize(("minor", "is_scored"), [(32, True), (33, False)])
def test_balanced_allocation_skips_a_pod_without_requests_from_1_33(minor, is_scored):
    cluster, config = build.cluster(node("n0")), STOCK._replace(minor_version=minor)
    found = scores(cluster, read_incoming(pod("new")), cluster.nodes.all_rows(), config)
    assert ("NodeResourcesBalancedAllocation" in found) is is_scored


@pytest.mark.parametrize(
    ("on", "spec", "more"),
    [
        (None, {"containers": [container(cpu="0", memory="0")]}, {}),
        (None, {"containers": [container(), container(cpu="1")]}, {"cpu": 100, "memory": 400 * 2**20}),
        (
            None,
            {"containers": [container(cpu="50m", memory="1Gi")], "initContainers": [container()]},
            {"cpu": 50},
        ),
        (
            None,
            {"containers": [container(), container(memory="1Gi")], "resources": {"requests": {"cpu": "1"}}},
            {"memory": 200 * 2**20},
        ),
        (
            "n0",
            {"containers": [container(), container(memory="1Gi")], "resources": {"requests": {"cpu": "1"}}},
            {},
        ),
    ],
)
def test_a_container_that_lacks_a_request_is_scored_with_a_default(on, spec, more):
    assert dict(build.record(pod("p", on, **spec)).default_requests) == more


def test_a_node_that_only_pulls_an_image_keeps_what_was_worked_out_for_the_nodes():
    cluster, pulled = build.cluster(node("n0")), node("n0")
    matcher, images = cluster.placements.matcher(), cluster.nodes.images()
    pulled["status"]["images"] = [{"names": ["a:1", "a@sha256:0"], "sizeBytes": 5}]
    cluster.put(build.record(pulled))
    assert (cluster.placements.matcher() is matcher, images.size_and_count("a:1")) == (True, (5, 1))


def test_an_image_that_cannot_be_read_does_not_cost_the_node():
    raw = node("n0")
    raw["status"]["images"] = [{"names": ["a:1"], "sizeBytes": "5"}, {"names": ["b:1"], "sizeBytes": 5}]
    assert build.record(raw).images.names == ("b:1",)
