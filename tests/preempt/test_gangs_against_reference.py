"""Plans for gangs on random clusters of workloads, against trying every node and every set."""

import random
from collections import Counter

from extender.kube.incoming import read_incoming
from extender.model.one_by_one import one_by_one
from extender.policy.protection_index import ProtectionIndex
from extender.preempt.gang.shapes import alike
from extender.tools.engine import Engine
from tests import build, generate
from tests.build import NOW, name_of, pod, term
from tests.reference.gangs import PROTECTED, ForGang

GROUP = {"kueue.x-k8s.io/pod-group-name": "new", "app": "new"}
RULE = {"podSelector": build.expression("app", "In", *PROTECTED)}
SIZES = [1, 1.5, 2, 3, 4]


class Case:
    def __init__(self, seed):
        rng = random.Random(seed)
        self.objects = generate.workload_cluster(rng)
        sizes = [rng.choice(SIZES)] * rng.randint(2, 4)
        sizes[0] = rng.choice([sizes[0], rng.choice(SIZES)])  # a leader
        apart = rng.random() < 0.25
        fields = {"labels": GROUP, "annotations": {"kueue.x-k8s.io/pod-group-total-count": str(len(sizes))}}
        self.members = [
            pod(f"new-{i}", cpu=cpu, priority=1000, apart=[term("new")] * apart, **fields)
            for i, cpu in enumerate(sizes)
        ]
        self.reference = ForGang(self.objects, self.members, apart, NOW)
        self.incoming = list(map(read_incoming, self.members))
        cluster = build.cluster(*self.objects)
        self.engine = Engine(cluster, ProtectionIndex(cluster, build.loaded(protect=[RULE]).policy))
        gang = self.engine.gang(self.incoming)
        self.plan = self.engine.plan(gang, NOW)

        picks = one_by_one(cluster, gang.group, alike(self.incoming), cluster.nodes.all_rows())
        stock = self.as_json(victim for pick in picks.values() for victim in pick.victims)
        is_limit = len(picks) == len(sizes) and self.reference.permitted(stock)
        self.reference.stock = self.reference.rank(stock) if is_limit else (float("inf"),) * 3

    def as_json(self, pods):
        names = {each.name for each in pods}
        return [each for each in self.reference.bound if name_of(each) in names]

    def member_by_member(self):
        """The victims that the extender would choose if the pods were in no gang, or None."""
        victims = []
        for each in self.incoming:
            alone = each._replace(pod=each.pod._replace(labels=(("app", "new"),), annotations=()))
            if placed := self.engine.choose(alone):
                node = placed.node
            else:
                decision = self.engine.make_room(alone, NOW, as_stock=False)
                node = decision.node
                victims += [*decision.victims, *decision.awaited]
                for victim in (*decision.victims, *decision.awaited):
                    self.engine.disrupt(victim)
                    self.engine.remove(victim)
            if not node:
                return None
            self.engine.put(alone.pod._replace(node=node))
        return self.as_json(victims)


def test_a_plan_is_nearly_always_the_least_harmful_and_never_worse_than_the_others():
    seen = Counter()
    for seed in range(100):
        case = Case(seed)
        reference, plan = case.reference, case.plan
        least = reference.least_of_all()
        assert plan.can_start == (least is not None), seed
        seen["cannot start"] += least is None
        if least is None:
            assert not plan.victims
            continue

        victims = case.as_json(plan.victims)
        for node in reference.nodes:
            names = {each.pod.name for each in plan.nominees if each.pod.nominated_node == node}
            here = [each for each in case.members if name_of(each) in names]
            assert not here or reference.holds(node, here, victims), seed
        assert (len(plan.nominees), reference.permitted(victims)) == (len(case.members), True)
        assert reference.rank(victims) <= reference.stock, seed

        harm = reference.harm(victims)
        seen["least" if harm == least else "more"] += bool(victims)
        if (alone := case.member_by_member()) is not None:
            assert harm <= reference.harm(alone), seed
            seen["better than member by member"] += harm < reference.harm(alone)
    assert seen["least"] >= 0.95 * (seen["least"] + seen["more"]), seen
    assert min(seen["cannot start"], seen["better than member by member"]) > 5, seen
