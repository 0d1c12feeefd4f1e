"""Victim costs feed the search, and lift nothing."""

import random
import zlib

import pytest
import yaml

from extender.policy.plugins.choice import PluginError
from tests import build, generate
from tests.build import GPU, NOW, name_of, node, pod
from tests.reference.protection import Protection
from tests.scene import FEWEST_PODS, Scene, decide

WORK_LOST = {"name": "work-lost"}
GPU_EXAMPLE = yaml.safe_load((build.DEPLOY / "policies" / "gpu-training.yaml").read_text())["preemption"]


def gpus(count):
    return {"requests": {GPU: str(count)}}


@pytest.mark.parametrize("age", [None, 7200])
@pytest.mark.parametrize(
    ("policy", "evicted"), [({"cost": FEWEST_PODS}, ["job"]), (GPU_EXAMPLE, ["note-1", "note-2"])]
)
def test_under_the_gpu_example_two_notebooks_go_before_one_training_job(age, policy, evicted):
    notebooks = (pod(f"note-{i}", "small", age=age, **gpus(1)) for i in (1, 2))
    nodes = node("a"), node("small", resources={GPU: "2"}), node("large", resources={GPU: "8"})
    scene = Scene(*nodes, *notebooks, pod("job", "large", age=age, **gpus(8)), **policy)
    assert scene.victims(**gpus(2)) == evicted


GANG = {"namespace": "train", "labels": {"scheduling.x-k8s.io/pod-group": "job"}}


@pytest.mark.parametrize(
    ("first", "second", "args", "evicted"),
    [
        ({"cpu": 4, "age": 100}, {"cpu": 3, "age": 1000}, {}, "first"),
        ({"cpu": 4, "age": 100}, {"cpu": 3, "age": 1000}, {"restartSeconds": 9000}, "second"),
        ({"cpu": 4, "age": 100, **GANG}, {"cpu": 3, "age": 200}, {}, "second"),
        ({"cpu": 3, "age": 100, **gpus(4)}, {"cpu": 4, "age": 100}, {}, "second"),
        ({"cpu": 3, "age": 100, **gpus(4)}, {"cpu": 4, "age": 100}, {"resources": "cpu"}, "first"),
        ({"cpu": 3, "age": 1, "priority": 1}, {"cpu": 4, "age": 10**8}, {}, "second"),
    ],
)
def test_work_lost(first, second, args, evicted):
    pods = (
        pod("first", "a", **first),
        pod("second", "b", **second),
        pod("peer", "elsewhere", 4, age=100, **GANG),
    )
    scene = Scene(*pods, cost=WORK_LOST | {"args": args}, trustedNamespaces=["train"])
    decision = scene.decide()
    assert ([victim.name for victim in decision.victims], decision.cost) == ([evicted], "work-lost")


def test_a_negative_cost_is_a_failure(tmp_path):
    name = build.plugin(tmp_path / "mine.py", "return -view.runtime - 1", "cost")
    with pytest.raises(PluginError, match="returned a negative cost"):
        Scene(pod("old", "a", 4), pod("older", "b", 4), folder=tmp_path, cost={"name": name}).decide()


def arbitrary(name):
    return 1 + zlib.crc32(name.encode()) % 9


class WithArbitraryCosts(Protection):
    def cost(self, pod):
        return arbitrary(name_of(pod))


class PodByPod(WithArbitraryCosts):
    def gang(self, _):
        return None


@pytest.mark.parametrize("scale", [1, 2.0**-900, 2.0**900])
@pytest.mark.parametrize(("decorator", "twin"), [("cost", PodByPod), ("gang_cost", WithArbitraryCosts)])
def test_the_victims_are_the_least_harmful_by_a_plugins_costs_on_any_scale(tmp_path, scale, decorator, twin):
    body = f"return [arbitrary(name) * {scale!r} for name in view.annotation('name')]"
    above = "import zlib\narbitrary = lambda name: 1 + zlib.crc32(name.encode()) % 9"
    cost = {"name": build.plugin(tmp_path / "mine.py", body, decorator, above=above)}
    rng, differing = random.Random(str(scale)), 0
    for _ in range(50):
        objects, new = generate.full_cluster(rng, traits=generate.traits), generate.preemptor(rng)
        for each in (each for each in objects if each["kind"] == "Pod"):
            each["metadata"].setdefault("annotations", {})["name"] = name_of(each)
        policy = generate.policy(rng)
        reference = twin(objects, new, NOW, policy)
        offer = {name: list(map(name_of, victims)) for name, victims in reference.offer().items()}
        decision = decide(objects, new, offer, folder=tmp_path, cost=cost, **policy)
        if decision.node:
            reference.check(decision, offer)
            differing += decision.victims != decide(objects, new, offer, **policy).victims
        elif decision.outcome != "awaiting-siblings":
            assert reference.least_harm(offer) is None
    assert differing


@pytest.mark.parametrize("others", ["0", "1e308"])
def test_no_cost_lifts_a_protection_or_the_order_of_priority(tmp_path, others):
    body = f"return np.where(view.label('free') == 'yes', 0, {others})"
    policy = {"folder": tmp_path, "cost": {"name": build.plugin(tmp_path / "mine.py", body, "cost")}}
    free = {"labels": {"free": "yes"}}
    small = [pod(f"small-{i}", "b", 1) for i in range(4)]
    everyone = [name_of(each) for each in small]
    for dear in (
        pod("protected", "a", 4, namespace="kube-system", **free),
        pod("important", "a", 4, 1, **free),
        pod("daemon", "a", 4, daemon=True, **free),
    ):
        assert Scene(dear, *small, **policy).victims(cpu=4) == everyone
    assert Scene(pod("equal", "a", 4, 1000, **free), *small, **policy).victims({"a": ["equal"]}, cpu=4) == []
