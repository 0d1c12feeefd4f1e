"""Reading the pod of a filter, prioritize or preempt call."""

from typing import NamedTuple, cast

from extender.kube.constraints import Spread
from extender.kube.kinds import read
from extender.kube.placement import Placement
from extender.kube.pod import Pod, with_constraints


class Incoming(NamedTuple):
    """The pod being scheduled, and the fields of its `Constraints`."""

    pod: Pod
    may_preempt: bool
    placement: Placement
    spread: tuple[Spread, ...]
    soft_spread: tuple[Spread, ...] = ()

    @classmethod
    def of(cls, pod: Pod) -> "Incoming | None":
        """Return None for a pod whose constraints were not read."""
        return pod.constraints and cls(pod, *pod.constraints)


def read_incoming(raw: object, where: str = "Pod") -> Incoming:
    pod = cast(Pod, read("Pod", raw, where))
    return cast(Incoming, Incoming.of(pod if pod.constraints else with_constraints(pod, raw, where)))
