"""Making the plan for a gang's members that have no node, or saying what stands in the way."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.expected import ExpectedPlan, Nominee
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.policy.protection_index import ProtectionIndex
from extender.policy.workloads import Workloads
from extender.preempt.decision import Hold
from extender.preempt.gang.beside_stock import held_to_stock
from extender.preempt.gang.drafts import Draft
from extender.preempt.gang.members import Gang
from extender.preempt.gang.pool import Pool, pool_of
from extender.preempt.gang.search import Search
from extender.preempt.gang.shapes import MAX_TABLES, Shape, alike, capacity_without, only_on, shapes_of
from extender.preempt.gang.ties import Ties
from extender.preempt.room import is_stale
from extender.preempt.victims.obstacles import obstacles
from scoring.arrays import NONE, Ints, IntTable

MAX_MEMBERS = 256  # in one plan, which keeps it within a second. A larger gang gets one plan after another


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
        hosts, missing = _hosts_and_missing(cluster, gang, workloads.now)
        groups = alike(missing)
        shapes = shapes_of(cluster, protections, groups[:MAX_TABLES], gang.bound, workloads.now)
        if offered is not None:
            shapes = [
                _where_offered(cluster, each, offered) if each.members[0] in groups[0] else each
                for each in shapes
            ]
        wanted = [len(shape.members) for shape in shapes]
        wanted[0] += gang.to_come
        # Members beyond the limits count as far as each node's capacity shows, or else as placeable.
        settled = len(hosts) + sum(map(len, groups[MAX_TABLES:]))
        needed = min(gang.minimum or 0, gang.size + gang.to_come) - settled
        fitting = [min(count, int(shape.capacity.sum())) for count, shape in zip(wanted, shapes, strict=True)]
        if sum(fitting) < max(needed, 1):
            short = next(
                each for each, count in zip(shapes, wanted, strict=True) if each.capacity.sum() < count
            )
            hold = Hold()
            if _could_place(cluster, shapes, wanted) >= needed > 0:
                taken = np.outer(short.capacity, short.taken_by(short.incoming.pod))
                hold = _hold(workloads, protections, short, taken, needed - sum(fitting))
            return Plan(settled + sum(fitting), needed <= 0, hold)

        shapes = _first_members(shapes, fitting)
        later = sum(fitting) - sum(len(shape.members) for shape in shapes)
        pool = pool_of(workloads, protections, shapes, hosts[hosts != NONE])
        ties = Ties(cluster, shapes)
        search = Search(pool, shapes, ties)
        draft = search.best()
        placed = later + (len(draft.places) if draft else 0)
        if draft is None or placed < needed:
            hold = (
                _hold_after(workloads, protections, shapes, ties, draft, needed - placed) if draft else Hold()
            )
            return Plan(settled + placed, needed <= 0, hold)
        draft = held_to_stock(cluster, gang.group, pool, shapes, ties, search, draft)
        return _as_plan(cluster, pool, shapes, draft, settled + later)


def _hosts_and_missing(cluster: Cluster, gang: Gang, now: float) -> tuple[Ints, list[Incoming]]:
    """Return the node row of each member that is bound or has its room coming, and the other members."""
    nominated = {pod.uid: pod.nominated_node for pod in cluster.nominated()}
    hosts = [pod.node for pod in gang.bound]
    missing = gang.unbound[:1]
    for member in gang.unbound[1:]:
        node = nominated.get(member.pod.uid)
        if node and not is_stale(cluster, member._replace(spread=(), pod=_alone(member.pod)), node, now):
            hosts.append(node)
        else:
            missing.append(member)
    return cluster.nodes.rows(hosts), missing


def _alone(pod: Pod) -> Pod:
    """Its affinity may be for members that are not bound yet."""
    return pod._replace(affinity=pod.affinity._replace(required=()))


def _where_offered(cluster: Cluster, shape: Shape, offered: Collection[str]) -> Shape:
    needs = shape.needs
    needs_no_victims = (needs.left_short(shape.may_go & ~shape.attributes.harmful) <= 0).all(axis=1)
    return only_on(shape, needs_no_victims | np.isin(needs.nodes, cluster.nodes.rows(list(offered))))


def _first_members(shapes: Sequence[Shape], counts: Sequence[int]) -> list[Shape]:
    """Cut the shapes down to these counts, and to the limit. Copies stand in for members that are to come."""
    kept = []
    room = MAX_MEMBERS
    for shape, count in zip(shapes, counts, strict=True):
        members = shape.members[: min(count, room)]
        for number in range(len(members), min(count, room)):
            members.append(members[0]._replace(pod=members[0].pod._replace(uid=f"to-come-{number}")))
        room -= len(members)
        if members:
            kept.append(shape._replace(members=members))
    return kept


def _could_place(cluster: Cluster, shapes: Sequence[Shape], wanted: Sequence[int]) -> int:
    """Return how many members the nodes would hold at most, if nothing were protected."""
    held = (capacity_without(cluster, each.incoming, each.needs, each.attributes.eligible) for each in shapes)
    return sum(min(count, int(each.sum())) for count, each in zip(wanted, held, strict=True))


def _hold_after(
    workloads: Workloads,
    protections: ProtectionIndex,
    shapes: Sequence[Shape],
    ties: Ties,
    draft: Draft,
    lacking: int,
) -> Hold:
    """Name the protections that keep out the members that a draft left over."""
    number = max(range(len(shapes)), key=draft.left.__getitem__)
    shape = only_on(shapes[number], draft.start.nodes[number] & ~ties.ruled_out(number, draft.places))
    taken = np.zeros_like(shape.needs.need)
    for other, node in draft.places:
        taken[node] += shape.taken_by(shapes[other].incoming.pod)
    allowed = shape.attributes.allowed.copy()
    for budget, spent in draft.ledger.spent.items():
        allowed[budget] = max(allowed[budget] - spent, 0)
    shape = shape._replace(attributes=shape.attributes._replace(allowed=allowed))
    return _hold(workloads, protections, shape, taken, lacking)


def _hold(
    workloads: Workloads, protections: ProtectionIndex, shape: Shape, taken: IntTable, lacking: int
) -> Hold:
    """taken: (N, D) by the members that can be placed. lacking: how many more it takes."""
    needs = shape.needs._replace(need=shape.needs.need + taken)
    found = obstacles(workloads.cluster, protections, shape.attributes, needs, workloads.now)
    until = float(np.sort(found.free_at)[lacking - 1]) if lacking <= len(found.free_at) else math.inf
    return found.hold._replace(until=until if found.hold.rules and until < math.inf else None)


def _as_plan(cluster: Cluster, pool: Pool, shapes: Sequence[Shape], draft: Draft, others: int) -> Plan:
    """others: the members that count as placeable, and that the draft was not for."""
    members = [iter(shape.members) for shape in shapes]
    nominees = []
    for shape, node in draft.places:
        name = cluster.nodes.names.key(shapes[shape].needs.nodes[node])
        nominees.append(Nominee(next(members[shape]).pod._replace(nominated_node=name), shape))
    victims = tuple(cluster.pods.records[pool.rows[victim.at]] for victim in draft.all_victims())
    return Plan(others + len(nominees), True, Hold(), tuple(nominees), victims)
