"""What a reader needs to know beside a comparison's figures."""

from collections.abc import Iterator

from extender.kube.resources import GPU
from extender.kube.schema import printable
from extender.tools.simulate.comparison import Results
from extender.tools.simulate.trace import SPACING


def notes(results: Results) -> list[str]:
    return list(map(printable, _notes(results)))


def _notes(results: Results) -> Iterator[str]:
    trace, settings, seeds = results.trace, results.settings, results.settings.seeds
    what, how = f"{trace.pods:,} pods", "placed once each, in order"
    if trace.jobs or trace.pods > len(trace.arrivals):
        what = f"{len(trace.arrivals):,} jobs with {what}"
    if trace.timed:
        how = "each run for its duration" if trace.jobs else "created and deleted by their timestamps"
    elif settings.load:
        how = f"resampled to {settings.load:.0%} of the cluster's {trace.scarcest()} and placed once each"
    yield f"{len(trace.nodes):,} nodes and {what}, {how}."
    if trace.timed:
        yield f"Allocation and nodes are as at the moment when the most {trace.scarcest()} was in use."
        yield "Utilisation is what running jobs request, as a mean over time."
    elif settings.preempt:
        yield f"For running times, a pod arrives every {SPACING} s."
    if most := max(each.totals.cut_short for replays in results.replays.values() for each in replays):
        yield (
            f"Pods cut short, which waited and were deleted at the trace's time: up to {most:,} in a run. "
            "With --jobs, each runs for its whole duration."
        )
    if trace.shares:
        yield "GPUs are shared, and scorers know the whole list's mix. A live cluster has whole GPUs."
    if trace.rounded_up or (GPU in trace.demand() and not trace.shares):
        advice = " Add --share-gpus to place them by device." * bool(trace.rounded_up and not trace.shares)
        yield f"Requests for part of a GPU, rounded up to a whole one: {trace.rounded_up:,}.{advice}"
    yield from trace.notes
    if most := max(each.partly_bound for replays in results.replays.values() for each in replays):
        cause = "Nothing was left to free the rest, as in a deadlock. " * trace.timed
        yield (
            f"Warning: jobs that end with only some workers bound, which hold that room idle: up to {most:,} "
            f"in a run. {cause}With --all-at-once, a job's workers are bound together or not at all."
        )
    if settings.run_time:
        yield f"Running times are those that {settings.run_time.name} gives for each placement."
    if settings.resamples or (settings.load and not trace.jobs):
        yield "Each seed draws a sample of the workload, and every run gets the same samples."
    elif len(seeds) > 1:
        yield "The workload is the same under every seed, so the spread says nothing of other workloads."
    if len(seeds) > 1:
        yield f"Means over seeds {seeds[0]} to {seeds[-1]}, ± the standard deviation."
    else:
        yield f"Seed {seeds[0]}. Add --seeds 5 to see the spread."
