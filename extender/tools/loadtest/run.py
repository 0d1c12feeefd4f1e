"""One load test from start to end: the plan, the server, the load and the report."""

import asyncio
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import NamedTuple

from extender.kube.documents import naming
from extender.kube.schema import InputError
from extender.policy import file
from extender.policy.plugins.finding import built_in_name
from extender.tools.loadtest import locust_process, profiles, server_faults, target
from extender.tools.loadtest.plan import Object, Plan
from extender.tools.loadtest.planning import plan_for
from extender.tools.loadtest.ramp import FIRST_RATE, Ramp
from scoring.jit import compile_kernels

Say = Callable[[str], object]


class Setup(NamedTuple):
    """What is tested, and where the report goes."""

    snapshot: Path
    policy: Path | None
    url: str | None  # without one, a server is started
    profile: str | None  # without one, every verb is called
    goal: float  # milliseconds
    html: Path


class Rates(NamedTuple):
    """The pods a second that a ramp tries."""

    most: float
    seconds: float  # for each
    is_one_rate: bool  # only `most` is tried


class _Test(NamedTuple):
    """A plan, and a server that is ready for it."""

    plan: Plan
    url: str
    untested: list[str]  # the user's plugins that were never called. It is filled in after the run


def scenarios(setup: Setup, options: Sequence[str], note: Say, *, as_json: bool) -> locust_process.Ended:
    """Run locust. Raises InputError."""
    with _prepared(setup, note) as test:
        ours = [f"--html={setup.html}", f"--latency-goal={setup.goal}"]
        ours += ["--whole-objects=0"] if setup.profile else []  # every profile has nodeCacheCapable
        ended = locust_process.run(
            test.plan, [*ours, *options, f"--host={test.url}"], keep_stdout_clear=as_json
        )
    return ended._replace(result=ended.result and _described(setup, test) | ended.result)


def ramp(setup: Setup, rates: Rates, note: Say, show: Say) -> Object:
    """Return the result, whose `failures` are empty if it passed. Raises InputError."""
    from extender.tools.loadtest import ramp_report  # matplotlib takes a second, and locust does not need it

    with _prepared(setup, note) as test:
        show(ramp_report.line(ramp_report.HEADER))
        running = Ramp(test.plan, test.url, setup.goal, rates.seconds).run(
            rates.most,
            lambda step: show(ramp_report.line(ramp_report.row(step))),
            rates.most if rates.is_one_rate else FIRST_RATE,
        )
        steps = asyncio.run(running)
    ramped = ramp_report.Ramped(
        steps, setup.profile or "", setup.goal, rates.seconds, test.plan.expects_victims, rates.is_one_rate
    )
    for line in ramp_report.conclusion(ramped):
        show(line)
    with naming(setup.html):
        setup.html.write_text(ramp_report.page(ramped), encoding="utf-8")
    return _described(setup, test) | ramp_report.figures(ramped)


def _described(setup: Setup, test: _Test) -> Object:
    return {"profile": setup.profile, "latencyGoalMs": setup.goal, "untested": test.untested}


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
def _prepared(setup: Setup, note: Say) -> Iterator[_Test]:
    if not (setup.url or setup.snapshot.is_file() or setup.snapshot.is_dir()) and setup.snapshot.exists():
        raise InputError(f"{setup.snapshot}: the server has to read it too, so save it as a file")
    plan = _plan(setup, note)
    with nullcontext(setup.url) if setup.url else target.started(setup.snapshot, setup.policy, note) as url:
        target.check(url)
        note(f"Testing {url}, with {len(plan.nodes):,} nodes and {len(plan.running):,} bound pods.")
        before = target.metrics(url)
        test = _Test(plan, url, [])
        yield test
        for each in server_faults.idle_plugins(before, target.metrics(url)):
            if not built_in_name(each["plugin"]):
                test.untested.append(f"{each['kind']} {each['plugin']}")
    for plugin in test.untested:
        note(f"The {plugin} was never called, so this run says nothing of it. Another --profile may call it.")


def _plan(setup: Setup, note: Say) -> Plan:
    with redirect_stdout(sys.stderr):  # a plugin may print as it is imported, and stdout may be for JSON
        loaded = file.load(setup.policy) if setup.policy else file.Loaded()
    note("Reading the cluster and compiling kernels, unless they are cached.")
    compile_kernels()
    plan, notes = plan_for(setup.snapshot, loaded.policy, knows_scorers=bool(setup.policy or not setup.url))
    for each in notes:
        note(each)
    plan = plan._replace(policy_hash=loaded.digest if setup.policy else "")
    return profiles.under(setup.profile, plan) if setup.profile else plan
