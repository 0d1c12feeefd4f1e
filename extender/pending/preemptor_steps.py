"""The check of a preemptor: wake it if it could now be placed, or else keep a node for it."""

import math
from dataclasses import replace

import numpy as np

from extender.cache.expected import SHOWN_WITHIN
from extender.kube.incoming import Incoming
from extender.pending import siblings
from extender.pending.step import SCHEDULER_BACKOFF, Action, Context, Step
from extender.pending.waiter import FIRST_CHECK, State, Waiter
from extender.preempt.availability import Availability
from extender.preempt.decision import Hold, Outcome
from extender.preempt.delay import delay_ends
from extender.preempt.room import STUCK_AFTER, awaited_on, has_room_but_for_spread, only_awaits_siblings
from extender.sources.backoff import Backoff

WAKES_IN_VAIN = Backoff(1, 3600)  # such a pod fails a filter that is not modelled
# Seconds.
LEADER_FIRST = 3  # for a pod that has not called us: we may be a standby, and the leader knows more
WORTH_MOVING = 60  # a reservation gives up the room that it has gathered only for this much less waiting
MAX_RESERVED = 1800  # reserved room is idle, so a node is reserved only this long before its protections end
GANG_CHECKS = 5  # between the checks of a gang that cannot start
QUICK_CHECKS = 6  # come first for one that lacks members, which mostly arrive within seconds


def check(waiter: Waiter, incoming: Incoming, context: Context) -> Step:
    cluster = context.cluster
    if cluster.awaits_victims(incoming.pod, due_after=context.wall - STUCK_AFTER):  # their end brings a retry
        if has_room_but_for_spread(cluster, incoming, context.wall):
            waiter = waiter.with_hold(Hold(), context.now)
            return Step(Action.WAIT, waiter.at_rest() if waiter.state is State.HELD_BACK else waiter)
        if waiter.state is not State.RESERVED:
            return Step(Action.WAIT, waiter)

    for reason in (_for_room, _for_gang, _for_delay):
        if step := reason(waiter, incoming, context):
            return step

    found = context.availability(waiter, incoming)
    is_room_made = only_awaits_siblings(cluster, incoming, context.wall)
    waiter = waiter.with_hold(found.hold, context.now)
    if waiter.state is not State.RESERVED:
        waiter = replace(waiter, state=State.ROOM_MADE) if is_room_made else waiter.at_rest()

    # Go through it as a call would, and count the nodes where the pod would be placed or given victims.
    is_free = found.free_at <= context.wall
    is_open = is_free & ~found.ruled_out
    if found.fits.any():
        nodes = found.fits.sum()
    elif not is_free.any() or waiter.evictions.seconds_left(cluster, context.now):
        nodes = 0
    elif is_open.any() and not is_room_made:
        nodes = is_open.sum()
    else:
        wait = siblings.continued(waiter.sibling_wait, cluster, incoming.pod, context.now)
        waiter = replace(waiter, sibling_wait=wait)
        nodes = is_free.sum() if wait.is_over(context.now) else 0
    if nodes:
        return _wake_in_time(waiter, int(nodes), context)
    waiter = replace(waiter, wakes=waiter.wakes.started_over())
    waiter = _until_next_change(waiter, found, context)
    if _delay_left(waiter, incoming, context) > 0:  # a nomination would hide it from the autoscaler
        return Step(Action.WAIT, waiter)
    return _review_reservation(waiter, found, context)


def _for_room(waiter: Waiter, incoming: Incoming, context: Context) -> Step | None:
    """Keep the room that terminating pods are about to leave. The scheduler tries the pod once they have."""
    node = waiter.call.node if waiter.call and waiter.state is State.AWAITING_ROOM else ""
    if not awaited_on(context.cluster, incoming, node, context.wall):
        return None
    if node == incoming.pod.nominated_node:
        return Step(Action.WAIT, waiter)
    return Step(Action.NOMINATE, waiter.check_at(context.now + SHOWN_WITHIN), node)


