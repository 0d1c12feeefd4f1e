"""What a gang still needs: its members that have no node, by shape, and how many of them must get one."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming
from extender.policy.protection_index import ProtectionIndex
from extender.preempt.gang.members import Gang
from extender.preempt.gang.shapes import MAX_MEMBERS, MAX_TABLES, Shape, alike, only_on, shapes_of
from extender.preempt.room import is_stale
from scoring.arrays import NONE, Ints

_TO_COME = "to-come"  # the start of the UID of a member that does not exist yet


class Demand(NamedTuple):
    """The preemptor's shape is the first."""

    shapes: list[Shape]
    counts: list[int]  # by shape, with the members that are to come
    hosts: Ints  # the node row of each member that is bound, or has its room coming
    beyond: list[Incoming]  # the members of the shapes that are over the limit. They count as placeable
    needed: int  # of those in `counts`, for the gang to reach its minimum

    @property
    def settled(self) -> int:
        return len(self.hosts) + len(self.beyond)

    def fitting(self) -> list[int]:
        """Return, by shape, how many the nodes would hold if it were the only one."""
        pairs = zip(self.counts, self.shapes, strict=True)
        return [min(count, int(shape.capacity.sum())) for count, shape in pairs]

    def first_members(self) -> list[Shape]:
        """Return the shapes that have room, cut down to the members that one plan is made for."""
        kept = []
        room = MAX_MEMBERS
        for shape, count in zip(self.shapes, self.fitting(), strict=True):
            members = shape.members[: min(count, room)]
            last = shape.members[-1]
            for number in range(len(members), min(count, room)):
                members.append(last._replace(pod=last.pod._replace(uid=f"{_TO_COME}-{number}")))
            room -= len(members)
            if members:
                kept.append(shape._replace(members=members))
        return kept


def demand_of(
    cluster: Cluster, protections: ProtectionIndex, gang: Gang, offered: Collection[str] | None, now: float
) -> Demand:
    hosts, missing = _hosts_and_missing(cluster, gang, now)
    if gang.to_come:  # each will have volumes of its own
        pod = missing[0].pod._replace(uid=_TO_COME, claims=(), disks=(), nominated_node="")
        missing.append(missing[0]._replace(pod=pod))
    groups = alike(missing)
    shapes = shapes_of(cluster, protections, groups[:MAX_TABLES], gang.spared, now)
    if offered is not None:
        shapes[0] = _where_offered(cluster, shapes[0], offered)
    counts = [
        len(each.members) + (gang.to_come - 1) * (each.members[-1].pod.uid == _TO_COME) for each in shapes
    ]
    beyond = [member for members in groups[MAX_TABLES:] for member in members]
    needed = min(gang.minimum or 0, gang.size + gang.to_come) - len(hosts) - len(beyond)
    return Demand(shapes, counts, hosts, beyond, needed)


def _hosts_and_missing(cluster: Cluster, gang: Gang, now: float) -> tuple[Ints, list[Incoming]]:
    nominated = {pod.uid: pod.nominated_node for pod in cluster.nominated()}
    hosts = [pod.node for pod in gang.bound]
    missing = gang.unbound[:1]
    for member in gang.unbound[1:]:
        node = nominated.get(member.pod.uid)
        is_checked = len(hosts) - len(gang.bound) < MAX_MEMBERS  # each check takes about a millisecond
        if node and not (is_checked and is_stale(cluster, _alone(member), node, now)):
            hosts.append(node)
        else:
            missing.append(member)
    rows = cluster.nodes.rows(hosts)
    return rows[rows != NONE], missing


def _alone(member: Incoming) -> Incoming:
    """Its spread and affinity may depend on members that are not bound yet."""
    pod = member.pod
    return member._replace(spread=(), pod=pod._replace(affinity=pod.affinity._replace(required=())))


def _where_offered(cluster: Cluster, shape: Shape, offered: Collection[str]) -> Shape:
    needs = shape.needs
    needs_no_victims = (needs.left_short(shape.may_go & ~shape.attributes.harmful) <= 0).all(axis=1)
    return only_on(shape, needs_no_victims | np.isin(needs.nodes, cluster.nodes.rows(list(offered))))
