"""Replaying each run under each seed."""

import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from typing import NamedTuple

import numpy as np
from rich.console import Console
from rich.progress import Progress

from extender.kube.documents import without_gc
from extender.policy.plugins.choice import PluginError
from extender.tools import extras
from extender.tools.simulate import inputs, too_large
from extender.tools.simulate.entries import Entry, Run, baseline_of, policy_of, runs_for
from extender.tools.simulate.load import resampled, stretched
from extender.tools.simulate.owners import notes_of_unknown_owners
from extender.tools.simulate.placer import Placer
from extender.tools.simulate.plugged_queue import new_queue
from extender.tools.simulate.provenance import Provenance, provenance_of
from extender.tools.simulate.replay import Replay, Replayed
from extender.tools.simulate.sampling import bootstrapped
from extender.tools.simulate.settings import Settings
from extender.tools.simulate.trace import Trace
from scoring.jit import compile_kernels
from scoring.seeding import seed_all


class Results(NamedTuple):
    """Every replay of a comparison, with the inputs that a report describes."""

    settings: Settings
    trace: Trace  # before any pods are drawn
    runs: list[Run]
    baseline: str  # the name of a run
    replays: dict[str, list[Replayed]]  # by run, then in the order of the seeds
    provenance: Provenance


def compare(settings: Settings, entries: Sequence[Entry], with_outcomes: bool) -> Results:
    """Raises InputError and PluginError."""
    extras.require("tools")
    from joblib import Parallel, delayed

    runs = runs_for(entries, settings)
    baseline = baseline_of(runs, settings.baseline)
    _check_user_code(settings)
    with without_gc():
        trace = inputs.read_trace(settings)
    console, tasks = Console(stderr=True), [(each, seed) for seed in settings.seeds for each in runs]
    replays: dict[str, list[Replayed]] = {each.name: [] for each in runs}
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("compiling kernels", total=len(tasks))
        compile_kernels()
        trace = too_large.marked(trace._replace(notes=(*trace.notes, *notes_of_unknown_owners(trace, runs))))
        if settings.jobs and settings.load:
            trace = stretched(trace, settings.load)
        provenance, done = provenance_of(settings, runs), 0
        progress.update(bar, description="replaying")
        # Another process could not move the bar.
        moved = (
            (lambda share: progress.update(bar, completed=done + share)) if settings.processes == 1 else None
        )
        calls = (delayed(replay)(trace, settings, *task, with_outcomes, moved) for task in tasks)
        results = Parallel(min(settings.processes, len(tasks)), return_as="generator")(calls)
        for result, (run, _) in zip(results, tasks, strict=True):
            replays[run.name].append(result)
            progress.update(bar, completed=(done := done + 1))
    return Results(settings, trace, runs, baseline, replays, provenance)


def replay(
    listed: Trace,
    settings: Settings,
    run: Run,
    seed: int,
    with_outcomes: bool = False,
    progress: Callable[[float], None] | None = None,
) -> Replayed:
    compile_kernels()
    trace = _sample(listed, settings, seed)
    with redirect_stdout(sys.stderr):  # a plugin may print
        seed_all(seed)
        placer = Placer(trace, listed, policy_of(run.entry, run.preemption != "off"), run, seed)
        try:
            result = Replay(trace, listed.scarcest(), placer, settings, run.queue).run(
                progress or (lambda _: None)
            )
        except PluginError as error:
            error.add_note(f"under seed {seed}")
            raise
    return result if with_outcomes else result._replace(jobs=[])


def _sample(listed: Trace, settings: Settings, seed: int) -> Trace:
    """Every run meets the same pods under one seed."""
    random = np.random.default_rng([seed, 1])
    if settings.load and not listed.jobs:
        return resampled(listed, settings.load, random)
    return bootstrapped(listed, random) if settings.resamples else listed


def _check_user_code(settings: Settings) -> None:
    """Find a fault in loading it before a run that may be long."""
    for queue in filter(None, settings.queues.values()):
        new_queue(queue)
    for function in filter(None, (settings.run_time, *settings.measures.values())):
        function.load()
