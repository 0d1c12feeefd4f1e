"""What `reprieve demo` shows. It plays the scheduler's part for the sample's pending pods."""

import time
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any

import aiohttp

from extender.cache.cluster import Cluster
from extender.kube.incoming import read_incoming
from extender.kube.pod import Pod
from extender.model import default_preemption
from extender.preempt.record.report import Stock
from extender.server.lifecycle import serving
from extender.sources import snapshot
from extender.tools.table import table


async def run_demo() -> None:
    later = time.time() - snapshot.SAMPLE_TIME  # so that the pods are as old as they were then
    records = [
        each._replace(started=each.started + later) if isinstance(each, Pod) and each.started else each
        for each in snapshot.load(snapshot.SAMPLE)
    ]
    pods = snapshot.sample_pods()
    print("Starting. The first run compiles the kernels, which takes up to a minute.", flush=True)
    async with (
        serving(records, "127.0.0.1", 0) as url,
        aiohttp.ClientSession(url, raise_for_status=True) as http,
    ):
        cluster = Cluster(records)
        _show_cluster(cluster)
        await _show_placement(http, cluster, pods["web-3"])
        await _show_preemptions(http, cluster, [pods["report"], pods["checkout"]])


def _show(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("", title, "", *table(header, rows), sep="\n")


def _cpus(pods: Iterable[Pod]) -> str:
    return f"{sum(dict(pod.requests).get('cpu', 0) for pod in pods) / 1000:g}"


def _show_cluster(cluster: Cluster) -> None:
    rows = []
    for name, node in cluster.nodes.records.items():
        pods = (f"{pod.name} ({_cpus([pod])})" for pod in cluster.pods.records.values() if pod.node == name)
        rows.append([name, dict(node.labels)["topology.kubernetes.io/zone"], ", ".join(pods)])
    _show("The sample cluster: each node has 4 CPUs", ["NODE", "ZONE", "PODS (CPUS)"], rows)


async def _call(http: aiohttp.ClientSession, verb: str, **args: object) -> Any:
    async with http.post(f"/{verb}", json=args) as response:
        return await response.json()


async def _show_placement(http: aiohttp.ClientSession, cluster: Cluster, pod: Any) -> None:
    names = list(cluster.nodes.records)
    filtered = await _call(http, "filter", Pod=pod, NodeNames=names)
    scored = await _call(http, "prioritize", Pod=pod, NodeNames=filtered["NodeNames"])
    reasons = filtered["FailedNodes"] | filtered["FailedAndUnresolvableNodes"]
    scores = {each["Host"]: str(each["Score"]) for each in scored}
    title = "web-3 must not share a node with another web pod, and prefers the cache's zone"
    rows = ([name, reasons.get(name, "passes"), scores.get(name, "")] for name in names)
    _show(title, ["NODE", "POST /filter", "POST /prioritize"], rows)


async def _show_preemptions(http: aiohttp.ClientSession, cluster: Cluster, pods: list[Any]) -> None:
    title = "Two pods of high priority fit nowhere. archiver is a Job, 3 hours in, and worker has 6 replicas"
    rows: list[Sequence[str]] = []
    for pod in pods:
        incoming = read_incoming(pod)
        offer = {
            node: {"Pods": [{"UID": each.uid} for each in candidate.victims]}
            for node, candidate in default_preemption.candidates(cluster, incoming).items()
        }
        await _call(http, "preempt", Pod=pod, NodeNameToMetaVictims=offer)
        async with http.get("/decisions") as response:
            ours = (await response.json())["decisions"][-1]
        label = [f"{incoming.pod.name}, {_cpus([incoming.pod])} CPUs"]
        if not incoming.may_preempt:
            label.append("preemptionPolicy: Never")
        rows += zip_longest(label, _evictions(ours["stock"]), _evictions(ours), fillvalue="")
    _show(title, ["PREEMPTOR", "THE STOCK SCHEDULER EVICTS", "POST /preempt"], rows)


def _evictions(side: Stock) -> list[str]:
    if not side["victims"]:
        return ["nobody"]
    names = ", ".join(each["pod"].partition("/")[2] for each in side["victims"])
    totals = side["totals"]
    return [
        f"{names} on {side['node']}",
        f"Pods evicted: {totals['pods']}",
        f"Outages: {totals['outages']}",
        f"Work lost: {totals['coreHoursLost']:.0f} core-hours",
    ]
