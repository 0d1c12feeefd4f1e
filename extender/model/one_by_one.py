"""What the stock scheduler does with pods that arrive together: it preempts for each in turn."""

from collections.abc import Iterable, Sequence

from extender.cache.cluster import Cluster
from extender.cache.expected import ExpectedPlan, Nominee
from extender.kube.groups import Group
from extender.kube.incoming import Incoming
from extender.model.default_preemption import Candidate, best_first, candidates
from extender.model.fit.filters import feasible
from extender.model.fit.plugins import rejected


def one_by_one(
    cluster: Cluster, group: Group, replicas: Iterable[Sequence[Incoming]]
) -> dict[str, Candidate]:
    """Return the node and the victims of each pod that gets a node, by its UID.

    replicas: lists of pods that the filters treat alike. Victims are still there when the next pod is tried.
    A node that a filter plugin rejects is left out, since no plan may have it.
    """
    chosen: dict[str, Candidate] = {}
    nominees: list[Nominee] = []
    nodes = cluster.nodes.all_rows()
    for pods in replicas:
        with cluster.expected.showing(ExpectedPlan(group, tuple(nominees))):
            free = feasible(cluster, pods[0], nodes)[: len(pods)].tolist()
            found = candidates(cluster, pods[0], nodes[~rejected(cluster, pods[0].pod, nodes)])
        # A node never gets better by being picked, so no others can be.
        found = {node: found[node] for node in best_first(cluster, found)[: len(pods)]}
        with_room = list(map(cluster.nodes.names.key, free))
        for incoming in pods:
            if nominees:
                with cluster.expected.showing(ExpectedPlan(group, tuple(nominees))):
                    _look_again(cluster, incoming, nominees[-1].pod.nominated_node, with_room, found)
            if not (with_room or found):
                break
            pick = Candidate(with_room[0], (), 0) if with_room else found[best_first(cluster, found)[0]]
            chosen[incoming.pod.uid] = pick
            nominees.append(Nominee(incoming.pod._replace(nominated_node=pick.node), 0))
    return chosen


def _look_again(
    cluster: Cluster, incoming: Incoming, node: str, with_room: list[str], found: dict[str, Candidate]
) -> None:
    """The scheduler counts a nominated pod on its own node only, so the other nodes are as they were."""
    row = cluster.nodes.rows([node])
    if node in with_room and not len(feasible(cluster, incoming, row)):
        with_room.remove(node)
    found.pop(node, None)
    found.update(candidates(cluster, incoming, row))
