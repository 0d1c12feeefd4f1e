"""What the logs of batch systems share: a job's totals, which are split evenly among its workers."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from extender.cache.shared_gpus import WHOLE
from extender.kube.node import Node
from extender.kube.resources import GPU
from extender.tools.simulate.columns import Column, Columns
from extender.tools.simulate.sheet import Row


class Site(NamedTuple):
    """What a log's reader needs to know of the simulated nodes."""

    cores: float = 0  # of the largest node. 0 if none has any
    has_memory: bool = True

    @classmethod
    def of(cls, nodes: Sequence[Node]) -> "Site":
        sizes = [dict(node.allocatable) for node in nodes]
        return cls(max(each.get("cpu", 0) for each in sizes) / 1000, any("memory" in each for each in sizes))

    def workers_for(self, cpus: float) -> int:
        """For a log that does not count nodes: the fewest that hold these cores."""
        return math.ceil(cpus / self.cores) if self.cores else 1


class BatchLog:
    """Rows of jobs, with cells added for their workers and amounts, and the columns that hold each field."""

    def __init__(self, site: Site, columns: Columns) -> None:
        self.site = site
        self.columns = columns | {"workers": Column("workers"), "cpu": Column("cpus", 1000, total=True)}
        self.rows: list[Row] = []
        self.counts: Counter[str] = Counter()  # by the text of a note

    def add(self, row: Row, *, workers: int, cpus: float, memory: float, gpus: float = 0) -> None:
        """The amounts are the whole job's, with memory in bytes."""
        if memory and self.site.has_memory:
            self.columns["memory"] = Column("bytes", total=True)
        elif memory:
            self.counts["Jobs whose memory is ignored, since no node has any"] += 1
        if gpus:
            self.columns[GPU] = Column("gpus", WHOLE, total=True)
        # Workers are alike, and a batch system gives whole GPUs, so this must not look like a share of one.
        if added := -round(gpus) % workers:
            self.counts["GPUs that were added to jobs, so that each worker has as many"] += added
            gpus += added
        cells = {"workers": workers, "cpus": round(cpus), "bytes": math.ceil(memory), "gpus": round(gpus)}
        self.rows.append(row._replace(cells={**row.cells, **{key: str(n) for key, n in cells.items()}}))
