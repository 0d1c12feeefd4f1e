"""Pods and nodes as plugins see them. `scoring.plugins.api` says what each member means."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from extender.cache import affinity
from extender.cache.cluster import Cluster
from extender.cache.node_texts import Field
from extender.cache.shared_gpus import MAX_DEVICES, WHOLE, devices_of
from extender.kube.pod import Pod
from extender.kube.resources import GPU, is_counted
from extender.kube.schema import quote
from extender.kube.selectors import having
from extender.policy.plugins.choice import Choice
from scoring.arrays import Ints
from scoring.plugins import Binding, Floats, Texts
from scoring.topology import domain_totals

A = TypeVar("A", bound=NDArray[Any])


def read_only(array: A) -> A:
    """Lock an array. It is a copy as well, so a plugin that lifts the flag still cannot touch the cache."""
    array.setflags(write=False)
    return array


def floats(array: NDArray[Any]) -> Floats:
    return read_only(array.astype(np.float64, order="C"))


def checked(resource: str) -> str:
    """A slip such as "gpu" would otherwise read as zeros, and the plugin would seem to work."""
    if not is_counted(resource):
        raise ValueError(
            f"{quote(resource)} is no resource's name; use one such as cpu, memory or nvidia.com/gpu"
        )
    return resource


def _unit(cluster: Cluster, resource: str) -> int:
    """Return how many of the cache's units make one of a plugin's."""
    return WHOLE if cluster.shared_gpus and resource == GPU else 1


def in_plugin_units(cluster: Cluster, resource: str, amounts: Ints) -> Floats:
    return read_only(amounts / _unit(cluster, resource))


def tell(cluster: Cluster, plugins: Iterable[Choice], pod: Pod) -> None:
    """Tell the plugins that asked where a pod was bound."""
    for plugin in plugins:
        if plugin.listens:
            plugin.tell(Binding(PodView(cluster, pod), pod.node, tuple(devices_of(pod))))


class PodView:
    """The plugin API's `Pod`, over a pod record."""

    def __init__(self, cluster: Cluster, pod: Pod) -> None:
        self.name, self.namespace, self.priority = pod.name, pod.namespace, pod.priority
        self._cluster, self._pod = cluster, pod

    @property
    def labels(self) -> Mapping[str, str]:
        return dict(self._pod.labels)

    @property
    def annotations(self) -> Mapping[str, str]:
        return dict(self._pod.annotations)

    def request(self, resource: str) -> float:
        return dict(self._pod.requests).get(checked(resource), 0) / _unit(self._cluster, resource)


class CandidatesView:
    """The plugin API's `Candidates`, over some node rows."""

    def __init__(self, cluster: Cluster, pod: Pod, nodes: Ints) -> None:
        self._cluster, self._pod, self._nodes = cluster, pod, nodes
        self.picked: Ints | None = None  # a device for each node

    def __len__(self) -> int:
        return len(self._nodes)

    @property
    def pod(self) -> PodView:
        return PodView(self._cluster, self._pod)

    @property
    def names(self) -> Texts:
        return self._texts(Field("name"))

    def allocatable(self, resource: str) -> Floats:
        return in_plugin_units(self._cluster, resource, self._allocatable(resource))

    def requested(self, resource: str) -> Floats:
        return in_plugin_units(self._cluster, resource, self._requested(resource))

    def free(self, resource: str) -> Floats:
        return in_plugin_units(
            self._cluster, resource, self._allocatable(resource) - self._requested(resource)
        )

    def gpus(self, resource: str = GPU) -> Floats:
        if self._cluster.shared_gpus and resource == GPU:
            return read_only(self._cluster.shared_gpus.parts.take(self._nodes, axis=0))
        devices = min(max(self._allocatable(resource).max(), 1), MAX_DEVICES)
        return floats(np.arange(devices) < self.free(resource)[:, None])

    def pick_gpus(self, devices: ArrayLike) -> None:
        picked = np.array(devices)
        if picked.shape != self._nodes.shape or picked.dtype.kind not in "iu":
            raise ValueError(f"pick_gpus needs {len(self)} whole numbers, one for each node")
        self.picked = picked

    def label(self, key: str, default: str = "") -> Texts:
        return self._texts(Field("labels", key, default))

    def annotation(self, key: str, default: str = "") -> Texts:
        return self._texts(Field("annotations", key, default))

    def count_pods(
        self, labels: Mapping[str, str], namespace: str | None = None, topology_key: str | None = None
    ) -> Floats:
        pods, selector = self._cluster.pods, having(labels.items())
        rows = (
            pods.labels.select(selector) if namespace is None else pods.labels.select_in(namespace, selector)
        )
        nodes, hosts = self._cluster.nodes, pods.nodes_of(rows)
        if topology_key is None:
            return floats(np.bincount(hosts, minlength=nodes.names.limit)[self._nodes])
        return floats(domain_totals(nodes.placed(topology_key, hosts), self._nodes))

    def affinity(self) -> Floats:
        return read_only(affinity.attraction(self._cluster, self._pod, self._nodes))

    def mix(self, *resources: str) -> tuple[Floats, Floats]:
        if shared := self._cluster.shared_gpus:
            return self.mix_by_node(*resources)[0], floats(shared.pods)
        distinct = list(dict.fromkeys(map(checked, resources)))
        requests, pods = self._cluster.mix.table(distinct)
        return floats(requests[:, [distinct.index(name) for name in resources]]), floats(pods)

    def mix_by_node(self, *resources: str) -> tuple[Floats, Floats, Ints]:
        if shared := self._cluster.shared_gpus:
            requests, pods = shared.mix(tuple(map(checked, resources)))
            return floats(requests), floats(pods), read_only(shared.groups[self._nodes])
        requests, pods = self.mix(*resources)
        return requests, floats(pods[None]), read_only(np.zeros(len(self), np.int64))

    def _allocatable(self, resource: str) -> Ints:
        return self._cluster.nodes.allocatable_of(checked(resource))[self._nodes]

    def _requested(self, resource: str) -> Ints:
        return self._cluster.pods.requested(checked(resource))[self._nodes]

    def _texts(self, field: Field) -> Texts:
        return read_only(self._cluster.nodes.texts.column(field)[self._nodes])
