"""Alibaba's openb trace (cluster-trace-gpu-v2023) as Kubernetes objects."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, NonNegativeInt, ValidationError

from loadtests.rig.kube_api import Object

GPU = "nvidia.com/gpu"
# An assumption: the trace has no priorities.
PRIORITY_BY_QOS = {"be": 0, "burstable": 100, "guaranteed": 1000, "ls": 1000}


class _Row(BaseModel):
    cpu_milli: NonNegativeInt
    memory_mib: NonNegativeInt

    def resources(self, gpus: int) -> dict[str, str]:
        return {"cpu": f"{self.cpu_milli}m", "memory": f"{self.memory_mib}Mi", GPU: str(gpus)}


class _NodeRow(_Row):
    sn: str
    gpu: NonNegativeInt


class _PodRow(_Row):
    name: str
    num_gpu: NonNegativeInt  # 1 for part of a GPU, which rounds it up
    qos: str


R = TypeVar("R", bound=_Row)


def _rows(path: Path, model: type[R]) -> Iterator[R]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(file)
        lines = ([cell.strip() for cell in line] for line in reader if "".join(line).strip())
        header = [name.lower() for name in next(lines, [])]
        if missing := [name for name in model.model_fields if name not in header]:
            raise ValueError(
                f"{path}: the first row must name the columns {', '.join(missing)}, between commas"
            )
        for line in lines:
            try:
                yield model.model_validate(dict(zip(header, line, strict=False)))
            except ValidationError as error:
                first = error.errors()[0]
                raise ValueError(
                    f"{path}, line {reader.line_num}: {first['loc'][0]}: {first['msg']}"
                ) from None


def read_nodes(path: Path) -> list[Object]:
    return [
        {
            "kind": "Node",
            "metadata": {"name": row.sn},
            "status": {"allocatable": row.resources(row.gpu) | {"pods": "110"}},
        }
        for row in _rows(path, _NodeRow)
    ]


def read_pods(path: Path) -> list[Object]:
    pods = []
    for row in _rows(path, _PodRow):
        if row.qos.lower() not in PRIORITY_BY_QOS:
            raise ValueError(f"{path}: pod {row.name!r} has an unknown qos, {row.qos!r}")
        resources = {"requests": row.resources(row.num_gpu), "limits": {GPU: str(row.num_gpu)}}
        spec = {
            "priority": PRIORITY_BY_QOS[row.qos.lower()],
            "terminationGracePeriodSeconds": 0,
            "containers": [{"name": "main", "image": "none", "resources": resources}],
        }
        pods.append({"kind": "Pod", "metadata": {"name": row.name, "namespace": "default"}, "spec": spec})
    return pods
