"""Who is blamed for a refusal, and until when. Node b has nothing to evict."""

import math
import random

import pytest

from extender.kube.incoming import read_incoming
from extender.model import default_preemption
from extender.policy.protection_index import ProtectionIndex
from extender.preempt.availability import availability
from extender.preempt.decide import preempt
from tests import build, generate
from tests.build import NOW, pdb, pod
from tests.scene import Scene

POLICY = {
    "trustedNamespaces": ["default"],
    "protect": [
        {"name": "in-match", "podSelector": {"matchLabels": {"app": "game"}}},
        {"name": "young", "podSelector": {"matchLabels": {"app": "job"}}, "minRuntime": "10m"},
    ],
}


def of(app, name, cpu, age=0):
    return pod(name, "a", cpu, labels={"app": app}, age=age)


def refusal(*objects, **fields):
    return Scene(pod("peer", "b", 4, 1000), *objects, **POLICY).decide(**fields)


@pytest.mark.parametrize(
    ("objects", "rules", "seconds", "budgets"),
    [
        ([of("game", "g", 4)], ("in-match",), None, ()),
        ([of("job", f"j{i}", 1, 100 * i) for i in range(4)], ("young",), 400, ()),
        ([of("job", "j", 4, None)], ("young",), 600, ()),
        # The scheduler offers the game server, but lifting that rule alone would not be enough.
        ([of("game", "g", 0.5), of("job", "j", 2.5, 60), of("any", "x", 1, 30)], ("young",), 540, ()),
        ([of("game", "g", 1), of("job", "j", 1), pod("x", "a", 2, 1000)], ("in-match", "young"), None, ()),
        ([of("db", "d", 4), pdb("db", "db", 0)], ("disruption-budget",), None, ("default/db",)),
        (
            [*(of("db", f"d{i}", 1) for i in range(4)), pdb("db", "db", 1), pdb("ample", "db", 2)],
            ("disruption-budget",),
            None,
            ("default/db",),
        ),
        ([*(of("job", f"j{i}", 1, 100 * i) for i in range(4)), pdb("job", "job", 2)], ("young",), 400, ()),
    ],
)
def test_the_causes_and_their_end(objects, rules, seconds, budgets):
    decision = refusal(*objects)
    assert (decision.outcome, decision.hold) == ("held-back", (rules, seconds and NOW + seconds, budgets))


def test_a_cache_mismatch_is_not_blamed_on_a_rule():
    decision = refusal(of("game", "g", 2), of("any", "x", 2), offer={"a": ["g"], "b": ["new-to-us"]})
    assert (decision.outcome, decision.hold.rules) == ("cache-mismatch", ())


def test_nor_is_a_stuck_pod():
    decision = refusal(of("game", "g", 1), pod("stuck", "a", 3, due=-60), cpu=4)
    assert (decision.outcome, decision.hold.rules) == ("no-victims-will-do", ())


@pytest.mark.parametrize("seed", range(5))
def test_the_availability_foretells_the_decision(seed):
    rng, timed = random.Random(seed), 0
    for _ in range(120):
        objects = generate.full_cluster(rng, traits=generate.traits, terminating=False)
        objects = [each for each in objects if each["kind"] != "Pod" or "nodeName" in each["spec"]]
        policy = generate.policy(rng) | {"trustedNamespaces": []}
        policy["protect"] = [*policy["protect"], {"minRuntime": f"{rng.randrange(1, 9000)}s"}]
        cluster, incoming = build.cluster(*objects), read_incoming(generate.preemptor(rng))
        state = cluster, ProtectionIndex(cluster, build.loaded(**policy).policy)
        found, offer = (
            availability(*state, incoming, cluster.nodes.all_rows(), NOW),
            default_preemption.candidates(cluster, incoming),
        )
        if found.fits.any():
            continue
        clear = max(NOW, found.free_at.min(initial=math.inf))
        evicts = [
            bool(preempt(*state, incoming, default_preemption.as_offer(offer)[0], now).victims)
            for now in (max(NOW, min(clear, 2 * NOW) - 1), min(clear, 2 * NOW))
        ]
        assert evicts == [clear == NOW, clear < math.inf]
        timed += NOW < clear < math.inf
    assert timed > 5
