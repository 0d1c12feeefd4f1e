"""One scheduling cycle: the in-tree filters as modelled here, then the verbs that the server runs."""

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming
from extender.kube.placement import Placement
from extender.kube.resources import PortSet
from extender.policy.model import Policy
from extender.policy.protection_index import ProtectionIndex
from extender.verbs import stock
from extender.verbs.filter import filter_nodes
from extender.verbs.fit import spread
from extender.verbs.preempt.decide import preempt
from extender.verbs.preempt.decision import Decision, Outcome
from extender.verbs.preempt.pending import PendingPreemptions
from extender.verbs.prioritize import prioritize
from scoring.arrays import Bools, Ints

MOST_PLACEMENTS = 1024  # whose nodes are remembered


class Scheduler:
    """The cluster's nodes must not change, and must have the first rows."""

    def __init__(self, cluster: Cluster, policy: Policy, random: np.random.Generator) -> None:
        self._cluster, self._policy, self._random = cluster, policy, random
        self._protections = ProtectionIndex(cluster, policy)
        self._nodes = list(cluster.nodes.records.values())
        self._admitting: dict[str, Bools] = {}

    def free(self, resource: str) -> Ints:
        """By node row."""
        allocatable = self._cluster.nodes.allocatable_of(resource)
        return allocatable - self._cluster.pods.requested(resource)[: len(allocatable)]

    def feasible(self, incoming: Incoming) -> Ints:
        """The rows of the nodes that pass every filter."""
        cluster, pod = self._cluster, incoming.pod
        fits = self._admits(incoming.placement).copy()
        for resource, amount in pod.requests:
            fits &= self.free(resource) >= amount
        if pod.ports:
            fits[cluster.pods.nodes_of(cluster.pods.holding(PortSet(pod.ports)))] = False
        nodes = fits.nonzero()[0]
        passes = filter_nodes(cluster, pod, nodes) == 0
        for _, excess, eligible in spread.excesses(cluster, incoming, nodes, []):
            passes &= eligible & (excess <= 0)
        return nodes.compress(passes)

    def choose(self, incoming: Incoming) -> str | None:
        """The node for a pod, if it fits on any."""
        nodes = self.feasible(incoming)
        if len(nodes) > 1:  # with a single node, the scheduler asks for no scores
            scores = prioritize(self._cluster, incoming.pod, nodes, self._policy.scoring)
            nodes = nodes[scores == scores.max()]
        return self._nodes[nodes[self._random.integers(len(nodes))]].name if len(nodes) else None

    def make_room(self, incoming: Incoming, now: float, as_stock: bool) -> Decision:
        cluster = self._cluster
        lower = cluster.pods.facts["priority"][cluster.pods.serials > 0] < incoming.pod.priority
        if not (incoming.may_preempt and lower.any()):
            return Decision(Outcome.NO_VICTIMS)
        names = [self._nodes[row].name for row in self._admits(incoming.placement).nonzero()[0].tolist()]
        offer, violations = stock.as_offer(stock.candidates(cluster, incoming, names))
        if as_stock or not offer:
            return stock.pick(cluster, offer, violations)
        # Victims go at once here, so there is nothing for a preemptions to remember.
        return preempt(cluster, self._protections, PendingPreemptions(), incoming, offer, now)

    def _admits(self, placement: Placement) -> Bools:
        key = repr(placement)  # it holds lists
        if key not in self._admitting:
            if len(self._admitting) >= MOST_PLACEMENTS:
                self._admitting.clear()
            self._admitting[key] = np.fromiter(map(placement.admits, self._nodes), np.bool_)
        return self._admitting[key]
