"""What is measured on the extender alone: round trips, swapping a plugin, and memory under churn."""

import http.client
import random
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import numpy as np

from extender.policy.reload import LOAD_TIMEOUT
from extender.tools.loadtest.calls import Call, Calls, replica
from extender.tools.loadtest.plan import Plan, Sample
from loadtests.bench.echo import echoing
from loadtests.bench.figure import MAX_MEMORY, Figure
from loadtests.bench.replay import Replayed, replayed
from loadtests.objects import uid
from loadtests.rig.processes import wait_for
from loadtests.rig.reprieve import write_scoring_policy

EVENTS_PER_SECOND = 500
BLOCKS, PODS_PER_BLOCK = 12, 200  # the servers take turns, so that a slow spell of the machine hits them all
_UNTIMED = "?untimed"
_CALLS = Calls(Plan([], [], {}, {}, {}))  # calls with names need nothing of a plan


class _Row(NamedTuple):
    server: str
    names: int
    path: str


def round_trips(scale: float) -> Iterator[Figure]:
    nodes, sizes = int(5000 * scale), (int(500 * scale), int(5000 * scale))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        echo = stack.enter_context(echoing(folder)).url
        small, large, unique = (
            stack.enter_context(replayed(folder, nodes, int(pods * scale), unique_labels=own))
            for pods, own in ((15_000, False), (150_000, False), (150_000, True))
        )
        times: defaultdict[_Row, list[float]] = defaultdict(list)
        rng = random.Random(0)
        for _ in range(BLOCKS):
            for size in sizes:
                for name, server in {"small": small, "large": large, "unique": unique}.items():
                    calls = _block(server, rng, size, max(20, int(PODS_PER_BLOCK * scale)))
                    server.send_events(EVENTS_PER_SECOND)
                    for path, seconds in _time(server.extender.url, calls, check=True):
                        times[_Row(name, size, path)].append(seconds)
                    for path, seconds in _time(echo, calls, check=False) if server is large else ():
                        times[_Row("echo", size, path)].append(seconds)
                    server.send_events(0)

    def micros(server: str, size: int, path: str, percentile: int = 50) -> float:
        return float(np.percentile(times[_Row(server, size, path)], percentile)) * 1e6

    for size, path in ((size, path) for size in sizes for path in ("filter", "offload/filter", "prioritize")):
        name, ours = f"{path}, {size:,} names", micros("large", size, path)
        yield Figure("Round trip", f"{name}, median", "µs", ours, micros("echo", size, path), "echo")
        tails = (micros(server, size, path, 99) for server in ("large", "echo"))
        yield Figure("Round trip", f"{name}, p99", "µs", next(tails), next(tails), "echo")
        fewer, own = (micros(server, size, path) for server in ("small", "unique"))
        yield Figure("Growth", f"{name}, ten times the pods", "µs", ours, fewer, "a tenth", most=1.2)
        yield Figure("Growth", f"{name}, unique labels", "µs", own, ours, "shared labels")


def memory(scale: float) -> Iterator[Figure]:
    """Full-size pods, a tenth of them with volumes, after a preemption that searched every node."""
    nodes, pods = int(5000 * scale), int(150_000 * scale)
    for labels in ("shared", "unique"):
        with (
            tempfile.TemporaryDirectory() as folder,
            replayed(Path(folder), nodes, pods, unique_labels=labels == "unique") as (workload, extender, *_),
        ):
            offer = {
                name: {"Pods": [{"UID": uid(pod.name)} for pod in workload.stock_victims(name)]}
                for name in workload.names[:100]
            }
            extender.call("preempt?nodes=all", Pod=workload.preemptor("urgent"), NodeNameToMetaVictims=offer)
            name = f"peak, full pods, {labels} labels"
            yield Figure(
                "Memory", name, "MB", extender.megabytes(), MAX_MEMORY, "the chart's limit", most=0.8
            )


