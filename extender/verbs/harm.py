"""Who may be a victim, and what harm each would do: the input of the victim search."""

from collections.abc import Iterable

import numpy as np

from extender.cluster.mirror import Cluster
from extender.kube.pod import Pod
from extender.verbs.ledger import Promise
from extender.verbs.needs import Needs
from scoring.arrays import Bools, Floats, Ints
from scoring.victims.problem import Problem

# Seconds.
LEAVING_WITHIN = 120  # a pod that will be gone this soon costs nothing to name
OVERDUE_AFTER = 5  # past its grace period; a healthy kubelet needs a moment, and clocks differ


def problem_for(
    cluster: Cluster,
    preemptor: Pod,
    needs: Needs,
    offered: Bools,
    considered: Bools,
    promises: Iterable[Promise],
    now: float,
) -> tuple[Problem, Ints]:
    """Return the problem, and the row of each of its pods. offered, considered: over `needs.pods`."""
    facts = cluster.pods.facts
    due = _due_times(cluster, promises)[needs.pods]
    # The scheduler would wait for ever on a victim that is stuck terminating.
    eligible = (
        considered & (facts["priority"][needs.pods] < preemptor.priority) & (due >= now - OVERDUE_AFTER)
    )
    eligible &= ~facts["unreadable"][needs.pods]
    rows = needs.pods[eligible]

    unit_sizes = cluster.nodes.unit_sizes()
    unit_size = np.zeros(needs.need.shape[1])
    unit_size[: len(needs.resources)] = [unit_sizes.get(name, 0) for name in needs.resources]
    problem = Problem(
        bounds=np.concatenate([[0], np.cumsum(needs.count_by_node(eligible))]),
        need=needs.need,
        gives=needs.gives.compress(eligible, axis=0),
        unit_size=unit_size,
        # A DaemonSet pod cannot move to another node, so it goes last within its priority.
        level=facts["priority"][rows] + 0.5 * facts["daemon"][rows],
        cost=(due[eligible] > now + LEAVING_WITHIN).astype(np.int64),
        size=cluster.pods.requests.sizes(rows, unit_sizes),
        runtime=np.maximum(now - facts["started"][rows], 0).astype(np.int64),
        offered=offered[eligible],
        budgets=cluster.budgets.of_pods(rows),
        allowed=cluster.budgets.allowed,
    )
    return problem, rows


def _due_times(cluster: Cluster, promises: Iterable[Promise]) -> Floats:
    """By pod row: when it will be gone, counting the evictions that we asked for and do not see yet."""
    due = cluster.pods.facts["due"].copy()
    for promise in promises:
        for victim in promise.victims:
            row = cluster.pods.rows.get(victim.uid)
            if row is not None:
                due[row] = min(due[row], promise.made + max(victim.grace, 0))
    return due
