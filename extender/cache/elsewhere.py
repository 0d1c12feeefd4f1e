"""Where the pods that replace victims could go."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.storage import ints
from extender.kube.pod import Pod
from extender.kube.resources import PODS
from scoring import room
from scoring.arrays import Bools, Ints, IntTable

MAX_AHEAD = 500  # pods whose room is taken first. Each size that fits nowhere costs a pass over the nodes


def tied_to_node(cluster: Cluster, rows: Ints) -> Bools:
    classes, of_pod = cluster.placements.of_pods(rows)
    is_tied: Bools = np.array([each.is_tied for each in classes], np.bool_)[of_pod]
    is_tied |= cluster.pods.facts["daemon"][rows]
    return is_tied


def ahead_of_victims(cluster: Cluster, evicted: Bools, preemptor: str) -> Iterator[Pod]:
    """Yield the pods that will take free room first: earlier victims' replacements, and the queue.

    evicted: by pod row. A replacement is in the queue once its victim is terminating, but for a StatefulSet.
    """
    victims = map(cluster.pods.records.__getitem__, np.flatnonzero(evicted).tolist())
    unreplaced = (pod for pod in victims if pod.controlled and (pod.due is None or pod.is_stateful))
    queued = (pod for pod in cluster.pending.untried.values() if not cluster.nominated_node(pod))
    return (pod for pod in chain(unreplaced, queued) if pod.uid != preemptor and not pod.daemon)


def places_elsewhere(cluster: Cluster, rows: Ints, ahead: Iterable[Pod] = ()) -> Ints:
    """Return how many copies of each of these pods, at least one, other nodes would take with no eviction."""
    pods = cluster.pods
    # A running pod's request for something that no node has is one that the scheduler does not count.
    names = [PODS, *filter(pods.requests.has, cluster.nodes.unit_sizes())]
    free, requests = _free(cluster, names), pods.requests.sparse(rows, names)
    # More than any pod asks for tells no nodes apart. Without it many are alike, and few need to be tried.
    most = room.most_requested(requests, len(names))
    order = np.argsort(-(np.minimum(free, most) / most.clip(min=1)).sum(axis=1))
    if sizes := Counter(pod.requests for pod in islice(ahead, MAX_AHEAD)):
        wanted = ints(dict(each).get(name, 0) for each in sizes for name in names).reshape(-1, len(names))
        room.take_room(free, order, wanted, ints(sizes.values()))
    classes, of_pod = cluster.placements.of_pods(rows)
    admitted = np.frombuffer(b"".join(each.bits for each in classes), np.uint8)
    movers = room.Movers(requests, pods.nodes_of(rows), of_pod, cluster.placements.shapes[rows])
    places = room.places_elsewhere(movers, admitted, free, np.minimum(free, most), order)
    places[pods.facts["daemon"][rows]] = 0
    return places


def _free(cluster: Cluster, names: list[str]) -> IntTable:
    """Return (node rows, names) the room that neither bound nor nominated pods take."""
    nodes = cluster.nodes
    free = np.zeros((nodes.names.limit, len(names)), np.int64)
    for column, name in enumerate(names):
        free[:, column] = nodes.allocatable_of(name) - cluster.pods.requested(name)[: len(free)]
    for pod in cluster.nominated():
        if pod.nominated_node in nodes.records:
            held = dict(pod.requests)
            free[nodes.names.ids[pod.nominated_node]] -= ints(held.get(name, 0) for name in names)
    return np.maximum(free, 0)
