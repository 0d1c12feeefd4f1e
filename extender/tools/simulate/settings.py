"""What a comparison is asked to do. The command and the Python API both fill it in."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from extender.kube.schema import InputError, quote
from extender.tools.simulate.columns import NODE_FIELDS, Columns, log_named, parse
from extender.tools.simulate.user_code import UserCode

OWN_QUEUE = "default"  # in --queue, the scheduler's own
MAX_LOAD = 10
MAX_SEEDS = 1000
MAX_PROCESSES = 256
PRIORITIES_EXAMPLE = "LS=1000,Guaranteed=1000,Burstable=100,BE=0"


class Settings(NamedTuple):
    """Each is the option of that name."""

    pods: Path
    nodes: Path | None = None
    cluster: Sequence[str] = ()
    column_text: str = ""
    node_column_text: str = ""
    load: float | None = None
    timestamps: bool = False
    jobs: bool = False
    share_gpus: bool = False
    preempt: bool = False
    priorities: Mapping[str, int] = {}  # by a name in lower case
    keep_bound: bool = False
    seeds: Sequence[int] = range(1)
    processes: int = 1
    resample: bool | None = None  # None: if there are several seeds
    baseline: str = ""
    all_at_once: bool = False
    queues: Mapping[str, UserCode | None] = {}  # by name. None is the scheduler's own
    run_time: UserCode | None = None
    measures: Mapping[str, UserCode] = {}  # by name

    @property
    def resamples(self) -> bool:
        return len(self.seeds) > 1 if self.resample is None else self.resample

    @property
    def log(self) -> str:
        return log_named(self.column_text)

    @property
    def timed(self) -> bool:
        return self.timestamps or self.jobs

    @property
    def columns(self) -> Columns:
        return parse(self.column_text)

    @property
    def node_columns(self) -> Columns:
        return parse(self.node_column_text, NODE_FIELDS)

    def check(self) -> None:
        """Raises InputError, for all that can be told without reading a file."""
        faults = {
            "give --pods with one of --nodes and --cluster, or give --snapshot": bool(self.nodes)
            == bool(self.cluster),
            "give only one of --load and --timestamps": self.load and self.timestamps,
            "give only one of --jobs and --timestamps": self.jobs and self.timestamps,
            "priorities matter only with --preempt or --jobs": self.priorities
            and not (self.preempt or self.jobs),
            "--queue and --run-time matter only with --jobs": (self.queues or self.run_time)
            and not self.jobs,
            "--node-columns is for a file of --nodes": self.node_columns and not self.nodes,
            f"--load: expected a share above 0 and up to {MAX_LOAD}, such as 1.3 or 130%": not (
                self.load is None or 0 < self.load <= MAX_LOAD
            ),
            f"--seeds: expected 1 to {MAX_SEEDS}": not 0 < len(self.seeds) <= MAX_SEEDS,
            "--seed: expected 0 to 2^31": self.seeds and not 0 <= self.seeds[0] <= 2**31,
            f"--processes: expected 1 to {MAX_PROCESSES}": not 0 < self.processes <= MAX_PROCESSES,
        }
        if fault := next((cause for cause, holds in faults.items() if holds), None):
            raise InputError(fault)
        parse(self.column_text)

    def as_json(self) -> dict[str, object]:
        """Return those that decide the results, under the options' names."""
        return {
            "cluster": list(self.cluster),
            "columns": self.column_text,
            "nodeColumns": self.node_column_text,
            "load": self.load,
            "timestamps": self.timestamps,
            "jobs": self.jobs,
            "shareGpus": self.share_gpus,
            "preempt": self.preempt,
            "priorities": dict(self.priorities),
            "keepBound": self.keep_bound,
            "seed": self.seeds[0],
            "seeds": len(self.seeds),
            "resample": self.resamples,
            "allAtOnce": self.all_at_once,
            "queues": list(self.queues),
            "runTime": self.run_time and self.run_time.name,
            "measures": list(self.measures),
        }


def by_name(items: Iterable[UserCode | None]) -> dict[str, Any]:
    """Name queues or measures. None is the scheduler's own queue. Raises InputError."""
    named: dict[str, UserCode | None] = {}
    for item in items:
        name = item.name if item else OWN_QUEUE
        if named.setdefault(name, item) != item:
            raise InputError(f"two are named {quote(name)}; rename one or, in Python, give a dict")
    return named


def read_queue(source: object) -> UserCode | None:
    is_own = source is None or (isinstance(source, str) and source.lower() == OWN_QUEUE)
    return None if is_own else UserCode(source)


def read_load(text: str) -> float:
    """Return 0, which `check` refuses, for a text that is no share."""
    form = re.fullmatch(r"\s*(\d*[.,]?\d+)\s*(%?)\s*", text)
    return float(form[1].replace(",", ".")) / (100 if form[2] else 1) if form else 0


def read_priorities(text: str) -> dict[str, int]:
    """Parse --priorities into a priority for each name, which is put in lower case."""
    by_name: dict[str, int] = {}
    for pair in filter(str.strip, re.split("[,;]", text)):
        form = re.fullmatch(r"\s*([^=:]*?)\s*[=:]\s*([+-]?[0-9]{1,10})\s*", pair)
        if not form or form[1].lower() in by_name or not -(2**31) <= int(form[2]) < 2**31:
            cause = f"expected each qos once, with a 32-bit priority, as in {PRIORITIES_EXAMPLE}"
            raise InputError(f"--priorities: {cause}")
        by_name[form[1].lower()] = int(form[2])
    return by_name
