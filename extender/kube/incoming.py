"""Reading the pod of a filter, prioritize or preempt call."""

from collections.abc import Collection
from typing import NamedTuple, cast

from extender.kube.constraints import Spread
from extender.kube.kinds import read
from extender.kube.placement import Placement
from extender.kube.pod import Pod, with_constraints
from extender.kube.trimming import trimmed


class Incoming(NamedTuple):
    """The pod being scheduled, and the fields of its `Constraints`."""

    pod: Pod
    may_preempt: bool
    placement: Placement
    spread: tuple[Spread, ...]
    soft_spread: tuple[Spread, ...] = ()
    images: tuple[str, ...] = ()

    @classmethod
    def of(cls, pod: Pod) -> "Incoming | None":
        """Return None for a pod whose constraints were not read."""
        return pod.constraints and cls(pod, *pod.constraints)

    def ignoring(self, resources: Collection[str]) -> "Incoming":
        """Return the pod without its requests for these."""
        requests = tuple(each for each in self.pod.requests if each[0] not in resources)
        return self._replace(pod=self.pod._replace(requests=requests)) if resources else self


def read_incoming(raw: object, where: str = "Pod") -> Incoming:
    pod = cast(Pod, read("Pod", trimmed(raw, wanted=()), where))  # no rule is matched against it
    return cast(Incoming, Incoming.of(pod if pod.constraints else with_constraints(pod, raw, where)))
