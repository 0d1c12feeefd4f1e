"""The simulated scheduler: stock's cycle and victims, or the policy's scorers and the preempt verb."""

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.shared_gpus import WHOLE, share_of
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.model.cycle import Cycle, by_zone_in_turn
from extender.policy.model import Policy
from extender.policy.plugins.choice import PluginError
from extender.policy.plugins.views import CandidatesView
from extender.policy.prioritize import weighted_sum
from extender.policy.protection_index import ProtectionIndex
from extender.preempt import stock
from extender.preempt.decide import preempt
from extender.preempt.decision import Decision, Outcome
from extender.preempt.offer import LEAST_SAMPLE
from extender.preempt.pending import PendingPreemptions
from scoring.arrays import Ints
from scoring.scaling import whole_scores


class Scheduler:
    """Stands in for kube-scheduler. The cluster's nodes must not change."""

    def __init__(
        self, cluster: Cluster, policy: Policy, random: np.random.Generator, *, stock_scoring: bool = False
    ) -> None:
        self._cluster, self._policy, self._random = cluster, policy, random
        self.protections = ProtectionIndex(cluster, policy)
        self._scores_as_stock = stock_scoring
        order = by_zone_in_turn(cluster) if stock_scoring else cluster.nodes.all_rows()
        self._cycle = Cycle(cluster, order)

    def free(self, resource: str) -> Ints:
        """Return what is left of a resource, by node row."""
        allocatable = self._cluster.nodes.allocatable_of(resource)
        return allocatable - self._cluster.pods.requested(resource)[: len(allocatable)]

    def choose(self, incoming: Incoming, node: str = "") -> Pod | None:
        """Return the pod with its node and its devices, if it fits anywhere. A given node must have room."""
        cluster, pod = self._cluster, incoming.pod
        if node:
            nodes = cluster.nodes.rows([node])
        else:
            nodes = self._cycle.sample(incoming) if self._scores_as_stock else self._cycle.feasible(incoming)
        if not len(nodes):
            return None
        view, at = CandidatesView(cluster, pod, nodes), 0
        count, share = share_of(pod) if cluster.shared_gpus else (0, 0)
        # With a single node the scheduler asks for no scores, but a share still needs its device picked.
        if len(nodes) > 1 or 0 < share < WHOLE:
            if self._scores_as_stock:
                scores = self._cycle.totals(incoming, nodes)
            else:
                scores = whole_scores(weighted_sum(view, self._policy.scoring))
            best = (scores == scores[scores.argmax()]).nonzero()[0]
            at = best[self._random.integers(len(best))] if len(best) > 1 else best[0]
        name, devices = cluster.nodes.names.key(nodes[at]), []
        if count and cluster.shared_gpus:
            free = cluster.shared_gpus.free[nodes[at]].tolist()
            devices = sorted((i for i, left in enumerate(free) if left >= share), key=free.__getitem__)
            if view.picked is not None and share < WHOLE:
                if (picked := int(view.picked[at])) not in devices:
                    raise PluginError(
                        f"a scorer picked GPU {picked} of {name}, which has no room for the share"
                    )
                devices = [picked]
        return pod._replace(node=name, gpus=sum(1 << each for each in devices[:count]))

    def make_room(self, incoming: Incoming, now: float, as_stock: bool) -> Decision:
        cluster = self._cluster
        lower = cluster.pods.facts["priority"][cluster.pods.serials > 0] < incoming.pod.priority
        if not (incoming.may_preempt and lower.any()):
            return Decision(Outcome.NO_VICTIMS if incoming.may_preempt else Outcome.NEVER)
        found = stock.candidates(cluster, incoming)
        if as_stock and len(found) > LEAST_SAMPLE:  # the extender searches the nodes that are not offered too
            names = list(map(cluster.nodes.names.key, self._cycle.admitting(incoming).tolist()))
            found = stock.sample(found, names, int(self._random.integers(len(names))))
        offer, violations = stock.as_offer(found)
        if as_stock or not offer:
            return stock.pick(cluster, offer, violations)
        # Victims go at once here, so there is no pending preemption to remember.
        return preempt(
            cluster,
            self.protections,
            PendingPreemptions(cluster),
            incoming,
            offer,
            now,
            violations=violations,
        )
