"""Every pod that a gang might evict, with its costs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from extender.cache.storage import ints
from extender.policy.protection_index import ProtectionIndex
from extender.policy.workloads import Workloads
from extender.preempt.gang.shapes import Shape, strongest
from extender.preempt.victims.costs import for_pods, plain_costs, weigh
from extender.preempt.victims.harm import problem_for
from scoring.arrays import NONE, Ints
from scoring.victims.costs import UNLIMITED, Costs
from scoring.victims.problem import Problem

# Added to the cost of an outage. It is above the cost of 16 of the dearest pods, and sums stay exact.
OUTAGE_PENALTY = 2**47


class Pool(NamedTuple):
    """P pods, node by node. `problem` has their costs and PDBs, and each shape has its own needs."""

    problem: Problem
    position: Ints  # (P,) among the pods of the shapes' needs
    rows: Ints  # (P,)
    node: Ints  # (P,) the position of each pod's node
    gang: Ints  # (P,) the number of the gang that it pays for, or NONE
    levels: list[int]  # of the pods that are not leaving, the highest first
    is_default_cost: bool

    def avoiding_outages(self) -> "Pool":
        costs = self.problem.costs
        serves = np.flatnonzero(
            (costs.outage_at > 0) & (costs.outage_at <= costs.steps.stop - costs.steps.start)
        )
        steps = costs.steps.values.copy()
        steps[costs.steps.start[serves] + costs.outage_at[serves] - 1] += OUTAGE_PENALTY
        whole = costs.whole.copy()
        whole[serves] = np.minimum(whole[serves] + OUTAGE_PENALTY, UNLIMITED)
        costs = costs._replace(steps=costs.steps._replace(values=steps), whole=whole)
        return self._replace(problem=self.problem._replace(costs=costs))


def pool_of(workloads: Workloads, protections: ProtectionIndex, shapes: Sequence[Shape], hosts: Ints) -> Pool:
    """hosts: the rows of the nodes that the gang's other members have."""
    first = strongest(shapes)
    needs = first.needs._replace(usable=np.any([shape.capacity > 0 for shape in shapes], axis=0))
    attributes = first.attributes
    harmful = attributes.harmful & first.may_go & needs.usable[needs.node]
    cost = protections.policy.preemption.cost
    weighed = weigh(workloads, cost, first.incoming.pod, attributes.rows[harmful]) if harmful.any() else None

    def costs_of(pods: Ints) -> Costs:
        if weighed is None:
            return for_pods(plain_costs(ints()), np.full(len(pods), NONE))
        return for_pods(weighed.costs, np.where(harmful[pods], weighed.position[attributes.rows[pods]], NONE))

    offered = np.zeros_like(harmful)
    cluster = workloads.cluster
    problem, position = problem_for(
        cluster, protections, attributes, costs_of, needs, offered, stock=ints(), considered=first.may_go
    )
    rows = attributes.rows[position]
    gang = np.full(len(rows), NONE)
    if weighed and weighed.plugin.whole_gangs and workloads.gang is not None:
        gang = workloads.gang[rows]
        _discount_broken_gangs(workloads, protections, problem.costs, rows, hosts)
    levels = np.unique(problem.level[problem.costs.own > 0])[::-1].tolist()
    is_default = (weighed.plugin if weighed else cost).is_default
    return Pool(problem, position, rows, needs.node[position], gang, levels, is_default)


def _discount_broken_gangs(
    workloads: Workloads, protections: ProtectionIndex, costs: Costs, rows: Ints, hosts: Ints
) -> None:
    """An earlier plan paid for each gang that has lost a pod to these members, so its rest costs nothing."""
    gang = protections.workloads.gang
    on_hosts, _ = workloads.cluster.pods.on_nodes(hosts)
    broken = gang[on_hosts[workloads.evicted[on_hosts]]]
    is_paid = np.isin(gang[rows], broken[broken != NONE]) & (costs.own > 0)
    costs.own[is_paid] = 1
    for column in (costs.part, costs.down, costs.room, costs.waiting):
        column[is_paid] = 0
