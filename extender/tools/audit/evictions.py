"""What the workloads' next pods would evict, under stock and under the policy."""

from collections.abc import Iterable, Iterator
from itertools import islice

from typing_extensions import TypedDict

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming
from extender.model.fit.filters import feasible
from extender.policy.protection_index import ProtectionIndex
from extender.preempt.record.losses import Loss, Losses, Totals, totals_of
from extender.tools.audit.workloads import Workload
from extender.tools.engine import Engine
from extender.tools.specs import Specs

MAX_PREEMPTORS = 20  # each takes up to a second in the largest cluster
MAX_TRIED = 1000  # workloads. Each takes a pass over the nodes
_NEW = "audit"  # the UID of a pod that does not exist


class Evictions(TypedDict):
    """The sums over one pod of each of these workloads. Each pod is tried alone."""

    preemptors: list[str]
    stock: Totals
    ours: Totals


def evictions(
    cluster: Cluster, protections: ProtectionIndex, specs: Specs, workloads: Iterable[Workload], now: float
) -> Evictions:
    engine = Engine(cluster, protections)
    losses = Losses(cluster, protections, now)
    names = []
    ours: list[Loss] = []
    theirs: list[Loss] = []
    for name, incoming in islice(_preemptors(cluster, specs, workloads), MAX_PREEMPTORS):
        found = engine.preemptions(incoming, now)
        if found.ours.victims:  # a pod that is held back is in another table, and is no saving
            names.append(name)
            ours += losses.of(incoming.pod, found.ours.victims).values()
            theirs += losses.of(incoming.pod, found.stock.victims).values()
    return Evictions(preemptors=names, stock=totals_of(theirs), ours=totals_of(ours))


def _preemptors(
    cluster: Cluster, specs: Specs, workloads: Iterable[Workload]
) -> Iterator[tuple[str, Incoming]]:
    """Yield the next pods that fit on no node: pending ones first, then by priority."""
    lowest = cluster.pods.facts["priority"][cluster.pods.serials > 0].min(initial=2**31)
    able = (each for each in workloads if each.may_preempt and each.newest.priority > lowest)
    # A DaemonSet has no next pod, unless one is pending.
    able = (each for each in able if each.pending or not each.newest.daemon)
    nodes = cluster.nodes.all_rows()
    for workload in sorted(able, key=lambda each: (not each.pending, -each.newest.priority))[:MAX_TRIED]:
        pod = workload.newest
        incoming = specs.another(pod, _NEW) if pod.node else specs.incoming(pod)
        if incoming and not len(feasible(cluster, incoming, nodes)):
            yield workload.name, incoming
