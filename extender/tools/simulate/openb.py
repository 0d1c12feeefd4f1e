"""The CSV files of Alibaba's openb trace (cluster-trace-gpu-v2023), as records."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from extender.kube.incoming import Incoming
from extender.kube.node import Node
from extender.kube.placement import Placement
from extender.kube.pod import Pod
from extender.kube.resources import MAX_AMOUNT, PODS, Resources
from extender.kube.schema import MAX_ANNOTATION, Labels, quote
from extender.tools.simulate.sheet import Row, rows
from extender.tools.simulate.trace import Arrival

GPU = "nvidia.com/gpu"
HOSTNAME = "kubernetes.io/hostname"
PODS_PER_NODE = 110  # the kubelet's default
MAX_GPUS = 1_000_000
MAX_GPUS_OF_POD = 512  # one that asks for 1000 has its gpu_milli in the wrong column

_NODE_COLUMNS = ("sn", "cpu_milli", "memory_mib", "gpu")
_POD_COLUMNS = ("name", "cpu_milli", "memory_mib", "num_gpu")
_TIMES = ("creation_time", "deletion_time")
_OTHER_POD_COLUMNS = ("gpu_milli", "gpu_spec", "qos", "pod_phase", "scheduled_time", *_TIMES)
_ANYWHERE = Placement((), None, [], [])


def read_nodes(path: Path) -> list[Node]:
    nodes = []
    for name, row in _named_rows(path, _NODE_COLUMNS):
        labels = ((HOSTNAME, name), *_present(row, ["model"]))
        allocatable = _resources(row, row.whole("gpu", MAX_GPUS), PODS_PER_NODE)
        nodes.append(Node(name, labels, allocatable, (), False, (), _extras(row, (*_NODE_COLUMNS, "model"))))
    return nodes


def read_pods(path: Path, timed: bool, priorities: Mapping[str, int] | None) -> tuple[list[Arrival], int]:
    """Return the pods, and how many ask for part of a GPU. The keys of `priorities` are lower-case qos."""
    required = (*_POD_COLUMNS, *(_TIMES if timed else ()), *(() if priorities is None else ("qos",)))
    arrivals, fractional, known = [], 0, {*_POD_COLUMNS, *_OTHER_POD_COLUMNS}
    for name, row in _named_rows(path, required):
        gpus = row.whole("num_gpu", MAX_GPUS_OF_POD)
        share = row.whole("gpu_milli", 1000) if row.text("gpu_milli") else 0
        if share and not gpus:
            raise row.error("gpu_milli", "asks for a share of a GPU, and num_gpu for none")
        fractional += 0 < share < 1000
        pod = Pod(
            f"default/{name}",
            "default",
            name,
            labels=_present(row, ["qos"]),
            annotations=_extras(row, known),
            priority=0 if priorities is None else _priority(row, priorities),
            requests=_resources(row, gpus, 1),
        )
        arrivals.append(Arrival(Incoming(pod, True, _placement(row), ()), *(_times(row) if timed else ())))
    return arrivals, fractional


def _named_rows(path: Path, required: Sequence[str]) -> Iterator[tuple[str, Row]]:
    """Yield each row with its name, which is in the first required column and must be unique."""
    column, lines = required[0], dict[str, int]()
    for row in rows(path, required, ("model", "deletion_time", "scheduled_time")):
        name = row.text(column)
        if not (name and name.isprintable() and len(name) <= MAX_ANNOTATION):
            cause = f"{quote(name)} is not a name of up to {MAX_ANNOTATION} printable characters"
            raise row.error(column, cause if name else "is empty")
        if name.lower().rstrip(":") in ("total", "totals", "grand total", "sum"):
            raise row.error(column, f"{quote(name)} looks like a row of totals; remove it, or rename it")
        if lines.setdefault(name, row.line) != row.line:
            raise row.error(column, f"{quote(name)} is also on line {lines[name]}")
        yield name, row


def _resources(row: Row, gpus: int, pods: int) -> Resources:
    cpu, memory = row.whole("cpu_milli", MAX_AMOUNT), row.whole("memory_mib", MAX_AMOUNT // 2**20) * 2**20
    return tuple(each for each in (("cpu", cpu), ("memory", memory), (GPU, gpus), (PODS, pods)) if each[1])


def _present(row: Row, columns: Sequence[str]) -> Labels:
    return tuple((column, row.text(column)) for column in columns if row.text(column))


def _extras(row: Row, known: Collection[str]) -> Labels:
    return _present(row, sorted(column for column in row.cells if column not in known))


def _priority(row: Row, priorities: Mapping[str, int]) -> int:
    if row.text("qos").lower() not in priorities:
        raise row.error("qos", f"{quote(row.text('qos'))} has no priority; add it to --priorities")
    return priorities[row.text("qos").lower()]


def _placement(row: Row) -> Placement:
    """Turn gpu_spec, which lists GPU models as in T4|V100M16, into a node affinity."""
    if not row.text("gpu_spec"):
        return _ANYWHERE
    models = [model.strip() for model in row.text("gpu_spec").split("|")]
    return _ANYWHERE._replace(
        terms=[{"matchExpressions": [{"key": "model", "operator": "In", "values": models}]}]
    )


def _times(row: Row) -> tuple[float, float | None]:
    created = row.number("creation_time")
    deleted = row.number("deletion_time") if row.text("deletion_time") else None
    if deleted is not None and deleted < created:
        raise row.error("deletion_time", "is before creation_time")
    return created, deleted