def _for_gang(waiter: Waiter, incoming: Incoming, context: Context) -> Step | None:
    """Wait while the pod's gang lacks members or room. No node is reserved for it meanwhile."""
    is_reserved = waiter.state is State.RESERVED
    if incoming.pod.nominated_node and not is_reserved:
        return None
    refusal = context.refusal_of_gang(waiter, incoming)
    if refusal is None:
        return None
    # All the members are checked in one turn, in which they share the work.
    is_arriving = refusal.outcome is Outcome.AWAITING_MEMBERS and waiter.checks <= QUICK_CHECKS
    period = FIRST_CHECK / 2 if is_arriving else GANG_CHECKS
    waiter = waiter.with_hold(refusal.hold, context.now)
    waiter = waiter.check_at((context.now // period + 1) * period, is_routine=True)
    waiter = replace(waiter, state=State.AWAITING_GANG, wakes=waiter.wakes.started_over())
    return Step(Action.CLEAR if is_reserved else Action.WAIT, waiter)


def _for_delay(waiter: Waiter, incoming: Incoming, context: Context) -> Step | None:
    """A pod that has not called this process is taken to be delayed, if its time is not up."""
    left = _delay_left(waiter, incoming, context)
    if left <= 0 or context.is_planned_for(incoming.pod):
        return None
    if waiter.call and waiter.state is not State.DELAYED:
        return None
    waiter = replace(waiter, state=State.DELAYED, wakes=waiter.wakes.started_over())
    return Step(Action.WAIT, waiter.check_at(min(waiter.next_check, context.now + left)))


def _delay_left(waiter: Waiter, incoming: Incoming, context: Context) -> float:
    failed_at = waiter.failed_at(incoming.pod, context.wall)
    return delay_ends(context.protections.policy.preemption, incoming, failed_at) - context.wall


def is_due_a_node(waiter: Waiter, context: Context) -> bool:
    """True if the pod is held back, and has been for `reserveAfter`."""
    is_held_back = bool(waiter.hold.rules) and waiter.state is not State.AWAITING_GANG
    return is_held_back and context.now >= _reserve_at(waiter, context)


def _reserve_at(waiter: Waiter, context: Context) -> float:
    return waiter.held_since + context.protections.policy.preemption.reserve_after


def _wake_in_time(waiter: Waiter, nodes: int, context: Context) -> Step:
    """No more replicas are woken at once than there are nodes for them."""
    now = context.now
    wakes = waiter.wakes._replace(placeable_since=min(waiter.wakes.placeable_since, now))
    waiter = replace(waiter, wakes=wakes)
    waiter = waiter.check_at(_earliest_wake(waiter, context))
    if waiter.next_check > now or context.woken_replicas(waiter.pod) >= nodes:
        return Step(Action.WAIT, waiter)
    wakes = wakes._replace(last=now, free=wakes.free - 1, in_vain=wakes.in_vain + (wakes.free <= 1))
    return Step(Action.WAKE, replace(waiter, wakes=wakes))


def _earliest_wake(waiter: Waiter, context: Context) -> float:
    """A nominated pod gives up its room for a moment when it is woken.

    So its backoff in the scheduler must be over, which puts it ahead of the pods of lower priority.
    """
    wakes = waiter.wakes
    earliest = wakes.placeable_since
    if waiter.pod.nominated_node and waiter.state is State.RESERVED and waiter.call:
        earliest = waiter.call.time + SCHEDULER_BACKOFF
    elif waiter.pod.nominated_node:
        # One whose victims have gone is nearly always about to be bound. It may have been tried without a
        # call, or be in the queue behind the pods that are calling.
        earliest = max(earliest, context.last_call) + SCHEDULER_BACKOFF
    if waiter.call is None:
        earliest += LEADER_FIRST
    return max(earliest, wakes.last + WAKES_IN_VAIN.after(wakes.in_vain))


def _until_next_change(waiter: Waiter, found: Availability, context: Context) -> Waiter:
    """Bring the next check forward, if time alone can change what it finds."""
    now = context.now
    was_told_to_wait = waiter.call and waiter.call.outcome is Outcome.AWAITING_SIBLINGS
    if was_told_to_wait and not found.hold.rules and len(found.nodes):
        # A sibling's binding brings no retry for a pod that lacked only room.
        return waiter.check_at(now + (FIRST_CHECK if waiter.pod.nominated_node else 0))
    backoff_ends = now + waiter.evictions.seconds_left(context.cluster, now)
    for when in (_reserve_at(waiter, context), backoff_ends):
        if now < when < waiter.next_check:
            waiter = waiter.check_at(when)
    return waiter


def _review_reservation(waiter: Waiter, found: Availability, context: Context) -> Step:
    if is_due_a_node(waiter, context):
        node = _free_first(waiter, found, context)
    elif waiter.state is State.RESERVED and not (found.free_at <= context.wall).any():
        node = ""
    else:
        return Step(Action.WAIT, waiter)
    after = replace(waiter, state=State.RESERVED) if node else waiter.at_rest()
    if node == waiter.pod.nominated_node:
        return Step(Action.WAIT, after)
    if waiter.pod.scheduler not in context.schedulers:  # a standby leaves it to the leader
        return Step(Action.WAIT, waiter)
    after = after.check_at(context.now + SHOWN_WITHIN)
    return Step(Action.NOMINATE, after, node) if node else Step(Action.CLEAR, after)


def _free_first(waiter: Waiter, found: Availability, context: Context) -> str:
    """Return the node whose protections end first, or nothing if none end soon enough."""
    nodes = context.cluster.nodes
    is_own = found.nodes == nodes.rows([waiter.pod.nominated_node])[0]
    # Only an offered node is known to pass the filters that are not modelled.
    is_offered = np.isin(found.nodes, nodes.rows(waiter.offered.nodes)) | waiter.offered.any_node
    may_be_used = (is_own | (is_offered & ~found.ruled_out)) & (found.free_at <= context.wall + MAX_RESERVED)
    free_at = np.where(may_be_used, found.free_at - WORTH_MOVING * is_own, math.inf)
    return nodes.names.key(found.nodes[free_at.argmin()]) if (free_at < math.inf).any() else ""
