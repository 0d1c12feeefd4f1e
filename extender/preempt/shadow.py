"""Shadow mode: the scheduler's offer goes back as it came, and what we would have done is recorded."""

from extender.cache.cluster import Cluster
from extender.cache.disruptions import budgets_of
from extender.cache.expected import ExpectedPreemption
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.model.default_preemption import Offer
from extender.policy.reload import PolicyFile
from extender.preempt.decide import preempt
from extender.preempt.offer import look_up
from extender.preempt.record.evictions import Evictions
from extender.preempt.record.recorder import Recorder
from extender.preempt.request import PreemptRequest
from extender.sources.clock import Clock


class Shadow:
    """What a preempt call needs in shadow mode."""

    def __init__(
        self, cluster: Cluster, policy: PolicyFile, clock: Clock, recorder: Recorder, evictions: Evictions
    ) -> None:
        self._cluster = cluster
        self._policy = policy
        self._clock = clock
        self._recorder = recorder
        self._evictions = evictions

    def is_repeat(self, pod: Pod, offer: Offer) -> bool:
        """True if the scheduler is asking again for victims that it is deleting already.

        Naming them again evicts nobody more. But if they vanish during the call, a 1.34 scheduler misses
        that, and leaves the preemptor waiting for minutes.
        """
        cluster = self._cluster
        forecast = cluster.expected.preemption_of(pod.uid)
        offered = offer.get(cluster.pending.nominated.get(pod.uid, pod).nominated_node)
        if not (forecast and offered):
            return False
        named = {victim.uid for victim in forecast.victims}
        return all(uid in named or cluster.is_going(uid) for uid in offered)

    def without_spanning_groups(self, offer: Offer) -> Offer:
        """From 1.37 a scheduling group's victims can be on other nodes, which fails the whole call."""
        spanning = look_up(self._cluster, offer).spanning
        return {node: uids for node, uids in offer.items() if node not in spanning}

    def record(self, incoming: Incoming, request: PreemptRequest) -> None:
        """Decide as enforce mode would. It is the scheduler's choice that the next decision allows for."""
        cluster = self._cluster
        protections = self._policy.protections
        now = self._clock.wall()
        decision = preempt(
            cluster, protections, incoming, request.offer, now, request.scope, request.violations
        )
        stock = self._recorder.record(incoming, request, decision, "shadow")
        self._evictions.offered(incoming.pod, request.offer)
        if decision.plan:  # so that the gang's next member is answered from it
            cluster.expect(decision.plan)
        if stock.victims:
            preemptor = incoming.pod._replace(nominated_node=stock.node)
            budgets = budgets_of(cluster, stock.victims, protections.ignored_budgets)
            cluster.expect(ExpectedPreemption(preemptor, stock.victims, budgets))
