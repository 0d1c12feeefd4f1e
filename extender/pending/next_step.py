"""The state machine of a waiting pod: from its record, the cache and the time to its next step."""

from dataclasses import replace

from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.pending import offload_steps, preemptor_steps
from extender.pending.conditions import shows_a_failed_call, shows_a_refusal
from extender.pending.step import Action, Context, Step, Trigger
from extender.pending.waiter import FIRST_CHECK, OFFLOAD_STATES, State, Waiter
from extender.pending.writer import NO_NODE
from extender.preempt.room import is_stale
from extender.sources.backoff import Backoff

# Checks only catch what neither the scheduler nor `EndedProtections` has noticed.
CHECKS = Backoff(FIRST_CHECK, 30)
CHECKS_IF_NOMINATED = Backoff(FIRST_CHECK, 5)  # it keeps others from its room meanwhile
UNSEEN_FOR = 60  # seconds. A caller that the cache still lacks by then is not a real pod


def next_step(waiter: Waiter, trigger: Trigger, context: Context) -> Step:
    """It changes nothing, and waits for nothing."""
    if trigger is Trigger.TURN:
        return _in_line_with_the_watch(waiter, context)
    if waiter.state is State.NOMINATING and trigger is Trigger.CHECK_DUE:
        return offload_steps.nominate(waiter, context)  # even if the watch has yet to show the pod
    incoming = _if_waiting(waiter, context)
    if incoming is None:
        return Step(Action.WAIT, waiter)
    if trigger is Trigger.SUSPECT_NOMINATION:
        return _clear_if_stale(waiter, incoming, context)
    if trigger is Trigger.PROTECTION_ENDED:
        found = context.availability(waiter, incoming, since=waiter.protections_ended)
        waiter = replace(waiter, protections_ended=context.ended.count)
        if not (found.free_at <= context.wall).any():
            return Step(Action.WAIT, waiter)
    return _check(waiter, incoming, context)


def is_worth_following(pod: Pod, context: Context) -> bool:
    """For a pod that has not called this process: true if its status shows that it needs us."""
    if context.is_shadow:
        return False
    if shows_a_refusal(pod.failure) or pod.nominated_node == NO_NODE:
        return True
    return bool(pod.nominated_node) and context.waits_on_stuck_pod(pod)


def has_suspect_nomination(waiter: Waiter, context: Context) -> bool:
    """The scheduler clears no nomination after an empty reply, or for a victim that is stuck."""
    pod = waiter.pod
    if not pod.nominated_node or context.is_shadow:
        return False
    if pod.nominated_node == NO_NODE:  # a wake was cut short
        return True
    if waiter.state in (State.RESERVED, State.ROOM_MADE) or preemptor_steps.is_due_a_node(waiter, context):
        return False  # their checks look after these
    return waiter.was_refused or context.waits_on_stuck_pod(pod)


def _check(waiter: Waiter, incoming: Incoming, context: Context) -> Step:
    backoff = CHECKS_IF_NOMINATED if incoming.pod.nominated_node else CHECKS
    waiter = replace(waiter, checks=waiter.checks + 1)
    waiter = waiter.check_at(context.now + backoff.after(waiter.checks), is_routine=True)
    match waiter.state:
        case State.RETRYING:
            return Step(Action.ANNOTATE, waiter.at_rest())
        case State.NOMINATED:
            return offload_steps.withdraw_if_unused(waiter, incoming, context)
        case State.NOMINATION_LOST:
            return offload_steps.restore(waiter, incoming, context)
        case State.REJECTED:
            return offload_steps.place_if_it_fits(waiter, incoming, context)
    # A preemptor that our filter rejected too may need no victims by now.
    step = offload_steps.place_if_it_fits(waiter, incoming, context)
    if step.action is Action.WAIT and incoming.may_preempt and not context.is_shadow:
        return preemptor_steps.check(waiter, incoming, context)
    return step


def _if_waiting(waiter: Waiter, context: Context) -> Incoming | None:
    """Return None while the pod is unseen, terminating, being bound, or has only just been given victims."""
    cluster = context.cluster
    pod = cluster.pending.records.get(waiter.pod.uid)
    if pod is None or pod.due is not None:
        return None
    if cluster.is_assumed(pod.uid) or cluster.expected.preemption_of(pod.uid):
        return None
    # The cache reads a pod's constraints only once it shows a failure.
    incoming = Incoming.of(pod if pod.constraints else pod._replace(constraints=waiter.constraints))
    return incoming and incoming.ignoring(waiter.uncounted)


def _in_line_with_the_watch(waiter: Waiter, context: Context) -> Step:
    uid = waiter.pod.uid
    pod = context.cluster.pending.records.get(uid)
    if pod is None:
        is_over = context.cluster.is_settled(uid) or context.now - waiter.heard > UNSEEN_FOR
        return Step(Action.FORGET if is_over else Action.WAIT, waiter)
    if pod is not waiter.pod:
        waiter = _after_change(waiter, pod, context)
    if context.is_shadow and waiter.state not in OFFLOAD_STATES:
        return _let_go(waiter)
    is_ours = waiter.call or waiter.sampling or waiter.state is State.NOMINATION_LOST
    if not (is_ours or is_worth_following(pod, context)):
        return Step(Action.FORGET, waiter)  # the scheduler has moved on without us
    return Step(Action.WAIT, waiter)


def _after_change(waiter: Waiter, pod: Pod, context: Context) -> Waiter:
    has_failed_again = pod.failure != waiter.pod.failure
    is_same_node = pod.nominated_node == waiter.pod.nominated_node
    waiter = replace(waiter, pod=pod, seemed_stale=waiter.seemed_stale and is_same_node)
    if has_failed_again and shows_a_failed_call(pod.failure):  # so we missed an offer
        waiter = replace(waiter, offered=waiter.offered._replace(only_these=False))
        waiter = waiter.check_at(context.now + FIRST_CHECK)
    return waiter.at_rest() if has_failed_again and waiter.state is State.REJECTED else waiter


def _let_go(waiter: Waiter) -> Step:
    """In shadow mode nothing is refused, so each pod that was is woken once."""
    was_kept = waiter.hold.rules or (waiter.was_refused and waiter.state is not State.ROOM_MADE)
    rest = Waiter(State.REJECTED, waiter.pod, waiter.heard, waiter.next_check, sampling=waiter.sampling)
    return Step(Action.WAKE if was_kept else Action.WAIT, rest)


def _clear_if_stale(waiter: Waiter, incoming: Incoming, context: Context) -> Step:
    """A nomination that leads nowhere holds room, and keeps autoscalers and more preemption from the pod."""
    seems_stale = is_stale(context.cluster, incoming, incoming.pod.nominated_node, context.wall)
    if not (seems_stale and waiter.seemed_stale):  # one look may be halfway through a change
        return Step(Action.WAIT, replace(waiter, seemed_stale=seems_stale, nomination_checked=context.now))
    sampling = waiter.sampling and waiter.sampling._replace(node="")
    waiter = replace(waiter, seemed_stale=False, sampling=sampling)
    return Step(Action.CLEAR, waiter.at_rest(), then_annotate=True)  # before 1.33, clearing brings no retry
