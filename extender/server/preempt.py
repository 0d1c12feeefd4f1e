"""One preempt call, from its body to its reply. Read this first to follow a preemption."""

import asyncio
import logging

from yarl import URL

from extender.kube.incoming import Incoming, read_incoming
from extender.kube.schema import InputError
from extender.model.default_preemption import Offer
from extender.preempt.decision import Decision, Outcome
from extender.preempt.request import PreemptRequest
from extender.server import wire
from extender.server.service import Service
from extender.sources.clock import Deadline

log = logging.getLogger(__name__)


async def answer(service: Service, body: bytes, url: URL, deadline: Deadline) -> bytes:
    request = wire.read_preempt_request(body, url.query)
    # A stored config may lack the query. It shows its profile by calling offload's filter.
    says_offload = url.query.get("profile") == "offload"
    is_offload = says_offload or bool(service.offload.schedulers)
    if service.policy.is_shadow:
        offer = _pass_through(service, request, is_offload, says_offload)
        return wire.victims_reply(offer, request.violations)

    await service.until_ready(deadline)
    incoming = read_incoming(request.pod)
    service.filters.note_call(incoming.pod, shows_offload=says_offload)
    try:
        async with deadline.enforced(), service.deciding:
            decision = await _decide(service, incoming, request, is_offload, deadline)
    except (TimeoutError, ExceptionGroup) as error:  # the group holds the reads that failed
        log.warning("cannot read the victims again, so none are named: %r", error)
        decision = Decision(Outcome.UNCONFIRMED)

    # Nothing awaits from here on, so all of this comes before the next decision.
    deadline.check_caller()
    service.enforcer.commit(incoming, request, decision)
    service.waiters.replied(incoming.pod, request.offer, decision)
    if is_offload and decision.victims:
        service.waiters.note_node(incoming.pod, decision.node)
    return wire.preempt_reply(request, decision)


async def _decide(
    service: Service, incoming: Incoming, request: PreemptRequest, is_offload: bool, deadline: Deadline
) -> Decision:
    if is_offload:
        _begin_under_offload(service, incoming)
        if service.waiters.must_not_preempt(incoming.pod):
            return Decision(Outcome.ASSUMED_POD)
        if not await service.offload.may_preempt(incoming, request.offer, deadline):
            return Decision(Outcome.ASSUMED_POD)
    if refusal := service.waiters.refusal_of_gang(incoming.pod):
        return refusal
    scope = service.waiters.narrowed(request.scope, incoming)
    return await service.enforcer.decide(incoming, request._replace(scope=scope), deadline)


def _pass_through(service: Service, request: PreemptRequest, is_offload: bool, says_offload: bool) -> Offer:
    """Shadow mode: return the scheduler's candidates, and record what enforce mode would have done."""
    try:
        incoming = read_incoming(request.pod)
    except InputError as error:
        _note_undecided(service, str(error))
        return request.offer
    service.filters.note_call(incoming.pod, shows_offload=says_offload)
    if service.waiters.must_not_preempt(incoming.pod):
        return {}
    if reason := service.not_ready():
        _note_undecided(service, reason)
        return request.offer if incoming.may_preempt else {}
    if service.shadow.is_repeat(incoming.pod, request.offer):
        return {}

    offer = service.shadow.without_spanning_groups(request.offer)
    if is_offload:
        _begin_under_offload(service, incoming)
        offer = service.offload.without_broken_affinity(incoming, offer)
        if offer:
            service.waiters.passed(incoming.pod)
    # Decide once the reply is out, so that the scheduler does not wait for it.
    asyncio.get_running_loop().call_soon(service.shadow.record, incoming, request._replace(offer=offer))
    return offer if incoming.may_preempt else {}


def _begin_under_offload(service: Service, incoming: Incoming) -> None:
    service.offload.note_call(incoming.pod)
    service.waiters.restore_nominations()
    service.offload.assumed.forget(incoming.pod.uid)  # the scheduler would not ask if it were binding the pod


def _note_undecided(service: Service, cause: str) -> None:
    service.metrics.errors.labels("preempt").inc()
    log.warning("passed an offer through without a decision: %r", cause)
