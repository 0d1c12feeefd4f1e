"""--columns sacct: Slurm's accounting, as rows of jobs."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from extender.kube.schema import InputError, quote
from extender.tools.simulate import times
from extender.tools.simulate.batch import BatchLog, Site
from extender.tools.simulate.columns import Column
from extender.tools.simulate.sheet import Row, Sheet

EXPORT = "sacct --allusers --parsable2 --format JobID,Submit,Start,End,Elapsed,Timelimit,AllocTRES,State"
_IDS = ("jobid", "jobidraw")
_TRES = ("alloctres", "reqtres")
_CPUS = ("alloccpus", "ncpus", "reqcpus")
_NODES = ("nnodes", "allocnodes", "reqnodes")
# A job, a task of an array or a part of a heterogeneous job, then its step. A spreadsheet may write a comma.
_STEP = re.compile(r"([0-9]+(?:[_+][0-9]+)?)[.,](\S+)")
_CUT_ID = re.compile(r"[0-9][0-9_+]*\+")
_NAMED_STEPS = ("batch", "extern", "interactive")
_SIZE = re.compile(r"([0-9]{1,15}(?:[.,][0-9]{1,9})?) ?(?:([kmgtp])(?:i?b)?)?([cn?]?)", re.IGNORECASE)
_GRES_GPUS = re.compile(r"\bgpu(?::[^:,]+)?:([0-9]{1,9})\b", re.IGNORECASE)  # gpu:2, or gpu:MODEL:2
_NOT_ENDED = ("running", "suspended")
_INTERRUPTED = ("requeued", "node_fail", "preempted", "resizing")  # after these a job may run again


def without_steps(sheet: Sheet, counts: Counter[str], *, is_slurms: bool = False) -> Iterator[Row]:
    """Yield a file's rows, but for Slurm's steps, which run within their job's allocation."""
    column = _first(sheet, _IDS)
    ids = {row.text(column) for row in sheet.rows()} if column and not is_slurms else set()
    for row in sheet.rows():
        if _CUT_ID.fullmatch(row.text(column)):  # it may be a step, or one of several tasks
            raise _cut_short(row, column)
        step = _STEP.fullmatch(row.text(column))
        # Other batch systems put a point in the ID of a job.
        if step and (is_slurms or step[1] in ids or step[2].lower() in _NAMED_STEPS):
            counts["Steps of Slurm jobs, which were left out"] += 1
        else:
            yield row


def read(sheet: Sheet, site: Site, required: Iterable[str]) -> BatchLog:
    """required: the columns that the user named. Raises InputError."""
    try:
        sheet.find_header(["submit", *required])
        for any_of in (_IDS, (*_TRES, *_CPUS), ("elapsed", "elapsedraw", "end")):
            if not _first(sheet, any_of):
                raise InputError(f"line {sheet.header_line}: the header lacks {' or '.join(any_of)}")
        if not _first(sheet, ("elapsed", "elapsedraw", "start")):
            raise InputError(f"line {sheet.header_line}: the header lacks elapsed or start")
    except InputError as error:
        raise InputError(f"{str(error).partition('; ')[0]}; export it with {EXPORT}") from None
    named = {
        "name": Column(_first(sheet, _IDS)),
        "creation_time": Column("submit", unit_assumed=True),
        "scheduled_time": Column("start", unit_assumed=True),
        "deletion_time": Column("end", unit_assumed=True),
        "duration": Column(_first(sheet, ("elapsedraw", "elapsed"))),
        "time_limit": Column("timelimit") if "timelimit" in sheet.header else Column("timelimitraw", 60),
        "qos": Column("qos"),
    }
    columns = {field: each for field, each in named.items() if each.name and each.name in sheet.header}
    log = BatchLog(site, columns)
    seen: set[tuple[str, ...]] = set()
    for row in without_steps(sheet, log.counts, is_slurms=True):
        if (cells := tuple(row.cells.values())) in seen:
            log.counts["Rows that repeat an earlier one, which were left out"] += 1
        elif _never_started(row, columns.get("duration")):
            log.counts["Jobs that never started, which were left out"] += 1
        else:
            _add(log, row)
        seen.add(cells)
    _number_earlier_runs(log)
    return log


