"""The plan that the cache holds between the calls of a gang's members, and whether it is still good."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.expected import ExpectedPlan
from extender.cache.storage import ints
from extender.kube.incoming import Incoming
from extender.model.fit.filters import admitting
from extender.model.fit.plugins import rejected
from extender.model.nominated import ahead_of
from extender.policy.protection_index import ProtectionIndex
from extender.policy.workloads import Workloads
from extender.preempt.budgets import allowances_of
from extender.preempt.gang.members import Gang
from extender.preempt.gang.plan import Plan
from extender.preempt.victims.harm import attributes_of
from scoring.arrays import NONE, Ints


def to_hold(
    workloads: Workloads, protections: ProtectionIndex, gang: Gang, plan: Plan, uncounted: frozenset[str]
) -> ExpectedPlan:
    """No room is held for members that do not exist, since no quota would limit that."""
    uids = {member.pod.uid for member in gang.unbound}
    victims: defaultdict[str, tuple[str, ...]] = defaultdict(tuple)
    for victim in plan.victims:
        victims[victim.node] += (victim.uid,)
    nominees = tuple(each for each in plan.nominees if each.pod.uid in uids)
    held = after(ExpectedPlan(gang.group, nominees, victims, 0, plan.placeable, uncounted), {})
    return held._replace(
        violations=_violations(workloads, protections, _victim_rows(workloads.cluster, held))
    )


def after(plan: ExpectedPlan, placed: Mapping[str, str]) -> ExpectedPlan:
    """Take out these members, by UID. One that took the node of another of its shape swaps with it."""
    nominees = {each.pod.uid: each for each in plan.nominees}
    for uid in [uid for uid in nominees if uid in placed]:
        done = nominees.pop(uid)
        if placed[uid] != done.pod.nominated_node:
            alike = (each for each in nominees.values() if each.shape == done.shape)
            if other := next((each for each in alike if each.pod.nominated_node == placed[uid]), None):
                moved = other.pod._replace(nominated_node=done.pod.nominated_node)
                nominees[moved.uid] = other._replace(pod=moved)
    nodes = {each.pod.nominated_node for each in nominees.values()}
    victims = {node: uids for node, uids in plan.victims.items() if node in nodes}
    return plan._replace(nominees=tuple(nominees.values()), victims=victims)


def if_still_good(
    workloads: Workloads, protections: ProtectionIndex, gang: Gang, plan: ExpectedPlan
) -> ExpectedPlan | None:
    """Return what is left of the plan, if it has the preemptor and can still be carried out.

    The cache must not show the plan meanwhile. Ports, affinity and spread are checked at each member's call.
    """
    cluster = workloads.cluster
    preemptor = gang.unbound[0].pod
    unbound = {member.pod.uid for member in gang.unbound}
    placed = {each.pod.uid: "" for each in plan.nominees if each.pod.uid not in unbound}  # gone, or bound
    placed |= {pod.uid: pod.node for pod in gang.bound}
    # A nomination from before the plan led nowhere, or the plan would not have that member.
    named = {uid: each.preemptor for uid, each in cluster.expected.preemptions().items()}
    placed |= {uid: pod.nominated_node for uid, pod in named.items() if uid != preemptor.uid}
    plan = after(plan, placed)
    if all(each.pod.uid != preemptor.uid for each in plan.nominees):
        return None

    rows = _victim_rows(cluster, plan)
    attributes = attributes_of(cluster, protections, preemptor, rows, workloads.now)
    # A running victim is of lower priority than the member that it is for, which may not be this one.
    is_lower = np.isinf(cluster.pods.facts["due"][rows])
    may_go = (attributes.eligible | is_lower) & protections.passable(attributes.overrides)[
        attributes.protection
    ]
    violations = _violations(workloads, protections, rows)
    if may_go.all() and violations <= plan.violations and _has_room(cluster, plan, rows):
        return plan._replace(violations=violations)
    return None


def _victim_rows(cluster: Cluster, plan: ExpectedPlan) -> Ints:
    rows = cluster.pods.rows
    return ints(rows[uid] for uids in plan.victims.values() for uid in uids if uid in rows)


def _violations(workloads: Workloads, protections: ProtectionIndex, rows: Ints) -> int:
    cluster = workloads.cluster
    if not cluster.budgets.records:
        return 0
    return sum(allowances_of(cluster, protections).violations(cluster, rows[workloads.staying[rows]]))


def _has_room(cluster: Cluster, plan: ExpectedPlan, victims: Ints) -> bool:
    """True if each node still admits its members, and has the resources for them without its victims."""
    pods = [each.pod for each in plan.nominees]
    hosts = cluster.nodes.rows([pod.nominated_node for pod in pods])
    if (hosts == NONE).any():
        return False
    if any(rejected(cluster, pod, hosts[i : i + 1])[0] for i, pod in enumerate(pods)):
        return False
    shapes = ints(each.shape for each in plan.nominees)
    for first in np.unique(shapes, return_index=True)[1].tolist():
        own = np.unique(hosts[shapes == shapes[first]])
        incoming = Incoming.of(pods[first])
        if incoming and len(admitting(cluster, incoming, own)) < len(own):
            return False

    nodes, position = np.unique(hosts, return_inverse=True)
    uids = {pod.uid for pod in pods}
    others = [pod for pod in cluster.nominated() if pod.uid not in uids]
    ahead = ahead_of(cluster, max(pods, key=lambda pod: pod.priority), others, nodes)
    for name in {name for pod in pods for name, _ in pod.requests}:
        asked = np.bincount(position, [dict(pod.requests).get(name, 0) for pod in pods])
        short = asked + cluster.pods.requested(name)[nodes] - cluster.nodes.allocatable_of(name)[nodes]
        for at, pod in ahead:
            short[at] += dict(pod.requests).get(name, 0)
        freed = cluster.pods.requests.amounts(victims, [name])[:, 0]
        short -= np.bincount(np.searchsorted(nodes, cluster.pods.nodes_of(victims)), freed, len(nodes))
        if (short[asked > 0] > 0).any():
            return False
    return True
