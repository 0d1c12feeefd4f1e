"""Who may be a victim, and what harm each would do: the input of the victim search."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from extender.cache.affinity import matching_all
from extender.cache.cluster import Cluster
from extender.cache.disruptions import already_counted_for
from extender.kube.pod import Pod
from extender.model.fit.needs import Needs
from extender.policy.model import BuiltIn
from extender.policy.protection_index import ProtectionIndex
from extender.policy.workloads import LEAVING_WITHIN, OVERDUE_AFTER
from extender.preempt.budgets import allowances_of
from scoring.arrays import NONE, Bools, Ints, Ragged
from scoring.victims.costs import Costs
from scoring.victims.problem import FORBIDDEN, OVERRIDE, VIOLATION, Problem


class VictimAttributes(NamedTuple):
    """For one preemptor and P pods: which of them it may evict, and what each eviction would breach."""

    rows: Ints  # (P,)
    eligible: Bools  # (P,) protection aside
    protection: Ints  # (P,) its number, or NONE
    harmful: Bools  # (P,) it is eligible, and is not leaving anyway
    runtime: Ints  # (P,) seconds
    budgets: Ragged  # by pod: the PDBs that its eviction would spend
    allowed: Ints  # by PDB
    hard: Bools  # by PDB
    overrides: frozenset[str]  # the rules that the preemptor may pass

    def rules_against(
        self, protections: ProtectionIndex, pods: Ints, node: Ints
    ) -> Iterator[tuple[int, str]]:
        """Yield each of these pods that a rule covers, with the rule. A node's pods spend PDBs together."""
        for pod in pods[self.protection[pods] != NONE].tolist():
            yield pod, protections.names[self.protection[pod]]
        if self.hard.any():
            spent = [(pod, budget) for pod, budget in self.spending(pods) if self.hard[budget]]
            totals = Counter((node[pod], budget) for pod, budget in spent)
            overspent = {pod for pod, budget in spent if totals[node[pod], budget] > self.allowed[budget]}
            yield from ((pod, BuiltIn.BUDGET) for pod in overspent if self.protection[pod] == NONE)

    def under_spent_budget(self) -> Bools:
        """Mark the pods of the hard PDBs that allow no disruption, unless the preemptor may pass those."""
        is_spent = self.hard & (self.allowed == 0) & (BuiltIn.BUDGET not in self.overrides)
        start, stop, budgets = self.budgets
        if not is_spent.any():
            return np.zeros(len(start), np.bool_)
        before = np.append(0, np.cumsum(is_spent[budgets]))
        marked: Bools = before[stop] > before[start]
        return marked

    def spending(self, pods: Ints) -> Iterator[tuple[int, int]]:
        """Yield a (pod, PDB) pair for each PDB that evicting one of these pods would spend."""
        start, stop, budgets = self.budgets
        for pod in pods[start[pods] < stop[pods]].tolist():
            yield from ((pod, budget) for budget in budgets[start[pod] : stop[pod]].tolist())


def attributes_of(
    cluster: Cluster,
    protections: ProtectionIndex,
    preemptor: Pod,
    rows: Ints,
    now: float,
) -> VictimAttributes:
    facts = cluster.pods.facts
    seen_due = facts["due"][rows]
    overrides = protections.overridable_by(preemptor)
    protection = protections.protection(rows, now, overrides)
    # Only the watch can lift a protection. A reply of ours may never have been acted on.
    protection[(seen_due <= now + LEAVING_WITHIN) & (protection != protections.static)] = NONE
    named = _about_to_leave(cluster)
    leaving = (seen_due <= now + LEAVING_WITHIN) | (named[rows] & (protection == NONE))

    # A pod that is about to be gone makes room whatever its priority. It is awaited, and never named.
    is_awaited = seen_due <= now + LEAVING_WITHIN
    if preemptor.affinity.required:  # the preemptor may have to be bound while it is still there
        is_awaited &= ~np.isin(rows, matching_all(cluster, preemptor.affinity.required))
    eligible = (facts["priority"][rows] < preemptor.priority) | is_awaited
    eligible &= seen_due >= now - OVERDUE_AFTER  # the preemptor would wait for ever on one that is stuck
    eligible &= ~facts["unreadable"][rows]

    allowances = allowances_of(cluster, protections)
    start, stop, budgets = allowances.spent_by(cluster, rows)
    paid = [cluster.pods.rows.get(uid, NONE) for uid in already_counted_for(cluster, preemptor.uid)]
    free = leaving | np.isin(rows, paid) if paid else leaving

    return VictimAttributes(
        rows,
        eligible,
        protection,
        eligible & ~leaving,
        np.maximum(now - facts["started"][rows], 0).astype(np.int64),
        Ragged(start, np.where(free, start, stop), budgets),
        allowances.allowed,
        allowances.hard,
        overrides,
    )


def problem_for(
    cluster: Cluster,
    protections: ProtectionIndex,
    attributes: VictimAttributes,
    costs: Callable[[Ints], Costs],
    needs: Needs,
    offered: Bools,
    stock: Ints,
    considered: Bools,
) -> tuple[Problem, Ints]:
    """Return the problem, and the position in `needs.pods` of each of its pods. `costs` takes those."""
    passable = protections.passable(attributes.overrides)
    eligible = attributes.eligible & considered & passable[attributes.protection] & needs.usable[needs.node]
    pods = np.flatnonzero(eligible)
    rows, facts = attributes.rows[pods], cluster.pods.facts

    # An unusable node is left with a need and no pods to meet it.
    need = needs.need.copy()
    need[~needs.usable, 0] = 1
    unit_sizes = cluster.nodes.unit_sizes()
    unit_size = np.zeros(need.shape[1])
    unit_size[: len(needs.resources)] = [unit_sizes.get(name, 0) for name in needs.resources]
    start, stop, budgets = attributes.budgets
    problem = Problem(
        bounds=np.concatenate([[0], np.cumsum(needs.count_by_node(eligible))]),
        need=need,
        gives=needs.gives.compress(eligible, axis=0),
        unit_size=unit_size,
        # A DaemonSet pod cannot move to another node, so it goes last within its priority.
        level=2 * facts["priority"][rows] + facts["daemon"][rows],
        costs=costs(pods),
        size=cluster.pods.requests.sizes(rows, unit_sizes),
        runtime=attributes.runtime[pods],
        offered=offered[pods],
        stock=stock,
        protected=attributes.protection[pods] != NONE,
        budgets=Ragged(start[pods], stop[pods], budgets),
        allowed=attributes.allowed,
        breach=np.where(
            attributes.hard, OVERRIDE if BuiltIn.BUDGET in attributes.overrides else FORBIDDEN, VIOLATION
        ),
    )
    return problem, pods


def _about_to_leave(cluster: Cluster) -> Bools:
    """Mark, by pod row, the victims of recent replies that will be gone soon."""
    rows = cluster.pods.rows
    leaving = np.zeros(len(cluster.pods.serials), np.bool_)
    leaving[[rows[uid] for uid in cluster.expected.victims_gone_within(LEAVING_WITHIN) if uid in rows]] = True
    return leaving
