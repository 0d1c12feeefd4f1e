"""Bursts of preemptors, beside stock."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from loadtests.bench.figure import Figure
from loadtests.bursts import BURSTS, run
from loadtests.rig.control_plane import STOCK_CONFIG, ControlPlane
from loadtests.rig.reprieve import scheduler_config

LIMIT = 120  # seconds, after which a burst is given up


@contextmanager
def wired(plane: ControlPlane, profile: str) -> Iterator[None]:
    with plane.extender() as extender, plane.scheduler(scheduler_config(extender.url, "--profile", profile)):
        yield


def bursts(scale: float) -> Iterator[Figure]:
    """A smaller scale runs fewer of them."""
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder)).started() as plane:
        for name, burst in list(BURSTS.items())[: max(1, round(scale * len(BURSTS)))]:
            stock = run(plane, burst, plane.scheduler(STOCK_CONFIG), LIMIT)
            against = "stock" if stock.bound == burst.placeable else f"stock, which bound {stock.bound}"
            for profile in ("guard", "offload"):
                ours, title = run(plane, burst, wired(plane, profile), LIMIT), f"{profile}, {name}"
                title += "" if ours.bound == burst.placeable else f" (bound only {ours.bound})"
                yield Figure("Burst victims", title, "pods", ours.evicted, stock.evicted, against)
                yield Figure(
                    "Burst victims", title, "pods", ours.evicted, burst.fewest_victims, "fewest", most=1.05
                )
                yield Figure("Burst time", title, "s", ours.seconds, stock.seconds, against, most=1)
