"""The verbs as the server runs them, but with no I/O."""

from typing import NamedTuple

from extender.kube.incoming import read_incoming
from extender.model.affinity_filter import MESSAGES, UNRESOLVABLE, filter_nodes
from extender.policy.protection_index import ProtectionIndex
from extender.preempt import stock
from extender.preempt.decide import preempt
from extender.preempt.pending import PendingPreemptions
from extender.preempt.scope import OFFERED_NODES
from tests import build
from tests.build import GPU, NOW, namespace, node, pod

FEWEST_PODS = {"name": "fewest-pods"}


def decide(objects, preemptor, offer, scope=OFFERED_NODES, cost=FEWEST_PODS, violations=None, **policy):
    """By default with the cost that `tests.reference` has."""
    cluster = build.cluster(*objects)
    protections = ProtectionIndex(cluster, build.loaded(cost=cost, **policy).policy)
    return preempt(
        cluster,
        protections,
        PendingPreemptions(cluster),
        read_incoming(preemptor),
        offer,
        NOW,
        scope,
        violations or {},
    )


class Scene:
    def __init__(self, *objects, **policy):
        usual = [node("a", zone="east", resources={GPU: "4"}), node("b", zone="west"), namespace("default")]
        self.cluster, self.elapsed = build.cluster(*usual, *objects), 0
        self.preemptions = PendingPreemptions(self.cluster, lambda: self.elapsed)
        self.protections = ProtectionIndex(self.cluster, build.loaded(**policy).policy)

    def put(self, *objects):
        for each in objects:
            self.cluster.put(build.record(each))

    def decide(self, offer=None, name="new", after=0, scope=OFFERED_NODES, **fields):
        """With no offer given, the scheduler's is used."""
        self.elapsed = after
        incoming = read_incoming(pod(name, **{"cpu": 2, "priority": 1000} | fields))
        violations = {}
        if offer is None:
            offer, violations = stock.as_offer(stock.candidates(self.cluster, incoming))
        decision = preempt(
            self.cluster, self.protections, self.preemptions, incoming, offer, NOW + after, scope, violations
        )
        if decision.victims:
            self.preemptions.record(incoming.pod, decision)
        return decision

    def victims(self, *args, **fields):
        return [victim.name for victim in self.decide(*args, **fields).victims]


class Filtered(NamedTuple):
    feasible: list
    failed: dict  # messages by name
    unresolvable: dict


def filtered(cluster, raw, names):
    verdicts = dict(
        zip(names, filter_nodes(cluster, build.record(raw), cluster.nodes.rows(names)), strict=True)
    )
    failed = {name: MESSAGES[verdict] for name, verdict in verdicts.items() if verdict}
    return Filtered(
        [name for name in names if name not in failed],
        {name: message for name, message in failed.items() if verdicts[name] not in UNRESOLVABLE},
        {name: message for name, message in failed.items() if verdicts[name] in UNRESOLVABLE},
    )
