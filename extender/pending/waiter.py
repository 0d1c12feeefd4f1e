"""The record of a pod that waits to be placed, and how a reply changes it. docs/design.md draws the states.

Every time here is monotonic, unless it says otherwise.
"""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

from extender.cache.cluster import Cluster
from extender.kube.constraints import Constraints
from extender.kube.pod import Pod
from extender.model.default_preemption import MIN_CANDIDATE_NODES, Offer
from extender.offload.sampling import SAMPLES_PER_NODE, Sampling
from extender.pending import siblings
from extender.pending.conditions import shows_a_refusal
from extender.pending.eviction_backoff import EvictionRounds
from extender.pending.siblings import SiblingWait
from extender.pending.unoffered import UnofferedReply
from extender.preempt.decision import Decision, Hold, Outcome

FIRST_CHECK = 1  # seconds after a call: the scheduler's shortest backoff


class State(Enum):
    """What a pod waits for."""

    PREEMPTING = auto()  # it was given victims, and waits for them to go
    AWAITING_SIBLINGS = auto()  # it gets victims only once the pods that it is tied to are bound
    ROOM_MADE = auto()  # it has its room, and its spread waits for its siblings in other domains
    AWAITING_ROOM = auto()  # pods that it cannot preempt are about to leave, and we nominate it to their node
    AWAITING_GANG = auto()  # its gang lacks members, or too few of them can be placed
    DELAYED = auto()  # a node autoscaler has its chance
    HELD_BACK = auto()  # protections are in the way
    RESERVED = auto()  # so they are, and we have nominated it to the node where they end first
    REFUSED = auto()  # it got no victims for another reason
    # The rest come only under offload.
    REJECTED = auto()  # our filter passed no node, and no preempt call followed
    RETRYING = auto()  # we refused it for a passing reason, which the scheduler will not see pass
    NOMINATING = auto()  # a node outside the sample fits. Our `Error` has to clear the old nomination first
    NOMINATED = auto()  # to that node, which the scheduler has yet to try
    NOMINATION_LOST = auto()  # the scheduler cleared it while we were down


OFFLOAD_STATES = {State.REJECTED, State.RETRYING, State.NOMINATING, State.NOMINATED, State.NOMINATION_LOST}
# The nomination is ours, so it lasts until we take it back or the pod gets victims.
_NOMINATED_BY_US = {State.RESERVED, State.NOMINATING, State.NOMINATED}

_LASTING = {Outcome.HELD_BACK, Outcome.NO_VICTIMS, Outcome.GANG_CANNOT_START, Outcome.AWAITING_MEMBERS}
_AFTER_OUTCOME = {
    Outcome.AWAITING_ROOM: State.AWAITING_ROOM,
    Outcome.AWAITING_MEMBERS: State.AWAITING_GANG,
    Outcome.GANG_CANNOT_START: State.AWAITING_GANG,
    Outcome.DELAYED: State.DELAYED,
}


class Call(NamedTuple):
    """A pod's last preempt call."""

    time: float
    outcome: Outcome
    node: str = ""


class Offered(NamedTuple):
    """What the scheduler offered when the pod was last held back."""

    nodes: tuple[str, ...] = ()
    any_node: bool = False  # all its filters are modelled, so it can have victims on the others too
    only_these: bool = False  # the others seem to fail a filter that is not modelled


class Wakes(NamedTuple):
    """What the time of the next wake goes by."""

    last: float = -math.inf
    in_vain: int = 0  # in a row
    free: float = 0  # how many more do not count as in vain, since each draws another sample of the nodes
    placeable_since: float = math.inf

    def started_over(self) -> "Wakes":
        return self._replace(in_vain=0, placeable_since=math.inf)


