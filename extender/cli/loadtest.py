"""`reprieve loadtest`"""

import math
import signal
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, Literal

import typer

from extender.cli import options
from extender.cli.options import flag, option

SETTINGS = {"allow_extra_args": True, "ignore_unknown_options": True}  # they go to locust
FORMAT = "kube-reprieve/loadtest/v1"
LARGEST = 1e9  # of any number given, so that a rate times a step's seconds is finite


def loadtest(
    context: typer.Context,
    snapshot: Path | None = options.SNAPSHOT,
    sample: bool = flag("--sample", "Use the built-in sample cluster. This is the default."),
    policy: Path | None = option("FILE", "The policy, with its plugins. With --host, that server's."),
    host: str | None = option(
        "URL", "Test this server, which has the same snapshot. Otherwise one is started.", "--host", "-H"
    ),
    profile: Literal["guard", "score", "offload"] | None = option(
        "NAME",
        "Send what the scheduler sends under guard, score or offload. By default, guard for --ramp and "
        "--rate, and every verb for locust.",
        case_sensitive=False,
    ),
    latency_goal: float | None = option("MS", "The limit on the 99th percentile. By default, 250."),
    html: Path | None = option("FILE", "Where to write the report. By default, loadtest.html."),
    ramp: bool = flag("--ramp", "Raise the rate of pods until the goal fails, and report what was held."),
    rate: float | None = option("PODS", "Send this many pods a second, and fail unless they are held."),
    step_time: float | None = option(
        "SECONDS", "For --ramp and --rate: how long each rate lasts. By default, 5."
    ),
    max_rate: float | None = option("PODS", "For --ramp: the highest rate to try. By default, 5000."),
    worker: bool = flag("--worker", "Send load for a run with --master, which hands over its plan."),
    replay: Path | None = option(
        "FILE", "Play what `serve --record` saved, and list the answers that differ."
    ),
    speed: float | None = option("TIMES", "For --replay: 1 is as recorded. By default, there are no pauses."),
    output: options.Format = options.OUTPUT,
) -> None:
    """Put load on a server, and check every answer.

    Without --ramp, --rate or --replay it runs locust, and passes other arguments on to it: --users,
    --run-time, --headful for the web UI, --master, or the scenarios OneScheduler, Steady, Rollout, Storm and
    Offload. It exits with 1 on a wrong answer, a fallback, a missed goal or a difference.
    """
    as_json = output is options.Format.JSON
    options.at_most_one(snapshot=snapshot, sample=sample, replay=replay)
    numbers = {"latency-goal": latency_goal, "step-time": step_time, "max-rate": max_rate}
    numbers |= {"rate": rate, "speed": speed}
    for name, number in numbers.items():
        if number is not None and not 0 < number <= LARGEST:
            cause = f"expected a number above 0, and up to {LARGEST:,.0f}"
            raise typer.BadParameter(cause, param_hint=f"--{name}")
    options.at_most_one(replay=replay, ramp=ramp, rate=rate, worker=worker)
    for name, value in {"profile": profile, "host": host, "html": html, "latency-goal": latency_goal}.items():
        options.at_most_one(replay=replay, **{name: value})
    for name, needed, given in (
        ("step-time", "--ramp or --rate", ramp or rate),
        ("max-rate", "--ramp", ramp),
        ("speed", "--replay", replay),
    ):
        if numbers[name] and not given:
            raise typer.BadParameter(f"it needs {needed}", param_hint=f"--{name}")
    mode = "replay" if replay else "ramp" if ramp else "rate" if rate else "locust"
    if context.args and mode != "locust":
        advice = {"--json": ". Use -o json", "--run-time": ". Use --step-time" * (not replay)}
        first = context.args[0]
        raise typer.BadParameter(f"{first} is not for --{mode}{advice.get(first.partition('=')[0], '')}")
    if worker and as_json:
        raise typer.BadParameter("the master has the results, so give it to that", param_hint="--output")

    with options.exiting_on_bad_input():
        if replay:
            raise typer.Exit(_replay(replay, policy, speed or math.inf, output))
        from extender.tools import extras

        extras.require("loadtest" if mode == "locust" else "tools")
        for stop in (signal.SIGTERM, signal.SIGHUP):  # so that the server and locust are ended too
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
        if worker:
            from extender.tools.loadtest import locust_process

            if snapshot or sample or policy or host or profile or latency_goal or html:
                options.note("A worker is told what to test by its master, so those options are not used.")
            raise typer.Exit(locust_process.work(context.args))
        from extender.sources.snapshot import SAMPLE
        from extender.tools.loadtest import run
        from extender.tools.loadtest.plan import LATENCY_GOAL

        setup = run.Setup(
            snapshot=snapshot or SAMPLE,
            policy=policy,
            url=host and options.checked_url(host, "--host"),
            profile=profile or (None if mode == "locust" else "guard"),
            goal=latency_goal or LATENCY_GOAL,
            html=html or Path("loadtest.html"),
        )
        with run.announcing(setup.html, options.note):
            if mode == "locust":
                status, result = run.scenarios(setup, context.args, options.note, as_json=as_json)
            else:
                rates = run.Rates(rate or max_rate or 5000, step_time or 5, is_one_rate=bool(rate))
                result = run.ramp(setup, rates, options.note, options.note if as_json else _show)
                status = int(bool(result["failures"]))
    if as_json and result:
        options.show(output, _document(mode, status, result), ())
    raise typer.Exit(status)


def _show(line: str) -> None:
    options.show(options.Format.TEXT, None, [line])


def _document(mode: str, status: int, result: dict[str, Any]) -> dict[str, Any]:
    return {"format": FORMAT, "mode": mode, "passed": status == 0} | result


def _replay(path: Path, policy: Path | None, speed: float, output: options.Format) -> int:
    import logging

    import uvloop

    from extender.tools.replay.player import play
    from extender.tools.replay.text import figures, lines

    # A plugin that fails is logged, and not each refusal.
    logging.basicConfig(level=logging.ERROR, format="%(message)s")
    with redirect_stdout(sys.stderr):  # a plugin may print, and stdout may be for JSON
        played = uvloop.run(play(path, policy, speed, options.note))
    result = figures(played)
    status = int(bool(result["failures"]))
    options.show(output, _document("replay", status, result), lines(played))
    return status
