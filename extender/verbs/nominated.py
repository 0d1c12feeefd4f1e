"""Nominated pods: preemptors that hold room on a node while their victims leave."""

from collections.abc import Iterable, Sequence

from extender.kube.pod import Pod


def ahead_of(pod: Pod, nominated: Iterable[Pod], node_names: Sequence[str]) -> list[tuple[int, Pod]]:
    """Those that this pod must leave room for, each with the position of its node.

    As in the scheduler, they count on their own node only, and not in the rest of its domains.
    """
    ahead = [other for other in nominated if other.priority >= pod.priority and other.uid != pod.uid]
    position = {name: i for i, name in enumerate(node_names)} if ahead else {}
    return [(position[other.nominated_node], other) for other in ahead if other.nominated_node in position]
