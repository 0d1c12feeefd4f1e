"""For each workload: who can preempt its pods today, and which of them the policy protects."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from typing_extensions import TypedDict

from extender.cache.cluster import Cluster
from extender.cache.storage import ints
from extender.kube.schema import timestamp
from extender.policy.model import BuiltIn
from extender.policy.protection_index import ProtectionIndex
from extender.preempt.budgets import hard_allowances
from extender.tools.audit.preemptors import Preemptors
from extender.tools.audit.workloads import Workload
from scoring.arrays import NONE, Ints


class Protected(TypedDict):
    """The pods of a workload that one rule protects now."""

    rule: str
    pods: int
    # When the first and the last of them lose all protection; None if no time ends it.
    firstEnds: str | None
    lastEnds: str | None
    overriddenBy: list[str]  # priority classes


class Exposure(TypedDict):
    """One workload."""

    workload: str
    priority: int
    pods: int  # that run
    preemptible: int  # today
    preemptibleBy: list[str]  # priority classes, highest first
    protected: list[Protected]


def exposures(
    cluster: Cluster,
    protections: ProtectionIndex,
    workloads: Sequence[Workload],
    preemptors: Sequence[Preemptors],
    now: float,
) -> Iterator[Exposure]:
    workloads = [each for each in workloads if each.running]
    every = ints(cluster.pods.rows[pod.uid] for each in workloads for pod in each.running)
    numbers, ends = protections.protection(every, now), protections.ends(every, frozenset(), now)
    allowances = hard_allowances(cluster, protections)
    hard = {cluster.budgets.numbers[key]: allowed for key, allowed in allowances.items()}
    names, first = [*protections.names, BuiltIn.BUDGET], 0
    # (classes, node rows)
    reach = np.array([each.reach for each in preemptors], np.bool_).reshape(
        -1, max(1, cluster.nodes.names.limit)
    )
    priorities = ints(each.priority for each in preemptors)

    for workload in workloads:
        own = slice(first, first := first + len(workload.running))
        rows, rule, until = every[own], numbers[own], ends[own]
        if hard:
            kept = _over_budget(cluster, hard, rows, np.flatnonzero(rule == NONE))
            rule[kept], until[kept] = len(names) - 1, math.inf
        nodes, priority = cluster.pods.nodes_of(rows), workload.newest.priority
        threats = reach[:, nodes] & (priorities > priority)[:, None]
        able = [preemptors[i] for i in np.flatnonzero(threats.any(axis=1)).tolist()]
        protected = [
            Protected(
                rule=str(names[number]),
                pods=int(np.count_nonzero(pods := rule == number)),
                firstEnds=_date(until[pods].min()),
                lastEnds=_date(until[pods].max()),
                overriddenBy=[each.name for each in able if _overrides(each, names[number], nodes[pods])],
            )
            for number in sorted(set(rule.tolist()) - {NONE})
        ]
        yield Exposure(
            workload=workload.name,
            priority=priority,
            pods=len(rows),
            preemptible=int(np.count_nonzero(threats.any(axis=0))),
            preemptibleBy=[each.name for each in able],
            protected=protected,
        )


def _over_budget(cluster: Cluster, hard: dict[int, int], rows: Ints, unprotected: Ints) -> list[int]:
    """Return the positions of the pods that are left once the hard PDBs' disruptions are spent on others."""
    start, stop, budgets = cluster.budgets.of_pods(rows)
    spent: Counter[int] = Counter()
    kept = []
    for at in unprotected[start[unprotected] < stop[unprotected]].tolist():
        own = [budget for budget in budgets[start[at] : stop[at]].tolist() if budget in hard]
        if any(spent[budget] >= hard[budget] for budget in own):
            kept.append(at)
        else:
            spent.update(own)
    return kept


def _overrides(preemptors: Preemptors, rule: str, nodes: Ints) -> bool:
    return any(rule in rules and reach[nodes].any() for rules, reach in preemptors.overriding.items())


def _date(seconds: float) -> str | None:
    return timestamp(seconds) if seconds < math.inf else None
