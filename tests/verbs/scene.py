"""The preempt verb with its ledger, as the server runs it, but with no I/O."""

from extender.kube.incoming import read_incoming
from extender.policy.standings import Standings
from extender.verbs import stock
from extender.verbs.ledger import Ledger
from extender.verbs.preempt import preempt
from tests import build
from tests.build import GPU, NOW, node, pod


def decide(objects, preemptor, offer, **policy):
    cluster = build.cluster(*objects)
    standings = Standings(cluster, build.loaded(**policy).policy)
    return preempt(cluster, standings, Ledger(), read_incoming(preemptor), offer, NOW)


class Scene:
    def __init__(self, *objects, **policy):
        nodes = [node("a", zone="east", resources={GPU: "4"}), node("b", zone="west")]
        self.cluster, self.ledger = build.cluster(*nodes, *objects), Ledger()
        self.standings = Standings(self.cluster, build.loaded(**policy).policy)

    def put(self, *objects):
        for each in objects:
            self.cluster.put(build.record(each))

    def decide(self, offer=None, name="new", after=0, **fields):
        """With no offer given, the scheduler's is used."""
        incoming = read_incoming(pod(name, **{"cpu": 2, "priority": 1000} | fields))
        if offer is None:
            candidates = stock.candidates(self.cluster, incoming)
            offer = {n: [victim.uid for victim in each.victims] for n, each in candidates.items()}
        decision = preempt(self.cluster, self.standings, self.ledger, incoming, offer, NOW + after)
        if decision.victims:
            self.ledger.record(self.cluster, incoming.pod, decision, NOW + after)
        return decision

    def victims(self, *args, **fields):
        return [victim.name for victim in self.decide(*args, **fields).victims]
