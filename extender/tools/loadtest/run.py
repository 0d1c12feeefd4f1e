"""One load test from start to end: the plan, the server, the load and the report."""

import asyncio
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from extender.kube.documents import naming
from extender.kube.schema import InputError
from extender.policy import file
from extender.policy.model import DEFAULT
from extender.tools.loadtest import locust_process, ramp_report, target
from extender.tools.loadtest.plan import Plan
from extender.tools.loadtest.planning import plan_for
from extender.tools.loadtest.ramp import Ramp
from scoring.jit import compile_kernels

Say = Callable[[str], object]


class Setup(NamedTuple):
    """What is tested, and where the report goes."""

    snapshot: Path
    policy: Path | None
    url: str | None  # without one, a server is started
    goal: float  # milliseconds
    html: Path


def scenarios(setup: Setup, options: Sequence[str], note: Say) -> int:
    """Return the exit status. Raises InputError."""
    with _prepared(setup, note) as (plan, url):
        return locust_process.run(plan, url, setup.html, setup.goal, options)


def ramp(setup: Setup, seconds: float, most: float, note: Say, show: Say) -> int:
    """Return the exit status. Raises InputError."""
    with _prepared(setup, note) as (plan, url):
        show(ramp_report.line(ramp_report.HEADER))
        running = Ramp(plan, url, setup.goal, seconds).run(
            most, lambda step: show(ramp_report.line(ramp_report.row(step)))
        )
        steps = asyncio.run(running)
    for line in ramp_report.conclusion(steps, setup.goal):
        show(line)
    with naming(setup.html):
        setup.html.write_text(ramp_report.page(steps, setup.goal), encoding="utf-8")
    return int(not ramp_report.has_passed(steps))


@contextmanager
def announcing(html: Path, show: Say) -> Iterator[None]:
    """Say where the report is, if the block wrote one. Raises InputError, before a run is wasted."""

    def written() -> int | None:
        return html.stat().st_mtime_ns if html.exists() and html.stat().st_size else None

    with naming(html):
        html.parent.mkdir(parents=True, exist_ok=True)
        if html.is_dir() or not os.access(html if html.exists() else html.parent, os.W_OK):
            raise InputError("the report cannot be written there")
    before = written()
    try:
        yield
    finally:
        if written() not in (None, before):
            show(f"The report is in {html}")


@contextmanager
def _prepared(setup: Setup, note: Say) -> Iterator[tuple[Plan, str]]:
    if not (setup.url or setup.snapshot.is_file() or setup.snapshot.is_dir()) and setup.snapshot.exists():
        raise InputError(f"{setup.snapshot}: the server has to read it too, so save it as a file")
    policy = file.load(setup.policy).policy if setup.policy else DEFAULT
    note("Reading the cluster and compiling kernels, unless they are cached.")
    compile_kernels()
    plan, notes = plan_for(setup.snapshot, policy, knows_scorers=bool(setup.policy or not setup.url))
    for each in notes:
        note(each)
    with target.at_url(setup.url) if setup.url else target.started(setup.snapshot, setup.policy, note) as url:
        note(f"Testing {url}, with {len(plan.nodes):,} nodes and {len(plan.running):,} bound pods.")
        before = target.plugin_errors(url)
        yield plan, url
        failed = target.plugin_errors(url) - before
    if failed:
        counts = ", ".join(f"{plugin} in {count:,} calls" for plugin, count in failed.items())
        raise InputError(f"the run does not count, since a plugin failed and was left out: {counts}")