def plugin_swap(scale: float) -> Iterator[Figure]:
    """No node has a GPU, so the new scorer changes no answer, and each can still be checked."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_scoring_policy(policy := folder / "policy.yaml", "affinity")
        server = stack.enter_context(
            replayed(folder, int(5000 * scale), int(150_000 * scale), f"--policy={policy}")
        )
        rng, app = random.Random(0), server.workload.apps[0]
        # Always the same, or each call would wait for the last one's binding.
        pod = server.workload.replica(app, "new")
        samples = (server.workload.sample(app, rng, int(500 * scale)) for _ in range(PODS_PER_BLOCK))
        calls = [_CALLS.prioritize(pod, each.feasible(), each.scores) for each in samples]

        def block() -> list[float]:
            return [seconds * 1e3 for _, seconds in _time(server.extender.url, calls, check=True)]

        server.send_events(EVENTS_PER_SECOND)
        block()  # warms the caches
        before = [each for _ in range(BLOCKS * 2) for each in block()]
        write_scoring_policy(policy, "affinity", "gpu-fragmentation")
        during, deadline = block(), time.monotonic() + LOAD_TIMEOUT
        while not server.extender.metric("reprieve_plugin_seconds_count", plugin="gpu-fragmentation"):
            if time.monotonic() > deadline:
                raise TimeoutError("the new policy did not come into force")
            during += block()
        after = [each for _ in range(BLOCKS) for each in block()]
    for name, percentile in (("median", 50), ("p99", 99), ("slowest", 100)):
        ours, baseline = (float(np.percentile(each, percentile)) for each in (during, before))
        yield Figure("Swap", f"prioritize while a scorer compiles, {name}", "ms", ours, baseline, "before")
    ours, baseline = float(np.median(after)), float(np.median(before))
    yield Figure("Swap", "prioritize with gpu-fragmentation added, median", "ms", ours, baseline, "before")


def churn(scale: float) -> Iterator[Figure]:
    pods, passing = int(150_000 * scale), int(1_000_000 * scale)
    with tempfile.TemporaryDirectory() as folder, replayed(Path(folder), int(5000 * scale), pods) as server:

        def after(count: int) -> float:
            server.churn(count)
            wait_for(
                lambda: server.extender.metric("reprieve_mirror_objects", kind="Pod") == pods, "the events"
            )
            return server.extender.megabytes(peak=False)

        before = after(passing // 10)
        name = f"after {passing:,} more pods came and went"
        yield Figure("Memory", name, "MB", after(passing), before, f"after {passing // 10:,}", most=1.02)


def _block(server: Replayed, rng: random.Random, size: int, pods: int) -> list[Call]:
    """Ten replicas of an app at a time, each a new pod. The apps take turns at the two filters."""
    calls = []
    for turn in range(pods // 10):
        app = rng.choice(server.workload.apps)
        for _ in range(10):
            pod = replica(server.workload.replica(app, app.name), "assumed" if turn % 2 else "")
            sample = server.workload.sample(app, rng, size)
            if turn % 2:
                calls.append(_CALLS.offload_filter(pod, sample))
            else:
                calls += [
                    _CALLS.filter(pod, sample),
                    _CALLS.prioritize(pod, sample.feasible(), sample.scores),
                ]
        if turn % 2:  # a call with no nodes ends the attempt, or the pod would count in later answers
            calls.append(_CALLS.offload_filter(pod, Sample([], frozenset()))._replace(query=_UNTIMED))
    return calls


def _time(url: str, calls: list[Call], *, check: bool) -> list[tuple[str, float]]:
    """From the first byte sent to the last one read, on one connection. Replies are decoded afterwards."""
    connection, times, replies = http.client.HTTPConnection(urlsplit(url).netloc), [], []
    connection.connect()
    for call in calls:
        started = time.perf_counter()
        connection.request("POST", call.path, call.body)
        replies.append(connection.getresponse().read())
        if call.query != _UNTIMED:
            times.append((call.verb, time.perf_counter() - started))
    connection.close()
    if check and (fault := next(filter(None, map(Call.fault, calls, replies)), "")):
        raise RuntimeError(fault)
    return times
