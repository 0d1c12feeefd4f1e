"""What every modelled filter takes and returns."""

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming
from extender.kube.node import Node
from extender.kube.pod import Pod
from scoring.arrays import Bools, Ints

# The names of two needs.
TOPOLOGY_SPREAD = "topology-spread"
ANTI_AFFINITY = "anti-affinity"


class Attempt(NamedTuple):
    """One pod, being tried on N nodes."""

    cluster: Cluster
    incoming: Incoming
    nodes: Ints  # (N,) rows of nodes that the cache has
    nominated: Collection[Pod]  # in the whole cluster
    ahead: list[tuple[int, Pod]]  # the nominated pods that it must leave room for, by position in `nodes`
    preempting: bool  # lower-priority pods may go, so it must not depend on them


class Need(NamedTuple):
    """Something that nodes can be short of. The pod fails wherever `short` is above 0."""

    name: str  # in the `shortOf` of a decision's record
    message: str | Callable[[Node], Iterable[str]]  # the scheduler's own words for that failure
    short: Ints | Bools  # (N,)
    # How much evicting each of these pod rows gives its node. None: no eviction helps, which the scheduler
    # calls UnschedulableAndUnresolvable.
    gives: Callable[[Ints], Ints | Bools] | None = None


class Filter(NamedTuple):
    """A model of one of the scheduler's filter plugins."""

    name: str
    needs: Callable[[Attempt], Iterable[Need]]
    static: bool = False  # it looks at no other pod, so a node that the scheduler offers has passed it
    enforced: bool = True  # the scheduler runs it under every profile, so the victims that it offers meet it
    in_tree: bool = True  # the scheduler has it without the extender
    # For a filter that looks beyond one node: where the pod clashes with the nominated pods once they are
    # bound. The scheduler does not check this, because it counts them on their own nodes only.
    once_bound: Callable[[Attempt], Iterable[Bools]] = lambda _: ()
