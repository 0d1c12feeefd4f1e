"""What the stock scheduler does with pods that arrive together: it preempts for each in turn."""

from collections.abc import Iterable, Sequence
from operator import itemgetter

from extender.cache.cluster import Cluster
from extender.cache.expected import ExpectedPlan, Nominee
from extender.kube.groups import Group
from extender.kube.incoming import Incoming
from extender.model.default_preemption import Candidate, candidates, ranks_of
from extender.model.fit.filters import feasible
from extender.model.fit.plugins import rejected
from scoring.arrays import Ints

_FITS = (-1.0,)  # the rank of a node that needs no victims, which is below any other


def one_by_one(
    cluster: Cluster, group: Group, replicas: Iterable[Sequence[Incoming]], nodes: Ints
) -> dict[str, Candidate]:
    """Return the node and the victims of each pod that gets one of these node rows, by its UID.

    replicas: lists of pods that the filters treat alike. Victims are still there when the next pod is tried.
    """
    chosen: dict[str, Candidate] = {}
    nominees: list[Nominee] = []
    for pods in replicas:
        ranked: dict[str, tuple[tuple[float, ...], Candidate]] = {}
        changed = nodes[~rejected(cluster, pods[0].pod, nodes)]  # no plan may have those
        for incoming in pods:
            with cluster.expected.showing(ExpectedPlan(group, tuple(nominees))):
                ranked |= _ranked(cluster, incoming, changed)
            if not ranked:
                break
            node = min(ranked.values(), key=itemgetter(0))[1].node
            _, chosen[incoming.pod.uid] = ranked.pop(node)
            nominees.append(Nominee(incoming.pod._replace(nominated_node=node), 0))
            # The scheduler counts a nominated pod on its own node only, so the others are as they were.
            changed = cluster.nodes.rows([node])
    return chosen


def _ranked(
    cluster: Cluster, incoming: Incoming, nodes: Ints
) -> dict[str, tuple[tuple[float, ...], Candidate]]:
    found = candidates(cluster, incoming, nodes) if incoming.may_preempt else {}
    ranked = {node: (rank, found[node]) for node, rank in ranks_of(cluster, found).items()}
    if len(found) < len(nodes):
        for node in map(cluster.nodes.names.key, feasible(cluster, incoming, nodes).tolist()):
            ranked[node] = _FITS, Candidate(node, (), 0)
    return ranked