def _number_earlier_runs(log: BatchLog) -> None:
    """--duplicates gives each run of a job a row. Each held its nodes, so each is a job of its own."""
    column = log.columns["name"].name
    rows_of, numbers = Counter(row.text(column) for row in log.rows), Counter[str]()
    for i, row in enumerate(log.rows):
        if rows_of[name := row.text(column)] > 1 and row.text("state").lower() in _INTERRUPTED:
            numbers[name] += 1
            log.rows[i] = row._replace(cells={**row.cells, column: f"{name}#{numbers[name]}"})
            log.counts["Interrupted runs of jobs that ran more than once, which are jobs of their own"] += 1


def _first(sheet: Sheet, columns: Iterable[str]) -> str:
    return next((each for each in columns if each in sheet.header), "")


def _cut_short(row: Row, column: str) -> InputError:
    """In fixed widths, sacct ends a cell that is too long with a plus."""
    return row.error(column, f"{quote(row.text(column))} is cut short; export it with --parsable2")


def _never_started(row: Row, elapsed: Column | None) -> bool:
    state = row.text("state").lower()
    if state == "pending" or ("start" in row.cells and times.is_nothing(row.text("start"))):
        return True
    # Older versions give a job that was cancelled in the queue that moment as its start.
    has_nothing = row.text("alloccpus") == "0" or row.cells.get("alloctres") == ""
    return bool(elapsed) and not times.span(row, elapsed) and (has_nothing or state.startswith("cancelled"))


def _add(log: BatchLog, row: Row) -> None:
    column = next((each for each in _TRES if row.text(each)), "")
    for needed in (
        column or "allocgres",
        *(each.name for each in log.columns.values() if each.name != "qos"),
    ):
        if row.text(needed).endswith("+"):
            raise _cut_short(row, needed)
    tres = _tres(row, column)
    cpus = _size(row, column, tres["cpu"]) if "cpu" in tres else _count(row, _CPUS)
    if not cpus:
        raise row.error(column or _first(row.sheet, (*_CPUS, *_TRES)), "gives the job no CPUs")
    nodes = _size(row, column, tres["node"]) if "node" in tres else _count(row, _NODES)
    workers = round(nodes) or log.site.workers_for(cpus)
    memory = 0.0
    if "mem" in tres:
        memory = _size(row, column, tres["mem"], bare=2**20)
    elif text := row.text("reqmem"):
        # Up to Slurm 20.11 it is for each core or each node. Since then it is for the whole job.
        copies = {"c": cpus, "n": workers}.get(text[-1].lower(), 1)
        memory = _size(row, "reqmem", text, bare=2**20) * copies
    # A site may count GPUs in all, by model, or both.
    by_model = [text for name, text in tres.items() if name.startswith("gres/gpu:")]
    gpus = sum(_size(row, column, each) for each in ([tres["gres/gpu"]] if "gres/gpu" in tres else by_model))
    gpus = gpus or sum(map(int, _GRES_GPUS.findall(row.text("allocgres"))))
    if row.text("state").lower() in _NOT_ENDED or ("end" in row.cells and times.is_nothing(row.text("end"))):
        has_elapsed = "duration" in log.columns
        log.counts["Jobs that had not ended, which run for as long as they had so far"] += has_elapsed
    log.add(row, workers=workers, cpus=cpus, memory=memory, gpus=gpus)


def _tres(row: Row, column: str) -> dict[str, str]:
    """Read a cell such as cpu=8,gres/gpu=2,mem=16G,node=1."""
    text = row.text(column)
    pairs = [each.partition("=") for each in text.lower().split(",") if each.strip()]
    if not all(value for _, _, value in pairs):
        raise row.error(column, f"{quote(text)} is not a list such as cpu=8,mem=16G,node=1")
    return {name.strip(): value.strip() for name, _, value in pairs}


def _count(row: Row, columns: Iterable[str]) -> float:
    """Read the first of these columns that has a count above 0."""
    for column in filter(row.text, columns):
        text = row.text(column)
        if count := _size(row, column, text) if text[-1].isalpha() else row.whole(column, 10**9):
            return count
    return 0


def _size(row: Row, column: str, text: str, bare: int = 1) -> float:
    """Slurm's K, M, G, T and P are powers of 1,024, for counts too. bare: the unit where it gives none."""
    form = _SIZE.fullmatch(text)
    if not form or re.fullmatch(r"[0-9]+,[0-9]{3}", form[1]):
        raise row.error(column, f"{quote(text)} is not an amount such as 8, 16G or 4000Mc")
    unit: int = 1024 ** ("kmgtp".index(form[2].lower()) + 1) if form[2] else bare
    return float(form[1].replace(",", ".")) * unit
