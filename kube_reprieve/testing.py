"""Builders of the views that plugins get, for unit tests. The names in `__all__` are public.

Amounts are written as in Kubernetes: cpu=2 or "500m", and memory="16Gi". A `gpu` below 1 is a share of one.
"""

from collections.abc import Iterable, Mapping
from itertools import count
from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.shared_gpus import MAX_DEVICES, WHOLE, SharedGpus, share_of
from extender.kube.incoming import Incoming
from extender.kube.node import Node
from extender.kube.pod import Pod
from extender.kube.quantity import thousandths
from extender.kube.resources import GPU, PODS, Resources, in_units, is_counted
from extender.kube.schema import InputError, Labels
from extender.model.fit.filters import feasible
from extender.model.scoring_config import HOSTNAME
from extender.policy.model import DEFAULT
from extender.policy.plugins.victims_view import VictimsView
from extender.policy.plugins.views import CandidatesView
from extender.policy.protection_index import ProtectionIndex
from extender.policy.workloads import Workloads
from extender.tools.simulate.csv_trace import ANYWHERE, PODS_PER_NODE
from scoring.jit import compile_kernels
from scoring.plugins import Candidates, Victims

__all__ = ["all_nodes", "candidates", "node", "picked_gpus", "pod", "victims"]

Amount = float | str
Texts = Mapping[str, str] | None
NOW = 1_000_000_000  # seconds since the epoch, from which running times count back


class _Pod(NamedTuple):
    """GPUs are in thousandths until the cluster is built."""

    record: Pod
    device: int | None


class _Node(NamedTuple):
    """As `_Pod`."""

    record: Node
    pods: list[_Pod]


def pod(
    name: str = "",
    *,
    cpu: Amount = 0,
    memory: Amount = 0,
    gpu: float = 0,
    resources: Mapping[str, Amount] | None = None,
    device: int | None = None,
    namespace: str = "default",
    priority: int = 0,
    labels: Texts = None,
    annotations: Texts = None,
    runtime: float = 0,
    owner: str = "",
    ready: bool = True,
) -> _Pod:
    """device: the GPU that has its share; by default the first with room.

    owner: its controller's kind, or Kind/name to tell workloads of one kind apart.
    """
    kind, _, owner_name = owner.partition("/")
    record = Pod(
        "",
        namespace,
        name,
        labels=_sorted(labels),
        annotations=_sorted(annotations),
        owners=(kind,) if kind else (),
        controller=kind and f"{kind}/{owner_name or 'owner'}",
        priority=priority,
        requests=_resources({"cpu": cpu, "memory": memory, PODS: 1, GPU: gpu, **(resources or {})}),
        started=NOW - runtime,
        runs_to_completion=kind == "Job",
        daemon=kind == "DaemonSet",
        ready=ready,
    )
    return _Pod(record, device)


def node(
    name: str,
    *,
    cpu: Amount = 0,
    memory: Amount = 0,
    gpu: int = 0,
    resources: Mapping[str, Amount] | None = None,
    labels: Texts = None,
    annotations: Texts = None,
    pods: Iterable[_Pod] = (),
) -> _Node:
    """pods: those that run on it."""
    allocatable = _resources(
        {"cpu": cpu, "memory": memory, PODS: PODS_PER_NODE, GPU: gpu, **(resources or {})}
    )
    all_labels = _sorted({HOSTNAME: name, **(labels or {})})
    return _Node(Node(name, all_labels, allocatable, (), False, (), _sorted(annotations)), list(pods))


def candidates(pod: _Pod, nodes: Iterable[_Node], *, pending: Iterable[_Pod] = ()) -> Candidates:
    """Return those of the nodes that the pod fits on, in order. `pending` pods count in the mix."""
    cluster, new = _cluster(pod, list(nodes), list(pending))
    rows = feasible(cluster, Incoming(new, True, ANYWHERE, ()), cluster.nodes.all_rows())
    if not len(rows):
        raise InputError("the pod fits on none of the nodes, so no scorer would be called")
    return CandidatesView(cluster, new, rows)


