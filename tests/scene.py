"""The verbs as the server runs them, but with no I/O."""

from typing import NamedTuple

from extender.kube.incoming import read_incoming
from extender.model import default_preemption
from extender.model.affinity_filter import MESSAGES, UNRESOLVABLE, filter_nodes
from extender.pending.waiter import Waiter, after_reply
from extender.policy.protection_index import ProtectionIndex
from extender.preempt.decide import preempt
from extender.preempt.request import OFFERED_NODES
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
        self.cluster.expected.monotonic = lambda: self.elapsed
        self.waiters = {}
        self.protections = ProtectionIndex(self.cluster, build.loaded(**policy).policy)

    def put(self, *objects):
        for each in objects:
            self.cluster.put(build.record(each))

    def decide(self, offer=None, name="new", after=0, scope=OFFERED_NODES, **fields):
        """With no offer given, the scheduler's is used."""
        self.elapsed = after
        incoming = read_incoming(pod(name, **{"cpu": 2, "priority": 1000} | fields))
        cluster, new, violations = self.cluster, incoming.pod, {}
        if offer is None:
            with cluster.expected.without_preemptions():  # as from a scheduler that is behind
                offer, violations = default_preemption.as_offer(
                    default_preemption.candidates(cluster, incoming)
                )
        waiter = self.waiters.get(new.uid) or Waiter.of(new, after, NOW + after)
        scope = scope._replace(may_await_siblings=waiter.may_await_siblings(cluster, new, after))
        decision = preempt(cluster, self.protections, incoming, offer, NOW + after, scope, violations)
        for change in decision.changes(new):
            cluster.expect(change)
        self.waiters[new.uid] = after_reply(waiter, cluster, new, offer, decision, after)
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
