"""What every locustfile adds to locust: our options, the checks on the server, and the verdict."""

import logging
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gevent  # type: ignore[import-untyped]
import locust.stats
import orjson
from locust import events
from locust.env import Environment
from locust.runners import WorkerRunner

from extender.kube.schema import InputError, printable
from extender.tools.loadtest import server_faults, target, verdict
from extender.tools.loadtest.plan import LATENCY_GOAL, Plan
from extender.tools.loadtest.users import Caller
from extender.tools.loadtest.workers import PlanSource

log = logging.getLogger(__name__)


def install(plan_for: Callable[[Any], Plan], result: Path | None = None) -> None:
    """plan_for: it is given locust's options. result: where to write the verdict, as JSON."""

    def init(environment: Environment, **_: object) -> None:
        # gevent's timers count from its loop's last turn, so imports would use up --run-time.
        gevent.get_hub().loop.update_now()
        Caller.source = PlanSource(environment, plan_for)
        if isinstance(environment.runner, WorkerRunner):
            options: Any = environment.parsed_options
            options.json = False  # with --processes, each worker would print a document too
        else:
            _Judge(environment, result)

    # Three significant digits. By default, anything under half a millisecond counts as 0.
    locust.stats.bucket_response_time = lambda response_time: float(f"{response_time:.3g}")  # type: ignore[assignment,return-value]
    events.init_command_line_parser.add_listener(_add_options)  # type: ignore[no-untyped-call]
    events.init.add_listener(init)  # type: ignore[no-untyped-call]


def _add_options(parser: ArgumentParser, **_: object) -> None:
    parser.add_argument("--seed", type=int, default=0, help="Of the calls, and of a generated cluster")
    parser.add_argument(
        "--whole-objects", type=float, default=0.02, help="Share of pods sent without nodeCacheCapable"
    )
    parser.add_argument(
        "--latency-goal",
        type=float,
        default=LATENCY_GOAL,
        help="Most milliseconds for any verb's 99th percentile",
    )


class _Judge:
    """Runs where the totals are: on the master, or in the only process. The last test decides the status."""

    def __init__(self, environment: Environment, result: Path | None) -> None:
        self._result = result
        self._url = ""
        self._before: target.Metrics | None = None  # while a test runs
        self._expects_victims = False
        environment.events.test_start.add_listener(self._start)  # type: ignore[no-untyped-call]
        environment.events.test_stop.add_listener(self._stop)  # type: ignore[no-untyped-call]
        environment.events.quitting.add_listener(self._quit)  # type: ignore[no-untyped-call]

    def _start(self, environment: Environment, **_: object) -> None:
        self._url = (environment.host or "").rstrip("/")  # the web UI can change it
        self._expects_victims = Caller.source.calls().plan.expects_victims
        try:
            target.check(self._url)
        except InputError as error:
            _add_failure(environment, str(error), 1)
            options: Any = environment.parsed_options
            runner: Any = environment.runner
            # locust's StopTest would print a traceback, and a master would wait out --run-time.
            gevent.spawn(runner.quit if options.headless else runner.stop)
            raise gevent.GreenletExit from None
        self._before = target.metrics(self._url)

    def _stop(self, environment: Environment, **_: object) -> None:
        if (before := self._before) is None:
            return
        self._before = None
        policy_hash = Caller.source.calls().plan.policy_hash
        for fault, count in server_faults.between(before, target.metrics(self._url), policy_hash).items():
            _add_failure(environment, fault, count)

    def _quit(self, environment: Environment, **_: object) -> None:
        options: Any = environment.parsed_options
        runner: Any = environment.runner
        runner.stop()  # after a signal, the test is still running
        failures = verdict.why_it_failed(environment.stats, options.latency_goal, self._expects_victims)
        failures += [
            f"{each['count']} x a scenario raised {each['msg']}" for each in runner.exceptions.values()
        ]
        lines = [*verdict.summary(environment.stats), *(f"FAILED: {printable(each)}" for each in failures)]
        print(*lines, sep="\n", file=sys.stderr if options.json else sys.stdout)
        if failures:
            environment.process_exit_code = 1
        if self._result:
            self._result.write_bytes(
                orjson.dumps({"failures": failures} | verdict.figures(environment.stats))
            )


def _add_failure(environment: Environment, fault: str, count: int) -> None:
    """List it among locust's failures, where the web UI and the report show it. It counts as no call."""
    log.error("%s", printable(fault))
    error = locust.stats.StatsError("GET", "server", fault, count)
    environment.stats.errors[error.create_key(error.method, error.name, fault)] = error
