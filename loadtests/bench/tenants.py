"""One tenant's large but legal objects: what they do to another's calls, to memory and to the start."""

import math
import resource
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from loadtests import objects
from loadtests.bench.figure import Figure
from loadtests.bench.large_objects import TENANTS
from loadtests.bench.replay import Replayed, replayed
from loadtests.rig.processes import wait_for_quiet
from loadtests.workload import REPLICAS

ROUNDS = 3
CALLS = 15  # of each verb, in a round
CAP = 2**30  # bytes: the chart's limit
UNITS = {"preempt": "ms", "filter": "ms", "peak memory": "MB", "start": "s"}


def tenants(scale: float) -> Iterator[Figure]:
    runs: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(ROUNDS if scale == 1 else 1):
        for tenant in ("", *TENANTS):
            for measure, value in _measured(tenant, scale).items():
                runs[tenant, measure].append(value)
    for tenant in TENANTS:
        for measure, unit in UNITS.items():
            name = f"{measure}, beside {tenant}"
            ours, alone = runs[tenant, measure], runs["", measure]
            yield Figure.of_runs("Tenants", name, unit, ours, alone, "no such tenant")._replace(most=2)


def _measured(tenant: str, scale: float) -> dict[str, float]:
    wait_for_quiet()
    calls = math.ceil(CALLS * scale)  # each preempt reply keeps a node for 5 s
    size = max(int(500 * scale), 2 * REPLICAS), int(15_000 * scale)  # so that another replica has a node
    with (
        tempfile.TemporaryDirectory() as folder,
        replayed(Path(folder), *size, tenant=tenant, tenant_scale=scale) as server,
    ):
        # From here on it fails rather than grow past the cap. The peak shows that it was below that before.
        resource.prlimit(server.extender.process.pid, resource.RLIMIT_DATA, (CAP, CAP))
        preempt = median(_time_preempt(server, f"urgent-{i}") for i in range(calls))
        filter_ = median(_time_filter(server, f"new-{i}") for i in range(calls))
        memory = server.extender.megabytes()
    return {"preempt": preempt, "filter": filter_, "peak memory": memory, "start": server.start_seconds}


def _time_preempt(server: Replayed, name: str) -> float:
    workload = server.workload
    offer = {
        host: {"Pods": [{"UID": objects.uid(pod.name)} for pod in victims]}
        for host in workload.names[:100]
        if (victims := workload.stock_victims(host))
    }
    pod = workload.preemptor(name)
    started = time.perf_counter()
    reply = server.extender.call("preempt?nodes=all", Pod=pod, NodeNameToMetaVictims=offer)
    seconds = time.perf_counter() - started
    if not reply["NodeNameToMetaVictims"]:
        raise RuntimeError(f"{name} got no victims: {server.extender.decisions()[-1]['outcome']}")
    return 1000 * seconds


def _time_filter(server: Replayed, name: str) -> float:
    workload = server.workload
    pod = workload.replica(workload.apps[0], name)
    started = time.perf_counter()
    reply = server.extender.call("filter", Pod=pod, NodeNames=workload.names)
    seconds = time.perf_counter() - started
    if not reply["NodeNames"]:
        raise RuntimeError(f"{name} fits nowhere: {reply['Error']}")
    return 1000 * seconds
