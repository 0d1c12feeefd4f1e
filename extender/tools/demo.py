"""What `reprieve demo` shows. It plays the scheduler's part for the sample's pending pods."""

import time
from collections.abc import Iterable
from typing import Any

import aiohttp
from rich.console import Console
from rich.table import Table

from extender.cache.cluster import Cluster
from extender.kube.incoming import read_incoming
from extender.kube.pod import Pod
from extender.model import default_preemption
from extender.preempt.record.report import Stock
from extender.server.lifecycle import serving
from extender.sources import snapshot

console = Console(markup=False, highlight=False)


async def run_demo() -> None:
    later = time.time() - snapshot.SAMPLE_TIME  # so that the pods are as old as they were then
    records = [
        each._replace(started=each.started + later) if isinstance(each, Pod) and each.started else each
        for each in snapshot.load(snapshot.SAMPLE)
    ]
    pods = snapshot.sample_pods()
    console.print("Starting. The first run compiles the kernels, which takes up to a minute.", style="dim")
    async with (
        serving(records, "127.0.0.1", 0) as url,
        aiohttp.ClientSession(url, raise_for_status=True) as http,
    ):
        cluster = Cluster(records)
        console.print(_cluster_table(cluster))
        console.print(await _placement_table(http, cluster, pods["web-3"]))
        console.print(await _preemption_table(http, cluster, [pods["report"], pods["checkout"]]))


def _table(title: str, *columns: str) -> Table:
    width = min(console.width, 100)
    return Table(*columns, title=f"\n{title}", title_justify="left", title_style="bold", width=width)


def _cpus(pods: Iterable[Pod]) -> str:
    return f"{sum(dict(pod.requests).get('cpu', 0) for pod in pods) / 1000:g}"


def _cluster_table(cluster: Cluster) -> Table:
    table = _table("The sample cluster: each node has 4 CPUs", "Node", "Zone", "Pods (CPUs)")
    for name, node in cluster.nodes.records.items():
        pods = (f"{pod.name} ({_cpus([pod])})" for pod in cluster.pods.records.values() if pod.node == name)
        table.add_row(name, dict(node.labels)["topology.kubernetes.io/zone"], ", ".join(pods))
    return table


async def _call(http: aiohttp.ClientSession, verb: str, **args: object) -> Any:
    async with http.post(f"/{verb}", json=args) as response:
        return await response.json()


async def _placement_table(http: aiohttp.ClientSession, cluster: Cluster, pod: Any) -> Table:
    names = list(cluster.nodes.records)
    filtered = await _call(http, "filter", Pod=pod, NodeNames=names)
    scored = await _call(http, "prioritize", Pod=pod, NodeNames=filtered["NodeNames"])
    reasons = filtered["FailedNodes"] | filtered["FailedAndUnresolvableNodes"]
    scores = {each["Host"]: str(each["Score"]) for each in scored}
    title = "web-3 must not share a node with another web pod, and prefers the cache's zone"
    table = _table(title, "Node", "POST /filter", "POST /prioritize")
    for name in names:
        table.add_row(name, reasons.get(name, "passes"), scores.get(name, ""))
    return table


async def _preemption_table(http: aiohttp.ClientSession, cluster: Cluster, pods: list[Any]) -> Table:
    title = "Two pods of high priority fit nowhere. archiver is a Job, 3 hours in, and worker has 6 replicas"
    table = _table(title, "Preemptor", "The stock scheduler evicts", "POST /preempt")
    table.show_lines = True
    for pod in pods:
        incoming = read_incoming(pod)
        offer = {
            node: {"Pods": [{"UID": each.uid} for each in candidate.victims]}
            for node, candidate in default_preemption.candidates(cluster, incoming).items()
        }
        await _call(http, "preempt", Pod=pod, NodeNameToMetaVictims=offer)
        async with http.get("/decisions") as response:
            ours = (await response.json())["decisions"][-1]
        label = f"{incoming.pod.name}, {_cpus([incoming.pod])} CPUs"
        label += "" if incoming.may_preempt else "\npreemptionPolicy: Never"
        table.add_row(label, *(_evictions(each) for each in (ours["stock"], ours)))
    return table


def _evictions(side: Stock) -> str:
    if not side["victims"]:
        return "nobody"
    names, totals = ", ".join(each["pod"].partition("/")[2] for each in side["victims"]), side["totals"]
    lines = (
        f"{names} on {side['node']}",
        f"Pods evicted: {totals['pods']}",
        f"Outages: {totals['outages']}",
        f"Work lost: {totals['coreHoursLost']:.0f} core-hours",
    )
    return "\n".join(lines)
