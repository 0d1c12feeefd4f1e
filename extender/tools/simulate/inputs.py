"""Reading a trace from a file of nodes and a file of pods, each a CSV file or a snapshot."""

import functools
from pathlib import Path

from extender.cache.shared_gpus import MAX_DEVICES, WHOLE
from extender.kube.budget import Budget
from extender.kube.documents import SUFFIXES, naming
from extender.kube.incoming import read_incoming
from extender.kube.kinds import Record
from extender.kube.node import Node
from extender.kube.pod import Pod
from extender.kube.resources import GPU
from extender.kube.schema import InputError
from extender.sources import snapshot
from extender.tools.simulate import csv_trace, shapes
from extender.tools.simulate.settings import Settings
from extender.tools.simulate.trace import MAX_PODS, SPACING, Arrival, Trace, is_tied_to_node


def read_trace(settings: Settings) -> Trace:
    """Read the nodes and the pods. Raises InputError, naming the file."""
    objects = functools.cache(lambda path: list(snapshot.objects(path)))
    node_file, pod_file = settings.nodes, settings.pods
    # Only a snapshot holds both, so it needs no suffix.
    is_one = node_file == pod_file and pod_file.suffix.lower() not in (".csv", ".gz")
    nodes = shapes.nodes_of(settings.cluster)
    if node_file:
        with naming(node_file):
            if not (is_one or _is_snapshot(node_file)):
                nodes = csv_trace.read_nodes(node_file, settings.node_columns)
            elif settings.node_columns:
                raise InputError("--node-columns is for a CSV file")
            elif found := [each for each in objects(node_file) if each.kind.lower() == "node"]:
                nodes = [record for record in snapshot.records_of(found) if isinstance(record, Node)]
            else:
                raise InputError("holds no nodes")
    # So that the order of a file's nodes does not change what a seed gives.
    nodes = sorted(map(_in_thousandths, nodes) if settings.share_gpus else nodes, key=lambda node: node.name)
    with naming(pod_file):
        if is_one or _is_snapshot(pod_file):
            trace = _from_snapshot(nodes, objects(pod_file), settings)
        else:
            trace = _from_sheet(nodes, settings)
    if settings.timed:
        trace.arrivals.sort(key=lambda arrival: arrival.created or 0)
    return trace


def _is_snapshot(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES or path.is_dir()


def _in_thousandths(node: Node) -> Node:
    if (gpus := dict(node.allocatable).get(GPU, 0)) > MAX_DEVICES:
        raise InputError(
            f"--share-gpus takes up to {MAX_DEVICES} GPUs on a node, and {node.name} has {gpus:,}"
        )
    return node._replace(
        allocatable=tuple((name, n * WHOLE if name == GPU else n) for name, n in node.allocatable)
    )


def _from_sheet(nodes: list[Node], settings: Settings) -> Trace:
    if settings.keep_bound:
        raise InputError("a CSV file has no bound pods for --keep-bound to keep")
    arrivals, rounded_up, notes = csv_trace.read_pods(settings.pods, settings, nodes)
    return Trace(nodes, arrivals, [], 0, rounded_up, tuple(notes), settings.share_gpus, settings.jobs)


def _from_snapshot(nodes: list[Node], found: list[snapshot.Found], settings: Settings) -> Trace:
    for given, cause in (
        (settings.priorities, "have priorities of their own; leave --priorities out"),
        (settings.share_gpus, "have whole GPUs; --share-gpus is for a CSV file"),
        (settings.jobs, "have no durations; --jobs is for a CSV file"),
        (settings.columns or settings.log, "have no columns; --columns is for a CSV file"),
    ):
        if given:
            raise InputError(f"a snapshot's pods {cause}")
    records, names = snapshot.records_of(found), {node.name for node in nodes}
    pods = {record.uid: record for record in records if isinstance(record, Pod)}
    live = {uid: pod for uid, pod in pods.items() if not pod.finished and pod.due is None}
    staying = {
        uid: pod for uid, pod in live.items() if pod.node and (settings.keep_bound or is_tied_to_node(pod))
    }
    kept = [pod for pod in staying.values() if pod.node in names]
    arrivals: dict[str, Arrival] = {}
    for _, raw, where in snapshot.of_kinds(found, ["Pod"]):
        incoming = read_incoming(raw, where)
        pod = incoming.pod
        if pod.uid in live and pod.uid not in staying:
            if settings.timed and pod.created is None:
                raise InputError(f"{where}.metadata: --timestamps needs a creationTimestamp")
            # Nothing waits on a volume here, so a pending pod's claims must not cause a cache mismatch.
            fresh = pod._replace(node="", nominated_node="", started=None, claims=(), disks=())
            fresh = fresh._replace(start_up=0, ready=True, starting=False, disrupted=False)
            arrivals[pod.uid] = Arrival(incoming._replace(pod=fresh), pod.created if settings.timed else None)
    if not 0 < len(arrivals) <= MAX_PODS:
        raise InputError(f"holds more than {MAX_PODS:,} pods" if arrivals else "holds no pods to place")

    notes = list(snapshot.gaps([*nodes, *records]))
    if kept:
        notes.append(f"{len(kept):,} pods stay on their nodes. They count in allocation, and not as placed.")
    if left_out := len(pods) - len(kept) - len(arrivals):
        notes.append(f"{left_out:,} pods were left out: finished, terminating, or tied to a missing node.")
    fixed: list[Record] = [record for record in records if not isinstance(record, Node | Pod | Budget)]
    # The pods that a PDB counted as healthy arrive one by one. Those still to come were not evicted.
    fixed += [record._replace(healthy=0) for record in records if isinstance(record, Budget)]
    return Trace(
        nodes,
        sorted(arrivals.values(), key=lambda arrival: arrival.incoming.pod.created or 0),
        [*fixed, *kept],
        start=max(time or 0 for pod in live.values() for time in (pod.created, pod.started)) + SPACING,
        notes=tuple(notes),
    )
