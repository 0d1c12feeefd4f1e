"""Which gang a preemptor is in, who its members are, and whether more are still to come."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from extender.cache.cluster import Cluster
from extender.kube.groups import (
    GANG_KEYS,
    LEADER_WORKER_GROUP,
    Group,
    gang_of,
    named_group,
    stated_minimum,
    values_of,
)
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.kube.pod_group import PodGroup, references
from extender.policy.protection_index import ProtectionIndex

# Seconds.
# With no new member for this long, all have been created. Creation times are rounded down to whole seconds.
QUIET_AFTER = 1.5
MAX_ARRIVAL = 30  # of the members of a group that keeps growing
# A gang that is short of its minimum for this long is taken as it is. Members may have finished, or be
# created only once the others run. It is the scheduler's own period for trying a pod again.
MAX_SHORT = 300


class Named(NamedTuple):
    """A gang, as one of its pods names it."""

    group: Group
    minimum: int | None  # None if it states none


class Gang(NamedTuple):
    """A gang's members, other than terminating ones."""

    group: Group
    minimum: int | None
    bound: list[Pod]
    unbound: list[Incoming]  # the preemptor first
    gated: int = 0  # others, which are left out since the scheduler does not try them

    @property
    def size(self) -> int:
        return len(self.bound) + len(self.unbound)

    @property
    def to_come(self) -> int:
        """How many more a StatefulSet will create. It may do so only once the others run."""
        pod = self.unbound[0].pod
        # A LeaderWorkerSet's workers may be nothing like their leader.
        is_pattern = pod.is_stateful and self.group.key != LEADER_WORKER_GROUP
        return max((self.minimum or 0) - self.size - self.gated, 0) if is_pattern else 0

    @property
    def spared(self) -> list[Pod]:
        """The members that are no victims of the others. A group with no minimum may do without any."""
        return self.bound if self.minimum else []

    def ignoring(self, resources: Collection[str]) -> "Gang":
        """Return the gang without its requests for these."""
        return self._replace(unbound=[member.ignoring(resources) for member in self.unbound])

    def awaits_members(self, first_failure: float, now: float) -> bool:
        """first_failure: the preemptor's. Gates are lifted long after a pod is created."""
        if self.minimum and self.size >= self.minimum:
            return False
        if self.gated and now < first_failure + (MAX_SHORT if self.minimum else QUIET_AFTER):
            return True
        pods = [*self.bound, *(each.pod for each in self.unbound)]
        created = [pod.created for pod in pods if pod.created is not None]
        if not created:
            return False
        if self.minimum and not self.unbound[0].pod.is_stateful:
            return now < min(created) + MAX_SHORT
        return now < min(max(created) + QUIET_AFTER, min(created) + MAX_ARRIVAL)


def named_by(cluster: Cluster, protections: ProtectionIndex, pod: Pod) -> Named | None:
    values = values_of(pod)
    gang = gang_of(pod, values, protections.policy.preemption.gang_keys)
    group = gang or named_group(pod, values)
    if group is None:
        return None
    minimum = stated_minimum(values)
    for reference in references(pod, values):
        if isinstance(found := cluster.get(reference.kind, reference.key), PodGroup):
            minimum = minimum or dict(found.minimums).get(reference.part)
    # Volcano puts every workload into a group. Pods that run alone are a gang only if they say so.
    return Named(group, minimum) if gang or (minimum or 0) > 1 else None


def gang_of_preemptor(cluster: Cluster, protections: ProtectionIndex, incoming: Incoming) -> Gang | None:
    named = named_by(cluster, protections, incoming.pod)
    if named is None:
        return None
    protections.catch_up()
    bound = map(cluster.pods.records.__getitem__, protections.workloads.members(named.group).tolist())
    unbound = [incoming]
    gated = 0
    for pod in _pending_in(cluster, named.group):
        if pod.uid == incoming.pod.uid or pod.due is not None or cluster.is_assumed(pod.uid):
            continue
        if pod.gated and not incoming.pod.gated:  # `explain` can be asked about a gang that is all gated
            gated += 1
            continue
        # The cache reads the constraints of an untried pod only if a built-in key names its gang.
        constraints = pod.constraints or incoming.pod.constraints
        unbound.append(Incoming.of(pod._replace(constraints=constraints)) or incoming._replace(pod=pod))
    return Gang(named.group, named.minimum, [pod for pod in bound if pod.due is None], unbound, gated)


def _pending_in(cluster: Cluster, group: Group) -> Iterable[Pod]:
    if not group.key or group.key in GANG_KEYS:
        return cluster.pending.by_group.get(group, {}).values()
    pair = group.key, group.value  # a key of the policy's, which the cache does not know
    pods = (pod for pod in cluster.pending.records.values() if pod.namespace == group.namespace)
    return (pod for pod in pods if pair in pod.labels or pair in pod.annotations)
