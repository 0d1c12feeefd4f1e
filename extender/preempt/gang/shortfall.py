"""Whether too few of a gang's members can be placed, and which protections are the cause."""

import math
from collections.abc import Sequence

import numpy as np

from extender.cache.affinity import pods_in_domain, repelling
from extender.cache.cluster import Cluster
from extender.kube.affinity import NO_AFFINITY
from extender.kube.incoming import Incoming
from extender.kube.placement import ANYWHERE
from extender.model.fit.need import ANTI_AFFINITY
from extender.policy.protection_index import ProtectionIndex
from extender.policy.workloads import Workloads
from extender.preempt.decision import Hold
from extender.preempt.gang.demand import Demand
from extender.preempt.gang.drafts import Draft
from extender.preempt.gang.pool import Pool
from extender.preempt.gang.shapes import Shape, capacity_without, only_on, shapes_of, strongest
from extender.preempt.gang.ties import Ties
from extender.preempt.victims.obstacles import obstacles
from scoring.arrays import Bools, IntTable


def most_placeable(workloads: Workloads, protections: ProtectionIndex, demand: Demand) -> int:
    """Return an upper bound on the members that could be placed, beyond those that count as settled."""
    cluster = workloads.cluster
    most = _held_without(cluster, demand, strongest(demand.shapes).may_go)
    if demand.beyond:
        members = [*demand.beyond, *(shape.members[0] for shape in demand.shapes)]
        [least] = shapes_of(cluster, protections, [[_least_of(members)]], (), workloads.now)
        most = min(most, int(least.capacity.sum()) - len(demand.beyond))
    return most


def in_spare_room(cluster: Cluster, demand: Demand, pool: Pool, shapes: Sequence[Shape], draft: Draft) -> int:
    """Return how many members with too low a priority for the draft's victims fit into what those leave."""
    rights = strongest(demand.shapes).rights
    gone = np.zeros_like(demand.shapes[0].may_go)
    gone[pool.position[[victim.at for victim in draft.all_victims()]]] = True
    count = 0
    for shape, wanted, fitting in zip(demand.shapes, demand.counts, demand.fitting(), strict=True):
        if shape.rights < rights and fitting < wanted:
            needs = shape.needs._replace(need=shape.needs.need + _taken(shape, shapes, draft))
            count += min(wanted - fitting, int(capacity_without(cluster, shape.incoming, needs, gone).sum()))
    return count


def with_domains_opened(cluster: Cluster, demand: Demand) -> Demand | None:
    """Return the demand as if no possible victim's anti-affinity counted, or None if that changes nothing.

    Needs go node by node, so they do not show that a victim's going can open the other nodes of its zone.
    """
    shapes = []
    for shape in demand.shapes:
        needs = shape.needs
        column = needs.columns(ANTI_AFFINITY)
        is_open = np.ones(len(needs.nodes), np.bool_)
        for key, rows, _ in repelling(cluster, shape.incoming.pod):
            is_open &= (
                pods_in_domain(cluster, key, np.setdiff1d(rows, needs.pods[shape.may_go]), needs.nodes) == 0
            )
        need = needs.need.copy()
        need[:, column] *= ~is_open[:, None]
        needs = needs._replace(need=need)
        shapes.append(
            shape._replace(
                needs=needs, capacity=capacity_without(cluster, shape.incoming, needs, shape.may_go)
            )
        )
    is_same = all(
        np.array_equal(new.capacity, old.capacity) for new, old in zip(shapes, demand.shapes, strict=True)
    )
    return None if is_same else demand._replace(shapes=shapes)


def hold_by_capacity(
    workloads: Workloads, protections: ProtectionIndex, demand: Demand, lacking: int
) -> Hold:
    """No rule is named if the gang would not fit without any."""
    everyone = strongest(demand.shapes).attributes.eligible
    pairs = zip(demand.shapes, demand.counts, strict=True)
    short = next((shape for shape, count in pairs if shape.capacity.sum() < count), None)
    if short is None or _held_without(workloads.cluster, demand, everyone) < demand.needed:
        return Hold()
    taken = np.outer(short.capacity, short.taken_by(short.incoming.pod))
    return _hold(workloads, protections, short, taken, lacking)


def hold_after(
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
    allowed = shape.attributes.allowed.copy()
    for budget, spent in draft.ledger.spent.items():
        allowed[budget] = max(allowed[budget] - spent, 0)
    shape = shape._replace(attributes=shape.attributes._replace(allowed=allowed))
    return _hold(workloads, protections, shape, _taken(shape, shapes, draft), lacking)


def _hold(
    workloads: Workloads, protections: ProtectionIndex, shape: Shape, taken: IntTable, lacking: int
) -> Hold:
    """taken: (N, D) by the members that can be placed. lacking: how many more it takes."""
    needs = shape.needs._replace(need=shape.needs.need + taken)
    found = obstacles(workloads.cluster, protections, shape.attributes, needs, workloads.now)
    until = float(np.sort(found.free_at)[lacking - 1]) if lacking <= len(found.free_at) else math.inf
    return found.hold._replace(until=until if found.hold.rules and until < math.inf else None)


def _taken(shape: Shape, shapes: Sequence[Shape], draft: Draft) -> IntTable:
    """Return (N, D) what the draft's members add to this shape's needs."""
    taken = np.zeros_like(shape.needs.need)
    for other, node in draft.places:
        taken[node] += shape.taken_by(shapes[other].incoming.pod)
    return taken


def _held_without(cluster: Cluster, demand: Demand, victims: Bools) -> int:
    """Return how many members the nodes hold at most, once these pods are gone."""
    held = (capacity_without(cluster, each.incoming, each.needs, victims) for each in demand.shapes)
    return sum(min(count, int(each.sum())) for count, each in zip(demand.counts, held, strict=True))


def _least_of(members: Sequence[Incoming]) -> Incoming:
    """Return a pod that fits wherever one of these does."""
    requests = [dict(member.pod.requests) for member in members]
    least = ((name, min(each.get(name, 0) for each in requests)) for name in requests[0])
    pod = max((member.pod for member in members), key=lambda pod: pod.priority)
    pod = pod._replace(
        requests=tuple((name, amount) for name, amount in least if amount),
        ports=(),
        affinity=NO_AFFINITY,
        claims=(),
        disks=(),
    )
    return Incoming(pod, True, ANYWHERE, ())
