"""The server under test: one that is started for the run, or one at a URL."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from extender.kube.schema import InputError

MAX_ERRORS = 5  # of the server's log that are shown
# Seconds.
TIMEOUT = 10
READY_WITHIN = 60  # for a server at a URL, which may have just been started
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # as locust does


def _get(url: str) -> str:
    with _DIRECT.open(url, timeout=TIMEOUT) as response:
        return str(response.read().decode())


class Metrics(NamedTuple):
    """One scrape. It is empty if the server gave none."""

    samples: list[Sample]

    def series(self, name: str) -> list[Sample]:
        return [each for each in self.samples if each.name == name]

    def value(self, name: str, labels: dict[str, str] | None = None) -> float | None:
        return next((each.value for each in self.series(name) if each.labels == (labels or {})), None)


def metrics(url: str) -> Metrics:
    with suppress(OSError, HTTPException, ValueError):
        families = text_string_to_metric_families(_get(f"{url}/metrics"))
        return Metrics([each for family in families for each in family.samples])
    return Metrics([])


def _why_not_ready(url: str) -> Exception | None:
    try:
        _get(f"{url}/readyz")
    except (OSError, HTTPException, ValueError) as error:
        return error
    return None


def check(url: str) -> None:
    """Wait until the server is ready. Raises InputError if it must not be given load, or cannot be judged."""
    deadline = time.monotonic() + READY_WITHIN
    while error := _why_not_ready(url):
        if getattr(error, "code", None) != 503 or time.monotonic() > deadline:
            raise InputError(f"{url} is not ready: {getattr(error, 'reason', error)}")
        time.sleep(0.2)
    ages = metrics(url).series("reprieve_mirror_age_seconds")
    if not ages:
        raise InputError(f"{url}/metrics has none of kube-reprieve's, so a plugin that fails would go unseen")
    if any(each.value for each in ages):  # a snapshot's are 0
        raise InputError(
            f"{url} watches a live cluster, where the load would hold up real preemptions. "
            "Aim at one that was started with --snapshot"
        )


@contextmanager
def started(snapshot: Path, policy: Path | None, note: Callable[[str], object]) -> Iterator[str]:
    """Run `reprieve serve` on loopback, and yield its URL once it is ready. Then note its errors."""
    # -P, or a scoring.py in this folder would be imported in place of ours.
    command = [
        sys.executable,
        "-P",
        "-m",
        "extender",
        "serve",
        f"--snapshot={snapshot}",
        "--listen=127.0.0.1:0",
    ]
    command += [f"--policy={policy}"] if policy else []
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder, "log")).open("w") as output:
        # The server inherits the mask, so it outlives a Ctrl-C, after which locust still reads its metrics.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            process = subprocess.Popen(
                command, stdout=output, stderr=output, env=os.environ | {"XDG_STATE_HOME": folder}
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        try:
            url = None
            while not url or _why_not_ready(url[1]):
                if process.poll() is not None:
                    last_line = log.read_text().strip().rpartition("\n")[2]
                    raise InputError(f"the server did not start: {last_line}")
                time.sleep(0.05)
                url = url or re.search(r"listening on (\S+);", log.read_text())
            yield url[1]
            for line in re.findall(r"^\S+ \S+ ERROR (.*)", log.read_text(), re.MULTILINE)[:MAX_ERRORS]:
                note(f"The server logged: {line}")
        finally:
            process.kill()
            process.wait()
