"""Shadow mode: the scheduler's offer goes back as it came, and what we would have done is recorded."""

import asyncio
from collections.abc import Callable

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming, read_incoming
from extender.kube.schema import InputError
from extender.offload.filter import Offload
from extender.preemption.recorder import Recorder
from extender.runtime.policy_file import PolicyFile
from extender.server.wire import PreemptRequest, victims_reply
from extender.verbs.preempt.decide import preempt
from extender.verbs.preempt.pending import PendingPreemptions


class Shadow:
    def __init__(
        self,
        cluster: Cluster,
        policy: PolicyFile,
        preemptions: PendingPreemptions,
        recorder: Recorder,
        offload: Offload,
        clock: Callable[[], float],
    ) -> None:
        self._cluster, self._policy, self._preemptions = cluster, policy, preemptions
        self._recorder, self._offload, self._clock = recorder, offload, clock

    def reply(self, request: PreemptRequest, not_ready: str) -> bytes:
        """not_ready: why the cache cannot be used, if so."""
        try:
            incoming = read_incoming(request.pod)
        except InputError as error:
            self._recorder.undecided(str(error))
            return victims_reply(request.offer, request.violations)
        if self._offload.holds(incoming.pod):
            return victims_reply({}, {})
        if not_ready:
            self._recorder.undecided(not_ready)
        elif self._is_repeat(incoming, request):
            return victims_reply({}, {})
        elif self._offload.in_use:
            request = request._replace(offer=self._offload.sound_part(incoming, request.offer))
            self._record(incoming, request)
            if request.offer:
                self._offload.given_victims(incoming.pod)
        else:  # once the reply is out, so that the scheduler does not wait for it
            asyncio.get_running_loop().call_soon(self._record, incoming, request)
        return victims_reply(request.offer if incoming.may_preempt else {}, request.violations)

    def _is_repeat(self, incoming: Incoming, request: PreemptRequest) -> bool:
        """Whether the scheduler is asking again for victims that it is deleting already.

        Naming them again evicts nobody more. But if they vanish during the call, a 1.34 scheduler misses
        that, and leaves the preemptor waiting for minutes.
        """
        pod = self._cluster.pending.nominated.get(incoming.pod.uid, incoming.pod)
        promise = self._preemptions.open(self._cluster, self._clock()).get(pod.uid)
        offered = request.offer.get(pod.nominated_node)
        if not (promise and offered):
            return False
        promised = {victim.uid for victim in promise.victims}
        return all(uid in promised or self._cluster.is_going(uid) for uid in offered)

    def _record(self, incoming: Incoming, request: PreemptRequest) -> None:
        protections, now = self._policy.protections, self._clock()
        decision = preempt(self._cluster, protections, self._preemptions, incoming, request.offer, now)
        theirs = self._recorder.record(incoming, request, decision, "shadow")
        if theirs.victims:  # it is the scheduler's choice that the next decision has to allow for
            theirs = theirs._replace(charges=protections.hard_budgets_of(theirs.victims))
            self._preemptions.record(self._cluster, incoming.pod, theirs, now)
