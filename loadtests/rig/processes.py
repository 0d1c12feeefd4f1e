"""Running a program for the length of a block, and waiting for things."""

import os
import random
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import requests

T = TypeVar("T")

SHORTEST_PAUSE = 0.02  # seconds


def free_port() -> int:
    """Pick one below Linux's ephemeral range, or a client's socket may take it while its server restarts."""
    while True:
        port = random.SystemRandom().randrange(10_000, 32_768)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def loopback_session() -> requests.Session:
    session = requests.Session()
    session.trust_env = False  # no proxies
    return session


def wait_for(check: Callable[[], T | None], what: str, seconds: float = 60, longest_pause: float = 0.1) -> T:
    """The pauses grow with the wait, since calling a server every 20 ms takes a quarter of a core."""
    started = time.monotonic()
    while not (result := check()):
        waited = time.monotonic() - started
        if waited > seconds:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(min(max(SHORTEST_PAUSE, waited / 20), longest_pause))
    return result


def wait_for_quiet() -> None:
    """Until the machine is nearly idle, or for a minute. Go collects its garbage long after the work.

    Set BUSY_MACHINE to skip it, where other work goes on and the figures do not matter.
    """
    if os.environ.get("BUSY_MACHINE"):
        return

    def idle_and_total() -> tuple[int, int]:
        ticks = list(map(int, Path("/proc/stat").read_text().split()[1:9]))
        return ticks[3] + ticks[4], sum(ticks)

    for _ in range(120):
        idle, total = idle_and_total()
        time.sleep(0.5)
        idle_now, total_now = idle_and_total()
        if idle_now - idle > 0.85 * (total_now - total):
            return


@contextmanager
def running(
    command: Sequence[str], log: Path, is_ready: Callable[[], bool], **environment: str
) -> Iterator[subprocess.Popen[bytes]]:
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | environment) as process,
    ):

        def check() -> bool:
            if process.poll() is not None:
                raise RuntimeError(f"{command[0]} exited:\n{log.read_text()[-3000:]}")
            with suppress(requests.ConnectionError):
                return is_ready()
            return False

        try:
            wait_for(check, f"{command[0]} to be ready", 600, SHORTEST_PAUSE)  # a benchmark times this
            yield process
        finally:
            process.kill()  # all their state is thrown away
