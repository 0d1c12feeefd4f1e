"""Making the plan for a gang's members that have no node, or saying what stands in the way."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from extender.cache.cluster import Cluster
from extender.cache.expected import ExpectedPlan, Nominee
from extender.kube.pod import Pod
from extender.policy.protection_index import ProtectionIndex
from extender.policy.workloads import Workloads
from extender.preempt.decision import Hold
from extender.preempt.gang import shortfall
from extender.preempt.gang.beside_stock import held_to_stock
from extender.preempt.gang.demand import Demand, demand_of
from extender.preempt.gang.drafts import Draft
from extender.preempt.gang.members import Gang
from extender.preempt.gang.pool import Pool, pool_of
from extender.preempt.gang.search import Search
from extender.preempt.gang.shapes import Shape
from extender.preempt.gang.ties import Ties


class Plan(NamedTuple):
    """What can be done for a gang."""

    placeable: int  # members, with those that have a node already
    can_start: bool
    hold: Hold = Hold()  # the protections in the way, if the gang could start without them
    nominees: tuple[Nominee, ...] = ()
    victims: tuple[Pod, ...] = ()  # with the terminating pods that it counts on


def plan_for(
    workloads: Workloads,
    protections: ProtectionIndex,
    gang: Gang,
    offered: Collection[str] | None = None,
) -> Plan:
    """offered: if given, the only nodes where the preemptor and its like can have victims."""
    cluster = workloads.cluster
    with cluster.expected.showing(ExpectedPlan(gang.group)):
        demand = demand_of(cluster, protections, gang, offered, workloads.now)
        plan = _plan(workloads, protections, gang, demand)
        opened = None if plan.can_start else shortfall.with_domains_opened(cluster, demand)
        if opened and _plan(workloads, protections, gang, opened).can_start:
            return Plan(plan.placeable, can_start=True)  # each member is then decided alone
        return plan


def _plan(workloads: Workloads, protections: ProtectionIndex, gang: Gang, demand: Demand) -> Plan:
    cluster = workloads.cluster
    shapes = demand.first_members()
    most = shortfall.most_placeable(workloads, protections, demand) if shapes else 0
    if most < demand.needed:
        hold = shortfall.hold_by_capacity(workloads, protections, demand, demand.needed - most)
        return Plan(demand.settled + most, False, hold)
    if not shapes:
        return Plan(demand.settled, True)

    pool = pool_of(workloads, protections, shapes, demand.hosts)
    ties = Ties(cluster, shapes)
    search = Search(pool, shapes, ties)
    draft = search.best()
    if draft is None:
        return Plan(demand.settled, demand.needed <= 0)
    # Members that are left for a later plan count as far as the nodes' capacities show.
    others = sum(demand.fitting()) - sum(len(shape.members) for shape in shapes)
    others += shortfall.in_spare_room(cluster, demand, pool, shapes, draft)
    placed = others + len(draft.places)
    if placed < demand.needed:
        hold = shortfall.hold_after(workloads, protections, shapes, ties, draft, demand.needed - placed)
        return Plan(demand.settled + placed, False, hold)
    draft = held_to_stock(cluster, gang.group, pool, shapes, ties, search, draft)
    return _as_plan(cluster, pool, shapes, draft, demand.settled + others)


def _as_plan(cluster: Cluster, pool: Pool, shapes: Sequence[Shape], draft: Draft, others: int) -> Plan:
    """others: the members that count as placeable, and that the draft was not for."""
    members = [iter(shape.members) for shape in shapes]
    nominees = []
    for shape, node in draft.places:
        name = cluster.nodes.names.key(shapes[shape].needs.nodes[node])
        nominees.append(Nominee(next(members[shape]).pod._replace(nominated_node=name), shape))
    victims = tuple(cluster.pods.records[pool.rows[victim.at]] for victim in draft.all_victims())
    return Plan(others + len(nominees), True, Hold(), tuple(nominees), victims)
