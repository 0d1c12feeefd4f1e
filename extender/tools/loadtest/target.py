"""The server under test: one that is started for the run, or one at a URL."""

import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPException
from pathlib import Path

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


def _samples(url: str) -> list[Sample]:
    with suppress(OSError, HTTPException, ValueError):
        return [
            each
            for family in text_string_to_metric_families(_get(f"{url}/metrics"))
            for each in family.samples
        ]
    return []


def metrics(url: str) -> dict[str, float]:
    """Return the last sample of each name, or nothing if there are no metrics."""
    return {each.name: each.value for each in _samples(url)}


def plugin_errors(url: str) -> Counter[str]:
    """Count the answers that each plugin was left out of. Those still keep the verbs' rules."""
    errors = (each for each in _samples(url) if each.name == "reprieve_plugin_errors_total")
    return Counter({f"{each.labels['kind']} {each.labels['plugin']}": int(each.value) for each in errors})


def _why_not_ready(url: str) -> Exception | None:
    try:
        _get(f"{url}/readyz")
    except (OSError, HTTPException) as error:
        return None if getattr(error, "code", 503) != 503 else error  # a proxy may serve only the verbs
    return None


@contextmanager
def at_url(url: str) -> Iterator[str]:
    """Raises InputError."""
    deadline = time.monotonic() + READY_WITHIN
    while error := _why_not_ready(url):
        if not hasattr(error, "code") or time.monotonic() > deadline:
            raise InputError(f"{url} is not ready: {getattr(error, 'reason', error)}")
        time.sleep(0.2)
    if metrics(url).get("reprieve_mirror_age_seconds"):  # a snapshot's is 0
        raise InputError(
            f"{url} watches a live cluster, where the load would hold up real preemptions. "
            "Aim at one that was started with --snapshot"
        )
    yield url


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
        process = subprocess.Popen(
            command, stdout=output, stderr=output, env=os.environ | {"XDG_STATE_HOME": folder}
        )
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
