"""The results as data: the JSON of a report, and flat rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

import numpy as np

from extender.cache.shared_gpus import WHOLE
from extender.kube.resources import GPU
from extender.kube.schema import printable
from extender.tools.simulate.comparison import Results
from extender.tools.simulate.intervals import CONFIDENCE, paired
from extender.tools.simulate.measures import JobTimes, State, Totals, reported_resources
from extender.tools.simulate.notes import notes
from extender.tools.simulate.replay import Replayed
from scoring.arrays import Bools, Floats

FORMAT = 1
Figures = dict[str, Any]  # numbers or None, and mappings of those
STATISTICS = ("mean", "median", "p99")


class Reader:
    """Gives a comparison's measures their public names and units."""

    def __init__(self, results: Results) -> None:
        self._trace = trace = results.trace
        self.resources, self.scarcest, self._capacity = (
            reported_resources(trace),
            trace.scarcest(),
            trace.capacity(),
        )
        self._has_queues = any(run.queue for run in results.runs)
        # Those of the whole trace, since a sample may lack one.
        self._priorities = sorted({each.incoming.pod.priority for each in trace.arrivals}, reverse=True)
        self.has_gangs = trace.pods > len(trace.arrivals)

    def at(self, state: State, totals: Totals) -> Figures:
        resources = {name: WHOLE if name == GPU and self._trace.shares else 1 for name in self.resources}
        return {
            "placed": totals.placed,
            "unplaced": totals.arrived - totals.placed,
            "allocated": {name: state.allocated[name] / unit for name, unit in resources.items()},
            "allocation": {name: state.allocated[name] / self._capacity[name] for name in resources},
            "strandedGpus": state.stranded_gpus,
            "nodesUsed": state.nodes_used,
            "victims": totals.victims,
            "workLost": {name: totals.work_lost.get(name, 0.0) / unit for name, unit in resources.items()},
            **({"cutShort": totals.cut_short} if self._trace.timed and not self._trace.jobs else {}),
        }

    def final(self, replay: Replayed) -> Figures:
        figures = self.at(replay.state, replay.totals)
        if self._trace.timed:
            figures["utilisation"] = self._shares(replay.running)
        if self._trace.timed and self.has_gangs:
            figures["heldIdle"] = self._shares(replay.idle)
        if self.has_gangs:
            figures["partlyBound"] = replay.partly_bound
        if self._has_queues:
            figures["suspensions"] = replay.totals.suspensions
        if replay.measures:
            figures["measures"] = replay.measures
        if times := replay.times:
            figures["makespan"] = replay.span
            figures["jobs"] = _jobs(times, np.ones(len(times.priority), np.bool_))
            figures["jobsByPriority"] = {
                str(each): _jobs(times, times.priority == each) for each in self._priorities
            }
        return figures

    def _shares(self, amounts: Mapping[str, float]) -> Figures:
        return {name: amounts.get(name, 0) / self._capacity[name] for name in self.resources}

    def curve(self, replay: Replayed) -> list[Figures]:
        start, capacity = replay.points[0].time, max(self._capacity[self.scarcest], 1)
        return [
            {"time": time - start, "arrived": totals.arrived, "load": totals.asked / capacity}
            | self.at(state, totals)
            for time, state, totals in replay.points
        ]


def _jobs(times: JobTimes, which: Bools) -> Figures:
    waited, completion = (each[which & ~np.isnan(each)] for each in (times.waited, times.completion))
    return {
        "count": int(which.sum()),
        "finished": len(completion),
        "stillWaiting": int(which.sum()) - len(waited),
        "wait": _statistics(waited),
        "completion": _statistics(completion),
    }


def _statistics(seconds: Floats) -> Figures:
    if not len(seconds):
        return dict.fromkeys(STATISTICS)
    return dict(zip(STATISTICS, map(float, (seconds.mean(), *np.percentile(seconds, [50, 99]))), strict=True))


def as_json(results: Results) -> dict[str, Any]:
    trace, provenance, reader, runs = results.trace, results.provenance, Reader(results), []
    by_run = {name: list(map(reader.final, replays)) for name, replays in results.replays.items()}
    for name, by_seed in by_run.items():
        seeds = [
            {"seed": seed, **_over_seeds([each], fmean)}
            for seed, each in zip(results.settings.seeds, by_seed, strict=True)
        ]
        runs.append(
            {"name": printable(name), "plugins": provenance.plugins[name], **_over_seeds(by_seed, fmean)}
            | {"stdev": _over_seeds(by_seed, stdev) if len(by_seed) > 1 else None, "seeds": seeds}
        )
        if name in compared(results):
            runs[-1]["difference"] = _differences(by_seed, by_run[results.baseline])
    return {
        "format": FORMAT,
        "versions": provenance.versions,
        "inputs": provenance.inputs,
        "arguments": provenance.arguments,
        "nodes": len(trace.nodes),
        "pods": trace.pods,
        "fractionalGpusRoundedUp": trace.rounded_up,
        "notes": notes(results),
        "baseline": printable(results.baseline),
        "confidence": CONFIDENCE,
        "runs": runs,
    }


def compared(results: Results) -> list[str]:
    """Return the runs that have a difference from the baseline. Its interval takes two seeds."""
    return [name for name in results.replays if name != results.baseline and len(results.settings.seeds) > 1]


def difference_rows(results: Results) -> Iterator[dict[str, Any]]:
    """Yield a row for each run and measure, unless a seed has no figure for it."""
    reader = Reader(results)
    baseline = [_flat(reader.final(each)) for each in results.replays[results.baseline]]
    for name in compared(results):
        by_seed = [_flat(reader.final(each)) for each in results.replays[name]]
        for measure, interval in _differences(by_seed, baseline).items():
            if interval:
                yield {"run": name, "baseline": results.baseline, "measure": measure, **interval}


def _differences(figures: Sequence[Any], baseline: Sequence[Any]) -> Any:
    if isinstance(figures[0], dict):
        return {
            key: _differences([each[key] for each in figures], [each[key] for each in baseline])
            for key in figures[0]
        }
    if None in figures or None in baseline:
        return None
    return {key: round(value, 6) for key, value in paired(figures, baseline)._asdict().items()}


def _over_seeds(figures: Sequence[Any], combine: Callable[[Sequence[float]], float]) -> Any:
    if isinstance(figures[0], dict):
        return {key: _over_seeds([each[key] for each in figures], combine) for key in figures[0]}
    if None in figures:
        return None
    value = round(float(combine(figures)), 6)
    return int(value) if value.is_integer() and value < 2**53 else value


def flat_rows(results: Results, figures: Callable[[Replayed], list[Figures]]) -> Iterator[dict[str, Any]]:
    """Yield rows with the run, its swept arguments, the seed and each figure under a key such as `a.b`."""
    for run in results.runs:
        for seed, replay in zip(results.settings.seeds, results.replays[run.name], strict=True):
            for each in figures(replay):
                yield {
                    "run": run.name,
                    "seed": seed,
                    **_flat({"args": dict(run.entry.args)}, 1),
                    **_flat(each),
                }


def _flat(figures: Mapping[str, Any], depth: int = 9, prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in figures.items():
        is_nested = isinstance(value, dict) and depth
        flat |= _flat(value, depth - 1, f"{prefix}{key}.") if is_nested else {prefix + key: value}
    return flat
