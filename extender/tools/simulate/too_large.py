"""Marking the pods that no node could hold, even in an empty cluster."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.resources import GPU, Resources
from extender.model.fit.filters import admitting
from extender.tools.simulate.trace import Arrival, Trace
from scoring.arrays import Ints


def copies_that_fit(requests: Resources, room: Callable[[str], Ints]) -> Ints:
    """Return how many pods with these requests each node has room for."""
    fitting: Ints = np.min([room(name) // amount for name, amount in requests], axis=0)
    return fitting


def marked(trace: Trace) -> Trace:
    """Return the trace with `can_run` set, and a warning for each cause."""
    arrivals, notes = list[Arrival](), list(trace.notes)
    cluster, causes = Cluster(trace.nodes), dict[object, tuple[str, str] | None]()
    by_cause: defaultdict[str, list[tuple[Arrival, str]]] = defaultdict(list)
    for each in trace.arrivals:
        key = each.incoming.pod.requests, each.workers, repr(each.incoming.placement)
        if key not in causes:
            causes[key] = _cause(cluster, each, trace.shares)
        if found := causes[key]:
            by_cause[found[0]].append((each, found[1]))
        arrivals.append(each._replace(can_run=False) if found else each)
    for cause, pods in by_cause.items():
        first, detail = pods[0]
        count = sum(each.workers for each, _ in pods)
        notes.append(
            f"Warning: pods that can never be placed, because {cause}: {count:,}. "
            f"The first is {first.incoming.pod.name}{detail}."
        )
    return trace._replace(arrivals=arrivals, notes=tuple(notes))


def _cause(cluster: Cluster, arrival: Arrival, shares: bool) -> tuple[str, str] | None:
    """Return the kind of cause, and this pod's figures."""
    nodes, requests = (
        admitting(cluster, arrival.incoming, cluster.nodes.all_rows()),
        arrival.incoming.pod.requests,
    )
    if not len(nodes):
        return "no node suits their GPU models, node affinity or tolerations", ""

    def room(resource: str) -> Ints:
        return cluster.nodes.allocatable_of(resource)[nodes]

    for name, amount in requests:
        if amount > (most := room(name).max()):
            unit = 1000 if name == "cpu" or (name == GPU and shares) else 1
            size, suffix = (2**30, " GiB") if name in ("memory", "ephemeral-storage") else (unit, "")
            figures = f"{amount / size:,.6g}{suffix} where the most is {most / size:,.6g}{suffix}"
            return f"no node that suits them has enough {name}", f", which asks for {figures}"
    if (fitting := int(copies_that_fit(requests, room).sum())) < arrival.workers:
        if fitting:
            return (
                "their job's workers do not fit at once",
                f", with {arrival.workers:,} where {fitting:,} fit",
            )
        return "no one node has all that they ask for", ""
    return None
