"""--columns: which of a file's columns holds what, and in which unit."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from extender.kube.resources import GPU, PODS, is_counted
from extender.kube.schema import InputError, quote

_BYTES = {"b": 1.0, "bytes": 1.0}
for _power, _letter in enumerate("kmgt", 1):
    _BYTES |= {f"{_letter}b": 1000.0**_power, f"{_letter}i": 1024.0**_power, f"{_letter}ib": 1024.0**_power}
_SECONDS = {"s": 1.0, "ns": 1e-9, "us": 1e-6, "ms": 1e-3, "min": 60.0, "h": 3600.0, "d": 86400.0}
TIMES = ("creation_time", "scheduled_time", "deletion_time")
SPANS = ("duration", "checkpoint_interval", "time_limit")
# What one of each unit is in millicores, thousandths of a GPU, bytes or seconds. The first is the default.
_UNITS: dict[str, Mapping[str, float]] = {
    "cpu": {"cores": 1000, "m": 1, "milli": 1, "%": 10, "core": 1000},
    GPU: {"gpus": 1000, "gpu": 1000, "m": 1, "milli": 1, "%": 10},
    **dict.fromkeys((*TIMES, *SPANS), _SECONDS),
}
_IN_BYTES = ("memory", "ephemeral-storage")
_ALIASES = {
    "sn": "name",
    "gpu": GPU,
    "num_gpu": GPU,
    "cpu_milli": "cpu:m",
    "memory_mib": "memory:mib",
    "ephemeral_storage": "ephemeral-storage",
}
POD_FIELDS = ("name", "gpu_milli", "gpu_spec", "qos", "priority", "app", "job", "workers", *TIMES, *SPANS)
NODE_FIELDS = ("name", "model")

PRESETS = {
    "dlrm": "name=instance_sn,cpu=cpu_request,memory=memory_request:GiB,gpu=gpu_request,app=app_name,"
    "ephemeral-storage=disk_request:GiB,rdma/percent=rdma_request",
    "helios": "name=job_id,cpu=cpu_num:total,gpu=gpu_num:total,workers=node_num,creation_time=submit_time,"
    "scheduled_time=start_time,deletion_time=end_time",
    # Its `interval` is the time to the next job, and no checkpoint's.
    "tiresias": "name=job_id,gpu=num_gpu:total,workers=num_gpu,creation_time=submit_time",
}
LOGS = ("sacct", "swf")  # presets that take more than names and units, and have a reader each


class Column(NamedTuple):
    """One of a file's columns."""

    name: str
    scale: float = 1  # what one of its units is in ours; 0 for Kubernetes quantities
    total: bool = False  # the amount is that of all the job's workers together
    order: str = ""  # of a date: "dmy" or "mdy"
    whole: bool = False  # a fraction is refused, as in openb's own columns
    unit_assumed: bool = False  # --columns named it, and gave no unit


Columns = dict[str, Column]  # by field, or by resource


def column_name(cell: str) -> str:
    return "_".join(cell.lower().replace("-", " ").split())


def parse(text: str, fields: tuple[str, ...] = POD_FIELDS) -> Columns:
    """Read presets and OURS=THEIRS:UNIT items. A later one replaces an earlier. Raises InputError."""
    columns: Columns = {}
    for item in _items(text):
        ours, _, theirs = map(str.strip, item.partition("="))
        if theirs:
            field, *implied = _field(ours, fields).split(":")
            name, *words = theirs.lower().split(":")
            columns[field] = _column(field, column_name(name), [*implied, *map(str.strip, words)])
        elif item.lower() in PRESETS and fields == POD_FIELDS:
            columns |= parse(PRESETS[item.lower()])
        elif item.lower() not in ("openb", *LOGS * (fields == POD_FIELDS)):
            presets = f", or one of {', '.join([*PRESETS, *LOGS])}" * (fields == POD_FIELDS)
            raise InputError(f"{quote(item)}: expected OURS=THEIRS, as in memory=mem:GiB{presets}")
    return columns


def log_named(text: str) -> str:
    """Return the one of LOGS that --columns names, or ""."""
    return next((item.lower() for item in _items(text) if item.lower() in LOGS), "")


def units_of(field: str) -> Mapping[str, float]:
    return _UNITS.get(field, _BYTES if is_counted(field) else {})


def lacks_unit(field: str, column: Column) -> bool:
    """True for a column of memory or storage whose cells must each give their unit."""
    return field in _IN_BYTES and column.unit_assumed and bool(column.scale)


def _items(text: str) -> list[str]:
    return [each.strip() for each in re.split("[,;]", text) if each.strip()]


def _field(word: str, fields: tuple[str, ...]) -> str:
    name = column_name(word)
    if name in (*fields, *_ALIASES, "cpu", "memory"):
        return _ALIASES.get(name, name)
    if is_counted(word) and word != PODS and re.fullmatch(r"[\w./-]+", word):
        return word
    known = ", ".join(("cpu", "memory", "gpu", *fields))
    raise InputError(f"{quote(word)} is none of {known}, nor a resource such as example.com/rdma")


def _column(field: str, name: str, words: list[str]) -> Column:
    is_resource = is_counted(field)
    units = units_of(field)
    changes: dict[str, dict[str, object]] = {unit: {"scale": scale} for unit, scale in units.items()}
    if is_resource:
        changes |= {"quantity": {"scale": 0}, "total": {"total": True}}
    if field in TIMES:
        changes |= {order: {"order": order} for order in ("dmy", "mdy")}
    if unknown := [word for word in words if word not in changes]:
        advice = f"use {', '.join(changes)}" if changes else "it takes none"
        raise InputError(f"{field}: {quote(unknown[0])} is not its unit; {advice}")
    column = Column(name, next(iter(units.values()), 1), unit_assumed=units.keys().isdisjoint(words))
    for word in words:
        column = column._replace(**changes[word])  # type: ignore[arg-type]
    return column
