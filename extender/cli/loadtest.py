"""`reprieve loadtest`"""

import math
import signal
import sys
from pathlib import Path

import typer

from extender.cli import options
from extender.cli.options import flag, option

SETTINGS = {"allow_extra_args": True, "ignore_unknown_options": True}  # they go to locust


def loadtest(
    context: typer.Context,
    snapshot: Path | None = options.SNAPSHOT,
    sample: bool = flag("--sample", "Use the built-in sample cluster. This is the default."),
    policy: Path | None = option("FILE", "The policy, with its plugins. With --host, that server's."),
    host: str | None = option(
        "URL", "Test this server, which has the same snapshot. Otherwise one is started.", "--host", "-H"
    ),
    latency_goal: float | None = option("MS", "The limit on the 99th percentile. By default, 250."),
    html: Path | None = option("FILE", "Where to write the report. By default, loadtest.html."),
    ramp: bool = flag("--ramp", "Raise the rate of pods until the goal fails, and report what was held."),
    step_time: float | None = option("SECONDS", "For --ramp: how long each rate lasts. By default, 5."),
    max_rate: float | None = option("PODS", "For --ramp: the highest rate to try. By default, 5000."),
    replay: Path | None = option(
        "FILE", "Play what `serve --record` saved, and list the answers that differ."
    ),
    speed: float | None = option("TIMES", "For --replay: 1 is as recorded. By default, there are no pauses."),
) -> None:
    """Put load on a server, and check every answer.

    Without --ramp or --replay it runs locust, and passes other arguments on to it: --users, --run-time, or
    the scenarios OneScheduler, Steady, Rollout, Storm and Offload. It exits with 1 on a wrong answer, a
    missed goal or a difference.
    """
    options.at_most_one(snapshot=snapshot, sample=sample, replay=replay)
    numbers = {"latency-goal": latency_goal, "step-time": step_time, "max-rate": max_rate, "speed": speed}
    for name, number in numbers.items():
        if number is not None and not 0 < number < math.inf:
            raise typer.BadParameter("expected a number above 0", param_hint=f"--{name}")
    for name, value in {"ramp": ramp, "host": host, "html": html, "latency-goal": latency_goal}.items():
        options.at_most_one(replay=replay, **{name: value})
    for name, needed, given in (
        ("step-time", "ramp", ramp),
        ("max-rate", "ramp", ramp),
        ("speed", "replay", replay),
    ):
        if numbers[name] and not given:
            raise typer.BadParameter(f"it needs --{needed}", param_hint=f"--{name}")
    if context.args and (ramp or replay):
        raise typer.BadParameter(f"{context.args[0]} is not for --{'ramp' if ramp else 'replay'}")

    with options.exiting_on_bad_input():
        if replay:
            raise typer.Exit(_replay(replay, policy, speed or math.inf))
        from extender.tools import extras

        extras.require("tools" if ramp else "loadtest")
        from extender.sources.snapshot import SAMPLE
        from extender.tools.loadtest import run
        from extender.tools.loadtest.plan import LATENCY_GOAL

        for stop in (signal.SIGTERM, signal.SIGHUP):  # so that the server and locust are ended too
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
        url, report = host and options.checked_url(host, "--host"), html or Path("loadtest.html")
        setup = run.Setup(snapshot or SAMPLE, policy, url, latency_goal or LATENCY_GOAL, report)
        with run.announcing(report, typer.echo):
            if ramp:
                status = run.ramp(setup, step_time or 5, max_rate or 5000, options.note, typer.echo)
            else:
                status = run.scenarios(setup, context.args, options.note)
    raise typer.Exit(status)


def _replay(path: Path, policy: Path | None, speed: float) -> int:
    import logging

    import uvloop

    from extender.tools.replay.player import play
    from extender.tools.replay.text import lines

    logging.basicConfig(
        level=logging.ERROR, format="%(message)s"
    )  # a plugin that fails, and not each refusal
    played = uvloop.run(play(path, policy, speed, options.note))
    options.show(options.Format.TEXT, None, lines(played))
    return int(bool(played.differences))
