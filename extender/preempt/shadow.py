"""Shadow mode: the scheduler's offer goes back as it came, and what we would have done is recorded."""

import asyncio

from extender.kube.incoming import Incoming, read_incoming
from extender.kube.schema import InputError
from extender.offload.hooks import PreemptionHooks
from extender.preempt.decide import preempt
from extender.preempt.disruptions import budgets_of
from extender.preempt.offer import Offer, look_up
from extender.preempt.record.evictions import Evictions
from extender.preempt.record.recorder import Recorder
from extender.preempt.request import PreemptRequest
from extender.server.handle import Handle


class Shadow:
    """Answers preempt calls in shadow mode."""

    def __init__(self, handle: Handle, recorder: Recorder, evictions: Evictions) -> None:
        self._handle, self._recorder, self._evictions = handle, recorder, evictions

    def reply(self, request: PreemptRequest, offload: PreemptionHooks, not_ready: str) -> Offer:
        """Return the candidates to send back. `not_ready` is why the cache cannot be used, if it cannot."""
        try:
            incoming = read_incoming(request.pod)
        except InputError as error:
            self._recorder.undecided(str(error))
            return request.offer
        if offload.must_not_preempt(incoming.pod):
            return {}
        if not_ready:
            self._recorder.undecided(not_ready)
        elif self._is_repeat(incoming, request):
            return {}
        else:
            # From 1.37 a scheduling group's victims can be on other nodes, which fails the whole call.
            spanning = look_up(self._handle.cluster, request.offer).spanning
            offer = {node: uids for node, uids in request.offer.items() if node not in spanning}
            request = request._replace(offer=offload.without_broken_affinity(incoming, offer))
            if request.offer:
                offload.given_victims(incoming.pod)
            # Decide once the reply is out, so that the scheduler does not wait for it.
            asyncio.get_running_loop().call_soon(self._record, incoming, request)
        return request.offer if incoming.may_preempt else {}

    def _is_repeat(self, incoming: Incoming, request: PreemptRequest) -> bool:
        """True if the scheduler is asking again for victims that it is deleting already.

        Naming them again evicts nobody more. But if they vanish during the call, a 1.34 scheduler misses
        that, and leaves the preemptor waiting for minutes.
        """
        cluster = self._handle.cluster
        pod = cluster.pending.nominated.get(incoming.pod.uid, incoming.pod)
        earlier = self._handle.preemptions.current().get(pod.uid)
        offered = request.offer.get(pod.nominated_node)
        if not (earlier and offered):
            return False
        named = {victim.uid for victim in earlier.victims}
        return all(uid in named or cluster.is_going(uid) for uid in offered)

    def _record(self, incoming: Incoming, request: PreemptRequest) -> None:
        cluster, policy, preemptions = self._handle.cluster, self._handle.policy, self._handle.preemptions
        now = self._handle.clock.wall()
        decision = preempt(
            cluster,
            policy.protections,
            preemptions,
            incoming,
            request.offer,
            now,
            request.scope,
            request.violations,
        )
        theirs = self._recorder.record(incoming, request, decision, "shadow")
        self._evictions.offered(incoming.pod, request.offer)
        if theirs.victims:  # it is the scheduler's choice that the next decision has to allow for
            budgets = budgets_of(cluster, theirs.victims, policy.protections.ignored_budgets)
            preemptions.record(incoming.pod, theirs._replace(budgets=budgets))
