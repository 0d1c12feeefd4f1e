"""Allowing for pods that the scheduler may have placed, and whose binding the cache has yet to see."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.storage import ints
from extender.kube.pod import Pod
from extender.kube.resources import Resources
from extender.model.fit.needs import Needs
from scoring.arrays import Bools, IntTable

BIND_TIMEOUT = 600  # seconds: how long the scheduler holds a pod's room while its volumes bind, by default
MAX_SIZES = 16  # of pods that could be on any node. With more, they are taken to fill all the free room


def on_known_nodes(cluster: Cluster, pod: Pod) -> list[Pod]:
    """Return the placed pods whose nomination or claims name their node, as if nominated ahead of `pod`."""
    # From 1.35, a pod that waits in Permit or PreBind is nominated. Any other nominated pod has failed.
    waiting = {each.uid: each for each in _others(pod, cluster.pending.nominated) if not each.failure}
    placed = [each._replace(priority=pod.priority) for each in waiting.values()]
    for other in (each for each in _others(pod, cluster.pending.claiming) if each.uid not in waiting):
        # The annotation outlives the binding, so on a bound claim it says nothing of a pod that has failed.
        claims = (each for each in cluster.volumes.claims_of(other) if not (each.volume and other.failure))
        if node := next(filter(None, (each.selected_node for each in claims)), None):
            placed.append(other._replace(nominated_node=node, priority=pod.priority))
    return placed


def perhaps_placed(cluster: Cluster, pod: Pod) -> list[Pod]:
    """Return the nominated pods that failed once and wait for no victims. They may be waiting in Permit."""
    nominated = _others(pod, cluster.pending.nominated)
    return [each for each in nominated if each.failure and not cluster.awaits_victims(each)]


def held_by(placed: list[Pod], pod: Pod, names: list[str], needs: Needs) -> IntTable:
    """Return (N, resources) the room that those pods hold."""
    free, held = _free(pod, needs), np.zeros((len(names), len(needs.resources)), np.int64)
    position = {name: i for i, name in enumerate(names)} if placed else {}
    for other in placed:
        at = position.get(other.nominated_node)
        if at is not None and ((size := _size(other.requests, needs)) <= free[at]).all():
            held[at] += size
    return held


def with_unseen_claims(cluster: Cluster, pod: Pod, needs: Needs, now: float) -> IntTable:
    """Without the right to watch claims, a recent pod that has one may be on any node where it fits."""
    claiming = cluster.pending.claiming if "PersistentVolumeClaim" in cluster.unavailable else {}
    recent = (
        each for each in _others(pod, claiming) if not each.created or now - each.created < BIND_TIMEOUT
    )
    return _anywhere(pod, needs, Counter(each.requests for each in recent))


def being_bound(cluster: Cluster, pod: Pod, needs: Needs, but: list[Pod]) -> IntTable:
    """So may a pod that has not failed yet. In a burst, bindings can queue for seconds."""
    known, untried = {each.uid for each in but}, _others(pod, cluster.pending.untried)
    sizes = (each.requests for each in untried if each.scheduler == pod.scheduler and each.uid not in known)
    return _anywhere(pod, needs, Counter(sizes))


def allowing_for(held: IntTable, pod: Pod, needs: Needs, offered: Bools, offered_nodes: int) -> Needs:
    """Raise the needs by that room. An offered set is enough whatever is there, so it caps its node's."""
    if not held.any():
        return needs
    need, width, held = needs.need.copy(), held.shape[1], np.minimum(held, _free(pod, needs))
    spare = -needs.first(offered_nodes).left_short(offered[needs.node < offered_nodes])[:, :width]
    need[:offered_nodes, :width] += np.minimum(held[:offered_nodes], spare.clip(min=0))
    need[offered_nodes:, :width] += held[offered_nodes:]
    return needs._replace(need=need)


def _others(pod: Pod, pending: dict[str, Pod]) -> Iterator[Pod]:
    """A nominated pod that the preemptor must leave room for is in the needs already."""
    return (
        each
        for each in pending.values()
        if each.uid != pod.uid and not (each.nominated_node and each.priority >= pod.priority)
    )


def _anywhere(pod: Pod, needs: Needs, sizes: Counter[Resources]) -> IntTable:
    free = _free(pod, needs)
    if len(sizes) > MAX_SIZES:
        return free
    held = np.zeros_like(free)
    for requests, count in sizes.items():
        size = _size(requests, needs)
        held += np.outer(
            (size <= free).all(axis=1), np.minimum(size * float(count), free.max(initial=0)).astype(int)
        )
    return np.minimum(held, free)


def _free(pod: Pod, needs: Needs) -> IntTable:
    free: IntTable = (_size(pod.requests, needs) - needs.need[:, : len(needs.resources)]).clip(min=0)
    return free


def _size(requests: Resources, needs: Needs) -> IntTable:
    amounts = dict(requests)
    return ints(amounts.get(name, 0) for name in needs.resources)
