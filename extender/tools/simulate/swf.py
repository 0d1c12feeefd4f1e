"""--columns swf: the Standard Workload Format of the Parallel Workloads Archive, version 2.2."""

import re
from collections.abc import Iterable, Iterator

from extender.kube.schema import InputError, quote
from extender.tools.simulate.batch import BatchLog, Site
from extender.tools.simulate.columns import Column
from extender.tools.simulate.sheet import MAX_ROWS, Row, Sheet

FIELDS = (
    *("job", "submit", "wait", "run", "processors", "cpu_time", "used_memory"),
    *("requested_processors", "requested_time", "requested_memory", "status", "user", "group"),
    *("executable", "queue", "partition", "preceding_job", "think_time"),
)
_PARTS = ("2", "3", "4")  # statuses of the stretches of a job that was swapped out. It has a row of its own
_CANCELLED = "5"
_NUMBER = re.compile(r"-1(?:\.0*)?|[0-9]{1,15}(?:\.[0-9]*)?(?:[eE][-+]?0?[0-9])?")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")


def read(sheet: Sheet, site: Site, required: Iterable[str]) -> BatchLog:
    """required: the columns that the user named. Raises InputError."""
    if unknown := [each for each in required if each not in FIELDS]:
        raise InputError(f"{quote(unknown[0])} is not a field of SWF; use {', '.join(FIELDS)}")
    named = {"name": "job", "creation_time": "submit", "duration": "run", "time_limit": "requested_time"}
    log = BatchLog(site, {field: Column(name) for field, name in named.items()})
    for row in rows(sheet):
        cpus = _amount(row, "processors") or _amount(row, "requested_processors")
        has_run = row.text("run") and (_amount(row, "run") or row.text("status") != _CANCELLED)
        if row.text("status") in _PARTS:
            log.counts["Rows for a part of a job, which were left out"] += 1
        elif not (cpus and has_run):
            log.counts["Jobs with no run time or no processors, which were left out"] += 1
        else:
            kilobytes = _amount(row, "requested_memory") or _amount(row, "used_memory")  # for each processor
            log.add(row, workers=site.workers_for(cpus), cpus=cpus, memory=1024 * kilobytes * cpus)
    return log


def rows(sheet: Sheet) -> Iterator[Row]:
    """Yield each line of numbers. A value that is not known, which SWF writes as -1, is an empty cell."""
    count = 0
    for line, text in enumerate(sheet.lines(), 1):
        written = _cells(text)
        cells = [each.replace(",", ".").replace("\u2212", "-") for each in written]
        numbers = [each for each in cells if _NUMBER.fullmatch(each)]
        is_title = not count and 2 * len(numbers) <= len(FIELDS) and len(numbers) < len(cells)
        if not cells or is_title:
            continue
        if len(cells) != len(FIELDS):
            raise InputError(f"line {line}: has {len(cells)} fields, and SWF has {len(FIELDS)}")
        for field, cell, original in zip(FIELDS, cells, written, strict=True):
            if cell not in numbers:
                raise InputError(f"line {line}: {field}: {quote(cell)} is not -1, nor a number of 0 or more")
            # SWF's own point marks decimals. A spreadsheet that writes semicolons may mean thousands by it.
            if _THOUSANDS.fullmatch(original) and ("," in original or ";" in text):
                cause = f"{quote(original)} could have thousands or decimals; save it as plain digits"
                raise InputError(f"line {line}: {field}: {cause}")
        if (count := count + 1) > MAX_ROWS:
            raise InputError(f"has more than {MAX_ROWS:,} rows")
        yield Row(line, dict(zip(FIELDS, map(_plain, cells), strict=True)), sheet)
    if not count:
        raise InputError(f"has no line of {len(FIELDS)} numbers, as SWF has for each job")


def _cells(line: str) -> list[str]:
    """Split at white space, or at the separator that a spreadsheet wrote. A comment has no cells."""
    text = line.replace('"', "").strip()
    if text.startswith((";", "#")):
        return []
    if len(text.split()) < len(FIELDS) and not re.search(r"[;|\t]", text):
        return text.replace(",", " ").split()
    return [each.strip(",") for each in re.split(r"[;|\s]+", text) if each.strip(",")]


def _plain(cell: str) -> str:
    """Six decimals, since a reader of CSV cells could take three for thousands."""
    value = float(cell)
    return "" if value < 0 else str(int(value)) if value.is_integer() else f"{value:.6f}"


def _amount(row: Row, field: str) -> float:
    return float(row.text(field) or 0)
