"""CSV files of nodes and pods, as records. Without --columns, their columns are those of the openb trace."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from extender.cache.shared_gpus import WHOLE
from extender.kube.incoming import Incoming
from extender.kube.node import Node
from extender.kube.placement import Placement
from extender.kube.pod import Pod
from extender.kube.quantity import thousandths
from extender.kube.resources import DEFAULT_REQUESTS, GPU, MAX_AMOUNT, PODS, Resources, is_counted
from extender.kube.schema import MAX_ANNOTATION, InputError, Labels, quote
from extender.model.scoring_config import HOSTNAME
from extender.tools.simulate import sacct, swf, times
from extender.tools.simulate.batch import Site
from extender.tools.simulate.columns import (
    POD_FIELDS,
    PRESETS,
    SPANS,
    TIMES,
    Column,
    Columns,
    lacks_unit,
    parse,
    units_of,
)
from extender.tools.simulate.settings import Settings
from extender.tools.simulate.sheet import Row, Sheet
from extender.tools.simulate.trace import MAX_PODS, Arrival

PODS_PER_NODE = 110  # the kubelet's default
MAX_GPUS = 1_000_000
MAX_GPUS_OF_POD = 512  # one that asks for 1000 has its gpu_milli in the wrong column
MAX_WORKERS = 10_000
DEFAULT_PRIORITIES = {"ls": 1000, "guaranteed": 1000, "burstable": 100, "be": 0}
ANYWHERE = Placement((), None, [], [])

_AMOUNTS = {"cpu": Column("cpu_milli", whole=True), "memory": Column("memory_mib", 2**20, whole=True)}
_NODES = {"name": Column("sn"), **_AMOUNTS, GPU: Column("gpu", WHOLE, whole=True)}
_PODS = {"name": Column("name"), **_AMOUNTS, GPU: Column("num_gpu", WHOLE, whole=True)}
_LABELS = ("app", "job", "qos")
_NOT_ANNOTATIONS = ("gpu_milli", "gpu_spec", "qos", "pod_phase", *TIMES)


class Pods(NamedTuple):
    """What a file of pods holds."""

    arrivals: list[Arrival]
    rounded_up: int  # how many ask for a part of a GPU that they cannot get
    notes: list[str]


def read_nodes(path: Path, mapped: Columns) -> list[Node]:
    sheet, nodes = Sheet(path), []
    columns = _columns(sheet, _NODES, mapped, ["model"])
    known = {each.name for each in columns.values()}
    for name, row in _named_rows(sheet.rows(), columns):
        amounts = _amounts(row, columns, 1, MAX_GPUS)
        amounts[GPU] = amounts.get(GPU, 0) // WHOLE
        extras = _extras(row, known)
        labels = dict(extras) | {HOSTNAME: name} | dict(_labels(row, columns, ["model"]))
        allocatable = as_resources(amounts, PODS_PER_NODE)
        nodes.append(Node(name, tuple(sorted(labels.items())), allocatable, (), False, (), extras))
    return nodes


def read_pods(path: Path, settings: Settings, nodes: Sequence[Node] = ()) -> Pods:
    sheet, mapped = Sheet(path), settings.columns
    if settings.log:
        read = sacct.read if settings.log == "sacct" else swf.read
        log = read(sheet, Site.of(nodes) if nodes else Site(), [each.name for each in mapped.values()])
        return _PodReader(sheet, log.columns | mapped, settings).read(log.rows, log.counts)
    # In a plain openb file, a column with one of these names could mean anything.
    unasked = [] if mapped or settings.jobs else ["workers", *SPANS]
    if not settings.queues:  # nothing else looks at it
        unasked.append("time_limit")
    try:
        columns = _columns(sheet, _PODS, mapped, [each for each in POD_FIELDS if each not in unasked])
    except InputError as error:
        raise InputError(f"{error}{'' if mapped else _hint(sheet)}") from None
    counts: Counter[str] = Counter()
    return _PodReader(sheet, columns, settings).read(sacct.without_steps(sheet, counts), counts)


def as_resources(amounts: Mapping[str, int], pods: int) -> Resources:
    return tuple(sorted((name, amount) for name, amount in {PODS: pods, **amounts}.items() if amount))


class _PodReader:
    """Reads the rows of one file of pods, and counts what a note should mention."""

    def __init__(self, sheet: Sheet, columns: Columns, settings: Settings) -> None:
        self._sheet, self._columns, self._settings = sheet, columns, settings
        self._dated = tuple(columns[each].name for each in TIMES if each in columns)
        self._known = {*_NOT_ANNOTATIONS, *(columns[each].name for each in _PODS if each in columns)}
        self._counts: Counter[str] = Counter()
        self._first_line = 0  # of the rows
        self._priority = self._priority_column()
        if settings.timed:
            self._require("creation_time")
            self._require("deletion_time", "duration")

    def read(self, rows: Iterable[Row], counts: Mapping[str, int]) -> Pods:
        """counts: by the text of a note, once the rows have been read."""
        arrivals = [self._arrival(name, row) for name, row in _named_rows(rows, self._columns)]
        if not arrivals:
            raise InputError("has no job that ran")
        if sum(each.workers for each in arrivals) > MAX_PODS:
            raise InputError(f"its jobs have more than {MAX_PODS:,} workers")
        timed = self._from_the_start(arrivals) if self._settings.timed else arrivals
        notes = [f"{text}: {count:,}." for text, count in counts.items() if count]
        return Pods(timed, self._counts["rounded up"], [*notes, *self._notes()])

    def _require(self, *any_of: str) -> None:
        if self._columns.keys().isdisjoint(any_of):
            cause = f"the header lacks {' or '.join(any_of)}; name a column for it with --columns"
            raise InputError(f"line {self._sheet.header_line}: {cause}")

    def _priority_column(self) -> Column | None:
        settings, columns = self._settings, self._columns
        if settings.preempt or settings.priorities:
            self._require("qos", "priority")
            first, second = ("qos", "priority") if settings.priorities else ("priority", "qos")
            return columns.get(first) or columns[second]
        return columns.get("priority") if settings.jobs or "priority" in settings.columns else None

    def _arrival(self, name: str, row: Row) -> Arrival:
        self._first_line = self._first_line or row.line
        workers = row.whole(self._columns["workers"].name, MAX_WORKERS) if "workers" in self._columns else 1
        workers = max(workers, 1)  # a job that never ran has no nodes
        amounts = _amounts(row, self._columns, workers, MAX_GPUS_OF_POD)
        amounts[GPU] = self._gpus(row, amounts.get(GPU, 0))
        pod = Pod(
            f"default/{name}",
            "default",
            name,
            labels=_labels(row, self._columns, _LABELS),
            annotations=_extras(row, self._known),
            priority=self._priority_of(row),
            requests=as_resources(amounts, 1),
            default_requests=tuple(each for each in DEFAULT_REQUESTS if not amounts.get(each[0])),
            ready=True,
        )
        arrival = Arrival(Incoming(pod, True, _placement(self._text(row, "gpu_spec")), ()), workers=workers)
        return self._timed(arrival, row) if self._settings.timed else arrival

    def _text(self, row: Row, field: str) -> str:
        return row.text(self._columns[field].name) if field in self._columns else ""

    def _gpus(self, row: Row, amount: int) -> int:
        """Take thousandths. Return them where GPUs are shared, and whole GPUs otherwise."""
        devices, is_part = -(-amount // WHOLE), bool(amount % WHOLE)
        if self._text(row, "gpu_milli") and (share := row.whole(self._columns["gpu_milli"].name, WHOLE)):
            if GPU in self._columns and not amount:
                cause = f"asks for a share of a GPU, and {self._columns[GPU].name} for none"
                raise row.error(self._columns["gpu_milli"].name, cause)
            devices, amount, is_part = max(devices, 1), share, share < WHOLE
        if self._settings.share_gpus and devices == 1:
            return amount
        self._counts["rounded up"] += is_part
        return devices * (WHOLE if self._settings.share_gpus else 1)

    def _priority_of(self, row: Row) -> int:
        if not self._priority:
            return 0
        column, by_name = self._priority.name, self._settings.priorities or DEFAULT_PRIORITIES
        if (text := row.text(column)).lower() in by_name:
            self._counts["assumed"] += 1
            return by_name[text.lower()]
        if self._priority != self._columns.get("priority") or text[:1].isalpha():
            raise row.error(column, f"{quote(text)} has no priority; add it to --priorities")
        size = row._replace(cells={column: text.removeprefix("-") or "0"}).whole(column, 2**31 - 1)
        return -size if text.startswith("-") else size

    def _timed(self, arrival: Arrival, row: Row) -> Arrival:
        created, scheduled, deleted = (
            times.moment(row, self._columns.get(each), self._dated) for each in TIMES
        )
        duration, interval, limit = (times.span(row, self._columns.get(each)) for each in SPANS)
        for field, earlier in (("creation_time", created), ("scheduled_time", scheduled)):
            matters = field == "creation_time" or (self._settings.jobs and duration is None)
            if matters and deleted is not None and earlier is not None and deleted < earlier:
                raise row.error(self._columns["deletion_time"].name, f"is before {self._columns[field].name}")
        if duration is None and deleted is not None and scheduled is not None:
            duration = deleted - scheduled
        return arrival._replace(
            created=created, deleted=deleted, duration=duration, checkpoint=interval or 0, time_limit=limit
        )

    def _from_the_start(self, arrivals: list[Arrival]) -> list[Arrival]:
        """Give the pods that have no creation time the trace's first, and each job a duration."""
        if all(each.created is None for each in arrivals):
            raise InputError(f"line {self._first_line}: {self._columns['creation_time'].name}: is empty")
        start = min(time for each in arrivals for time in (each.created, each.deleted) if time is not None)

        def completed(arrival: Arrival) -> Arrival:
            created = start if arrival.created is None else arrival.created
            life = None if arrival.deleted is None else arrival.deleted - created
            choices = (arrival.duration, life) if self._settings.jobs else (life, arrival.duration)
            duration = next((each for each in choices if each is not None), None)
            self._counts.update({"early": arrival.created is None, "endless": duration is None})
            if self._settings.jobs:
                return arrival._replace(created=created, deleted=None, duration=duration)
            ends = arrival.deleted if life is not None or duration is None else created + duration
            return arrival._replace(created=created, deleted=ends, duration=None)

        return list(map(completed, arrivals))

    def _notes(self) -> Iterator[str]:
        if self._counts["assumed"] and self._priority:
            by_name = self._settings.priorities or DEFAULT_PRIORITIES
            assumed = ", ".join(f"{name} {priority}" for name, priority in by_name.items())
            yield f"These priorities were assumed from {self._priority.name}: {assumed}."
        if lacked := [name for name in ("cpu", "memory", GPU) if name not in self._columns]:
            yield f"The pods ask for no {' or '.join(lacked)}, since no column is named for that."
        if early := self._counts["early"]:
            yield f"Rows with no creation time, which arrive when the trace begins: {early:,}."
        if self._settings.jobs and (endless := self._counts["endless"]):
            yield f"Jobs with no duration or deletion time, which never finish: {endless:,}."