def all_nodes(pod: _Pod, nodes: Iterable[_Node], *, pending: Iterable[_Pod] = ()) -> Candidates:
    """Return a filter's view: all of the nodes, in order, whether or not the pod fits on them."""
    cluster, new = _cluster(pod, list(nodes), list(pending))
    return CandidatesView(cluster, new, cluster.nodes.all_rows())


def picked_gpus(view: Candidates) -> list[int] | None:
    """Return what a scorer last gave to this view's `pick_gpus`."""
    picked = view.picked if isinstance(view, CandidatesView) else None
    return None if picked is None else picked.tolist()


def victims(preemptor: _Pod, nodes: Iterable[_Node], *, trusted_namespaces: Iterable[str] = ()) -> Victims:
    """Return the nodes' pods whose priority is below the preemptor's, in order."""
    cluster, new = _cluster(preemptor, list(nodes), [])
    rows = [row for row in cluster.pods.rows.values() if cluster.pods.records[row].priority < new.priority]
    if not rows:
        raise InputError("no pod has a lower priority than the preemptor, so no cost would be called")
    preemption = DEFAULT.preemption.model_copy(update={"trusted_namespaces": tuple(trusted_namespaces)})
    protections = ProtectionIndex(cluster, DEFAULT.model_copy(update={"preemption": preemption}))
    return VictimsView(Workloads(cluster, protections, NOW), new, np.array(rows))


def _sorted(texts: Texts) -> Labels:
    return tuple(sorted((texts or {}).items()))


def _resources(amounts: Mapping[str, Amount]) -> Resources:
    if unknown := [name for name in amounts if not is_counted(name)]:
        raise InputError(f"{unknown[0]!r} is no resource's name; use one such as example.com/rdma")
    return in_units(
        {name: thousandths(each) * (WHOLE if name == GPU else 1) for name, each in amounts.items()}
    )


def _cluster(new: _Pod, nodes: list[_Node], pending: list[_Pod]) -> tuple[Cluster, Pod]:
    """Return the cluster, and the record of the new pod, which is not in it."""
    compile_kernels()
    if len({each.record.name for each in nodes}) < max(len(nodes), 1):
        raise InputError("give at least one node, and each a name of its own")
    every = [new, *pending, *(each for host in nodes for each in host.pods)]
    is_shared, numbers = any(0 < share_of(each.record)[1] < WHOLE for each in every), count()

    def scaled(amounts: Resources) -> Resources:
        unit = WHOLE if is_shared else 1
        return tuple(
            (name, -(-n // WHOLE) * unit if name == GPU and n >= WHOLE else n) for name, n in amounts
        )

    def record(each: _Pod) -> Pod:
        uid = f"pod-{next(numbers)}"
        return each.record._replace(
            uid=uid, name=each.record.name or uid, requests=scaled(each.record.requests)
        )

    cluster = Cluster(each.record._replace(allocatable=scaled(each.record.allocatable)) for each in nodes)
    if is_shared:
        if cluster.nodes.allocatable_of(GPU).max() > MAX_DEVICES * WHOLE:
            raise InputError(f"where GPUs are shared, a node has at most {MAX_DEVICES}")
        workload = [(Incoming(record(each), True, ANYWHERE, ()), 1) for each in every]
        cluster.shared_gpus = SharedGpus(cluster.nodes, workload)
    for each in pending:
        cluster.put(record(each))
    for host in nodes:
        for each in host.pods:
            cluster.put(_on(cluster, host.record.name, record(each), each.device))
    return cluster, record(new)


def _on(cluster: Cluster, name: str, running: Pod, device: int | None) -> Pod:
    devices, (wanted, share) = [], share_of(running)
    if cluster.shared_gpus and wanted:
        free = cluster.shared_gpus.free[cluster.nodes.names.ids[name]].tolist()
        devices = [i for i, left in enumerate(free) if left >= share and (device is None or i >= device)][
            :wanted
        ]
        if len(devices) < wanted or device not in (None, devices[0]):
            raise InputError(f"{name} has no room for the GPUs of {running.name}")
    return running._replace(node=name, gpus=sum(1 << each for each in devices))
