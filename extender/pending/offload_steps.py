"""The checks of a pod that offload's filter rejected, or whose nomination an outage of it cleared."""

from dataclasses import replace

from extender.cache.expected import SHOWN_WITHIN
from extender.cache.storage import ints
from extender.kube.incoming import Incoming
from extender.kube.pod import SCHEDULER_ERROR
from extender.offload.sampling import GIVE_UP_FOR, Sampling
from extender.pending.conditions import lost_node
from extender.pending.step import Action, Context, Step
from extender.pending.waiter import State, Waiter
from extender.preempt.room import is_stale

UNUSED_AFTER = 15  # seconds. The scheduler's longest backoff is 10, so by now it would have tried the node


def place_if_it_fits(waiter: Waiter, incoming: Incoming, context: Context) -> Step:
    """The pod's last retry may have come before our watch caught up, and no other may come for minutes."""
    pod = incoming.pod
    sampler = context.sampler
    sampling = waiter.sampling
    if sampling is None or context.now < sampling.given_up_until:
        return Step(Action.WAIT, waiter)
    if pod.nominated_node:
        if sampler.fits_on(incoming, pod.nominated_node):
            return Step(Action.ANNOTATE, replace(waiter, sampling=sampling.after_miss(context.now)))
    elif context.cluster.knows_filters_of(pod):
        nodes = sampler.other_nodes(sampling, incoming, sample=ints())
        if len(nodes):
            waiter = replace(waiter, sampling=sampler.nominated_among(sampling, incoming, nodes))
            return nominate(waiter, context)._replace(then_annotate=True)
    return Step(Action.WAIT, waiter)


def nominate(waiter: Waiter, context: Context) -> Step:
    """The pod has no nomination by now, even if the watch still shows the one that our `Error` cleared."""
    node = _sampling_of(waiter).node
    waiter = replace(waiter, state=State.NOMINATED, pod=waiter.pod._replace(nominated_node=""))
    return Step(Action.NOMINATE, waiter.check_at(context.now + UNUSED_AFTER), node)


def withdraw_if_unused(waiter: Waiter, incoming: Incoming, context: Context) -> Step:
    pod = incoming.pod
    sampling = _sampling_of(waiter)
    is_written = pod.nominated_node == sampling.node
    # While its last failure is our own error, it is still in the scheduler's queue, however long that is.
    is_queued = is_written and pod.failure is not None and pod.failure.reason == SCHEDULER_ERROR
    if context.now < sampling.nominated_at + (GIVE_UP_FOR if is_queued else UNUSED_AFTER):
        return Step(Action.WAIT, waiter)
    sampling = context.sampler.withdrawn(sampling, incoming, was_tried=is_written)
    return Step(Action.CLEAR if is_written else Action.WAIT, replace(waiter, sampling=sampling).at_rest())


def restore(waiter: Waiter, incoming: Incoming, context: Context) -> Step:
    """The pod's owner can write its annotation too, so it gets no room that it could not have had anyway."""
    node = lost_node(incoming.pod)
    if not node or is_stale(context.cluster, incoming, node, context.wall):
        return Step(Action.WAIT, waiter.at_rest())
    waiter = replace(waiter, pod=incoming.pod)
    return Step(Action.NOMINATE, waiter.check_at(context.now + SHOWN_WITHIN), node)


def _sampling_of(waiter: Waiter) -> Sampling:
    assert waiter.sampling is not None  # NOMINATING and NOMINATED are entered only with one
    return waiter.sampling
