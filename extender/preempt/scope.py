"""What the scheduler's config lets a decision do. The query of the preempt verb's URL says so."""

from typing import NamedTuple

from extender.kube.pod import Pod
from scoring.arrays import Bools

EVERY_POD = "all"  # in place of a resource's name, which always has a slash
NO_CEILING = 2**31


class Scope(NamedTuple):
    """The default is for a config of which nothing is known: any victims, on offered nodes."""

    all_nodes: bool = False  # each of the scheduler's filters is modelled, so other nodes may be searched too
    ceiling: int = NO_CEILING  # the highest priority of a victim on those nodes
    nodes: Bools | None = None  # by row: the only ones among those that are worth searching
    # An earlier extender approves the victims of pods that request one of these resources.
    keep: frozenset[str] = frozenset()

    def keeps_victims_of(self, pod: Pod) -> bool:
        return EVERY_POD in self.keep or not self.keep.isdisjoint(dict(pod.requests))


OFFERED_NODES = Scope()