def _columns(sheet: Sheet, usual: Columns, mapped: Columns, optional: Sequence[str]) -> Columns:
    """Find the header. With no mapping the usual columns are required; with one, only those that it names."""
    columns = {each: Column(each) for each in optional} | usual | mapped
    often_empty = ("model", "scheduled_time", "deletion_time", *SPANS)
    sheet.find_header(
        list(dict.fromkeys(each.name for each in (mapped or usual).values())),
        [columns[each].name for each in often_empty if each in columns],
    )
    taken = {each.name for each in mapped.values()}
    columns = {
        field: each
        for field, each in columns.items()
        if field in mapped or (each.name in sheet.header and each.name not in taken)
    }
    if not any(map(is_counted, columns)) and "gpu_milli" not in columns:
        raise InputError("no column holds a resource; name one for cpu, memory or gpu")
    return columns


def _hint(sheet: Sheet) -> str:
    for name in PRESETS:
        with suppress(InputError):
            sheet.find_header([each.name for each in parse(name).values()])
            return f". It looks like a {name} trace: add --columns {name}"
    with suppress(InputError):
        sheet.find_header(["jobid", "submit"])
        return ". It looks like Slurm's accounting: add --columns sacct"
    with suppress(InputError):
        next(swf.rows(sheet))
        return ". It looks like the Standard Workload Format: add --columns swf"
    return ". For other columns, see --columns"


