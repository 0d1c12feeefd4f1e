"""`reprieve simulate` as a function, with its results as data."""

import html
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from extender.kube.schema import InputError
from extender.tools.simulate import comparison, entries, figures, outcomes, report
from extender.tools.simulate.api import Job, Queue
from extender.tools.simulate.entries import Entry, Source
from extender.tools.simulate.notes import notes
from extender.tools.simulate.settings import Settings, by_name, read_load, read_priorities, read_queue
from extender.tools.simulate.user_code import UserCode

File = str | PathLike[str]
Item = Source | PathLike[str] | Entry
QueueItem = Queue | Callable[[], Queue] | File | None
Measure = Callable[[Sequence[Job]], float] | File
Rows = list[dict[str, Any]]


class Results:
    """What `simulate` returns. `pandas.DataFrame` takes each list of rows as it is."""

    def __init__(self, results: comparison.Results, with_outcomes: bool) -> None:
        self._results, self._with_outcomes = results, with_outcomes

    @property
    def notes(self) -> list[str]:
        """What was assumed, rounded or left out."""
        return notes(self._results)

    def rows(self) -> Rows:
        """A row for each run and seed, with `run`, `seed`, `args.NAME` of a sweep, and each measure."""
        reader = figures.Reader(self._results)
        return list(figures.flat_rows(self._results, lambda replay: [reader.final(replay)]))

    def differences(self) -> Rows:
        """A row for each run and `measure`: its `mean` difference from the `baseline`, `low` and `high`.

        Those are the ends of the 95% confidence interval, over pairs of replays with one seed.
        """
        if len(self._results.settings.seeds) < 2:
            raise InputError("a confidence interval takes several samples; give simulate() seeds=10")
        return list(figures.difference_rows(self._results))

    def curves(self) -> Rows:
        """As `rows`, at some 50 moments of each replay, with `time`, `arrived` and `load`."""
        return list(figures.flat_rows(self._results, figures.Reader(self._results).curve))

    def outcomes(self) -> Rows:
        """A row for each run, seed and pod, as --outcomes writes."""
        if not self._with_outcomes:
            raise InputError("the pods' outcomes were not kept; give simulate() outcomes=True")
        return list(outcomes.rows(self._results))

    def json(self) -> dict[str, Any]:
        """What `-o json` prints."""
        return figures.as_json(self._results)

    def html(self) -> str:
        """The page that --html writes."""
        from extender.tools.simulate.page import page  # matplotlib is slow to import

        return page(self._results)

    def __repr__(self) -> str:
        return report.as_text(self._results)

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre; overflow-x: auto">{html.escape(repr(self))}</pre>'


def sweep(plugin: Source | PathLike[str], /, **values: Iterable[object]) -> list[Entry]:
    """Return an item to compare for each combination of these values of a plugin's arguments."""
    if single := [
        key for key, each in values.items() if isinstance(each, str) or not isinstance(each, Iterable)
    ]:
        raise InputError(f"{single[0]}: give a list of values")
    return entries.sweep(_entry(plugin).source, {key: list(each) for key, each in values.items()})


def simulate(
    compare: Item | Iterable[Item] | Mapping[str, Item] = entries.DEFAULT_ENTRIES,
    *,
    nodes: File | None = None,
    pods: File | None = None,
    snapshot: File | None = None,
    cluster: str | Iterable[str] = (),
    columns: str | Mapping[str, str] = "",
    node_columns: str | Mapping[str, str] = "",
    load: float | str | None = None,
    share_gpus: bool = False,
    timestamps: bool = False,
    jobs: bool = False,
    preempt: bool = False,
    priorities: str | Mapping[str, int] = "",
    keep_bound: bool = False,
    seed: int = 0,
    seeds: int = 1,
    processes: int = 1,
    outcomes: bool = False,
    resample: bool | None = None,
    baseline: str = "",
    all_at_once: bool = False,
    queues: QueueItem | Iterable[QueueItem] | Mapping[str, QueueItem] = (),
    run_time: Callable[[Job], float] | File | None = None,
    measures: Measure | Iterable[Measure] | Mapping[str, Measure] = (),
) -> Results:
    """Replay a workload under each item of `compare`. The other arguments are `reprieve simulate`'s options.

    An item is a function, a plugin's name, a policy file, "stock", or an item of a `sweep`. A function with
    no decorator is a scorer. A dict gives the items their names.
    Raises ValueError for bad input, PluginError if a plugin fails, and ImportError without the extra `tools`.
    """
    if not (pod_file := pods or snapshot) or (snapshot and (nodes or pods)):
        raise InputError("give pods with one of nodes and cluster, or give snapshot")
    settings = Settings(
        pods=Path(pod_file),
        nodes=Path(node_file) if (node_file := nodes or snapshot) else None,
        cluster=[cluster] if isinstance(cluster, str) else list(cluster),
        column_text=_pairs(columns),
        node_column_text=_pairs(node_columns),
        load=read_load(load) if isinstance(load, str) else load and float(load),
        timestamps=timestamps,
        jobs=jobs,
        share_gpus=share_gpus,
        preempt=preempt,
        priorities=read_priorities(_pairs(priorities)),
        keep_bound=keep_bound,
        seeds=range(seed, seed + seeds),
        processes=processes,
        resample=resample,
        baseline=baseline,
        all_at_once=all_at_once,
        queues=_named(queues, read_queue),
        run_time=None if run_time is None else UserCode(_source(run_time)),
        measures=_named(measures, UserCode),
    )
    settings.check()
    return Results(comparison.compare(settings, _entries(compare), outcomes), outcomes)


def _source(item: object) -> object:
    return fspath(item) if isinstance(item, PathLike) else item


def _named(items: object, read: Callable[[object], UserCode | None]) -> dict[str, Any]:
    if isinstance(items, Mapping):
        return {str(name): read(_source(each)) for name, each in items.items()}
    several = items if isinstance(items, Iterable) and not isinstance(items, str) else [items] * bool(items)
    return by_name(read(_source(each)) for each in several)


def _pairs(value: str | Mapping[str, object]) -> str:
    return value if isinstance(value, str) else ",".join(f"{key}={each}" for key, each in value.items())


def _entries(compare: Item | Iterable[Item] | Mapping[str, Item]) -> list[Entry]:
    if isinstance(compare, Mapping):
        found = [each._replace(title=title) for title, item in compare.items() for each in _entries(item)]
    elif isinstance(compare, str | Entry) or not isinstance(compare, Iterable):
        found = [_entry(compare)]
    else:
        found = [each for item in compare for each in _entries(item)]  # so a sweep needs no * before it
    if not found:
        raise InputError("there is nothing to compare")
    return found


def _entry(item: Item) -> Entry:
    if isinstance(item, Entry):
        return item
    if isinstance(item, PathLike):
        return Entry(str(Path(item)))
    if not (isinstance(item, str) or callable(item)):
        raise InputError(f"cannot compare {item!r}; give a function, a plugin's name or a policy file")
    return Entry(item)