@dataclass(frozen=True, slots=True)
class Waiter:
    """All that is known of one unbound pod, beyond the cache."""

    state: State
    pod: Pod  # as the watch last showed it
    heard: float  # when the scheduler last asked about it

    next_check: float
    is_routine: bool = False  # that check is expected to find nothing
    checks: int = 0  # since the last call
    protections_ended: int = 0  # `EndedProtections.count` at the last look
    nomination_checked: float = -math.inf
    seemed_stale: bool = False  # its nomination did, at that time
    failed_writes: int = 0  # in a row
    paused_until: float = -math.inf  # after one of those

    call: Call | None = None  # None if this process has answered none
    first_failure: float | None = None  # as its first call showed it; seconds since the epoch
    uncounted: frozenset[str] = frozenset()  # its resources that the scheduler does not count
    hold: Hold = Hold()  # noqa: RUF009 (it cannot change)
    held_since: float = math.inf
    offered: Offered = Offered()  # noqa: RUF009
    wakes: Wakes = Wakes()  # noqa: RUF009
    evictions: EvictionRounds = EvictionRounds()  # noqa: RUF009
    sibling_wait: SiblingWait | None = None
    unoffered: UnofferedReply | None = None

    # For offload.
    sampling: Sampling | None = None  # from when our filter rejects it until it gets a node or victims
    constraints: Constraints | None = None  # from the call that it rejected
    unsure_until: float = -math.inf  # it was rejected although it may well fit, so it must not preempt
    noted_node: str = ""  # the last that we wrote to its annotation

    @classmethod
    def of(cls, pod: Pod, now: float, wall: float) -> "Waiter":
        waiter = cls(State.REFUSED, pod, heard=now, next_check=now)
        if shows_a_refusal(pod.failure) and pod.created is not None:  # a restart must not start its wait anew
            waiter = replace(waiter, held_since=now - (wall - pod.created))
        return waiter.at_rest()

    @property
    def was_refused(self) -> bool:
        return self.call is not None and self.call.outcome is not Outcome.EVICT

    def check_at(self, when: float, *, is_routine: bool = False) -> "Waiter":
        return replace(self, next_check=when, is_routine=is_routine)

    def with_hold(self, hold: Hold, now: float) -> "Waiter":
        return replace(self, hold=hold, held_since=min(self.held_since, now if hold.rules else math.inf))

    def at_rest(self) -> "Waiter":
        """Return it in the state that its last call left, for when nothing else applies any more."""
        if self.call and self.call.outcome in _AFTER_OUTCOME:
            state = _AFTER_OUTCOME[self.call.outcome]
        elif self.hold.rules:
            state = State.HELD_BACK
        elif self.call and self.call.outcome is Outcome.AWAITING_SIBLINGS:
            state = State.AWAITING_SIBLINGS
        elif self.call:
            state = State.REFUSED if self.was_refused else State.PREEMPTING
        elif shows_a_refusal(self.pod.failure):
            state = State.REFUSED
        else:
            state = State.PREEMPTING if self.sampling is None else State.REJECTED
        return replace(self, state=state)

    def retrying(self) -> "Waiter":
        """A pod that we have nominated is checked anyway."""
        return self if self.state in _NOMINATED_BY_US else replace(self, state=State.RETRYING)

    def failed_at(self, pod: Pod, wall: float) -> float:
        """A pod that had scheduling gates shows the time of its creation, but not at its first call."""
        return self.first_failure or pod.first_failure or wall

    def may_await_siblings(self, cluster: Cluster, pod: Pod, now: float) -> bool:
        wait = self.sibling_wait
        return wait is None or not siblings.continued(wait, cluster, pod, now).is_over(now)


def after_reply(
    waiter: Waiter, cluster: Cluster, pod: Pod, offer: Offer, decision: Decision, now: float
) -> Waiter:
    """Take in our reply to a preempt call."""
    outcome = decision.outcome
    waiter = replace(
        waiter.with_hold(decision.hold, now),
        heard=now,
        call=Call(now, outcome, decision.node),
        checks=0,
        uncounted=waiter.uncounted | decision.uncounted,
        offered=waiter.offered._replace(only_these=False),
    )
    waiter = waiter.check_at(now + FIRST_CHECK, is_routine=outcome in _LASTING)
    if decision.victims:
        return _with_victims(waiter, cluster, offer, decision, now)
    if outcome is Outcome.AWAITING_ROOM:
        return replace(waiter, sampling=None).at_rest().check_at(now)
    if outcome is Outcome.HELD_BACK:
        waiter = _with_offer(waiter, cluster, pod, offer, decision)
    if waiter.sibling_wait or outcome is Outcome.AWAITING_SIBLINGS:
        waiter = replace(waiter, sibling_wait=siblings.continued(waiter.sibling_wait, cluster, pod, now))

    if waiter.state in _NOMINATED_BY_US:
        return waiter
    if outcome is Outcome.ASSUMED_POD:
        return waiter.retrying()
    if outcome is Outcome.AWAITING_SIBLINGS and decision.node:
        return replace(waiter, state=State.ROOM_MADE)
    return waiter.at_rest()


def _with_victims(waiter: Waiter, cluster: Cluster, offer: Offer, decision: Decision, now: float) -> Waiter:
    if decision.node not in offer:
        victims = tuple(victim.uid for victim in decision.victims)
        waiter = replace(waiter, unoffered=UnofferedReply(decision.node, victims))
    return replace(
        waiter,
        state=State.PREEMPTING,
        wakes=waiter.wakes.started_over(),
        evictions=waiter.evictions.after_reply(cluster, decision.victims, now),
        sibling_wait=None,
        sampling=None,
    )


def _with_offer(waiter: Waiter, cluster: Cluster, pod: Pod, offer: Offer, decision: Decision) -> Waiter:
    """Note on which nodes a held-back pod is to be checked."""
    nodes = cluster.nodes.records
    was_woken = waiter.wakes.last > -math.inf
    is_sample = len(offer) >= MIN_CANDIDATE_NODES
    is_modelled = cluster.knows_filters_of(pod) and not decision.uncounted
    offered = Offered(
        nodes=tuple(nodes[name].name for name in offer if name in nodes),  # the cache's strings are shared
        any_node=decision.all_nodes,
        only_these=not is_sample and (was_woken or not is_modelled),
    )
    wakes = waiter.wakes
    if is_sample and not (decision.all_nodes or was_woken):
        wakes = wakes._replace(free=SAMPLES_PER_NODE * len(nodes) / len(offer))
    return replace(waiter, offered=offered, wakes=wakes)