def _named_rows(rows: Iterable[Row], columns: Columns) -> Iterator[tuple[str, Row]]:
    """Yield each row with its name, which must be unique. With no column for it, the name is a number."""
    column, lines = columns["name"].name if "name" in columns else "", dict[str, int]()
    for number, row in enumerate(rows, 1):
        name = row.text(column) if column else str(number)
        if not (name and name.isprintable() and len(name) <= MAX_ANNOTATION):
            cause = f"{quote(name)} is not a name of up to {MAX_ANNOTATION} printable characters"
            raise row.error(column, cause if name else "is empty")
        if name.lower().rstrip(":") in ("total", "totals", "grand total", "sum"):
            raise row.error(column, f"{quote(name)} looks like a row of totals; remove it, or rename it")
        if lines.setdefault(name, row.line) != row.line:
            raise row.error(column, f"{quote(name)} is also on line {lines[name]}")
        yield name, row


def _amounts(row: Row, columns: Columns, workers: int, most_gpus: int) -> dict[str, int]:
    """Return one worker's amounts in the scheduler's units, but GPUs in thousandths."""
    amounts = {}
    for resource, column in columns.items():
        if not is_counted(resource):
            continue
        most, name = most_gpus * WHOLE if resource == GPU else MAX_AMOUNT, column.name
        if (own := row.with_own_unit(name, units_of(resource))) is not None:
            amount = own
        elif lacks_unit(resource, column):
            raise row.error(name, f"{resource} needs a unit, in the cell or as in {resource}={name}:GiB")
        elif column.whole:
            amount = row.whole(name, int(most // column.scale)) * column.scale
        elif column.scale:
            amount = row.number(name) * column.scale
        else:
            try:
                amount = thousandths(row.text(name)) / (1 if resource in ("cpu", GPU) else 1000)
            except ValueError as error:
                raise row.error(name, str(error)) from None
        amounts[resource] = math.ceil(round(amount, 6))  # 0.07 * 100 > 7
        if column.total:
            each, rest = divmod(amounts[resource], workers)
            # A millicore or a byte more than the total could keep out a job that fits exactly.
            amounts[resource] = each if each and resource in ("cpu", "memory") else each + bool(rest)
        if amounts[resource] > most:
            raise row.error(name, f"{quote(row.text(name))} is too much {resource}; is its unit right?")
    return amounts


def _labels(row: Row, columns: Columns, fields: Sequence[str]) -> Labels:
    return tuple(
        (each, text) for each in fields if each in columns and (text := row.text(columns[each].name))
    )


def _extras(row: Row, known: Collection[str]) -> Labels:
    return tuple(sorted((column, text) for column, text in row.cells.items() if text and column not in known))


def _placement(spec: str) -> Placement:
    """Turn gpu_spec, which lists GPU models as in T4|V100M16, into a node affinity."""
    if not spec:
        return ANYWHERE
    models = [model.strip() for model in spec.split("|")]
    return ANYWHERE._replace(
        terms=[{"matchExpressions": [{"key": "model", "operator": "In", "values": models}]}]
    )
