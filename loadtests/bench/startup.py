"""Seconds from starting `reprieve serve --sample` to a green /readyz, beside importing its libraries."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

from loadtests.bench.figure import Figure
from loadtests.rig.reprieve import serve

RUNS = 5
LIBRARIES = "import aiohttp.web, numba, orjson, prometheus_client, pydantic, typer, yaml"


def time_imports() -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", f"{LIBRARIES}; import os; os._exit(0)"], check=True)
    return time.perf_counter() - started


def time_to_ready(folder: Path) -> float:
    started = time.perf_counter()
    with serve(folder / "log", "--sample"):
        return time.perf_counter() - started


def startup(_: float) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, NUMBA_CACHE_DIR=folder):
        cold = time_to_ready(Path(folder))
        warm = statistics.median(time_to_ready(Path(folder)) for _ in range(RUNS))
    baseline = statistics.median(time_imports() for _ in range(RUNS))
    for cache, seconds in (("warm", warm), ("cold", cold)):
        yield Figure(
            "Start", f"to ready, the sample, {cache} kernel cache", "s", seconds, baseline, "imports"
        )
