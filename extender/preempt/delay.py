"""`preemption.delay`: the time that a node autoscaler gets before anything is evicted."""

import math
from collections.abc import Iterable

from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.policy.model import Preemption


def delay_ends(policy: Preemption, incoming: Incoming, first_failure: float) -> float:
    """Return when the pod may begin to evict, in seconds since the epoch."""
    below = policy.override_priority if policy.delay_below_priority is None else policy.delay_below_priority
    if not policy.delay or incoming.pod.priority >= below:
        return -math.inf
    if incoming.placement.only_node():  # a new node is of no use to it
        return -math.inf
    return first_failure + policy.delay


def are_worth_a_delay(victims: Iterable[Pod]) -> bool:
    """A pod of negative priority is a placeholder, which is there to be evicted."""
    return any(victim.priority >= 0 and victim.due is None for victim in victims)
