"""What the owners of each `ownerState` rule's pods hold, for telling the user why those are protected."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from extender.cache.cluster import Cluster
from extender.cache.owners import Owners
from extender.kube.owner import Value
from extender.kube.pod import Pod
from extender.kube.selectors import EVERYTHING
from extender.policy.model import Preemption
from extender.policy.namespace_policy import Matcher, NamespacePolicy
from extender.policy.owner_state import OwnerState


@dataclass
class Tally:
    """The pods that match the rest of one rule, by what is known of their owners."""

    state: OwnerState
    values: Counter[Value] = field(default_factory=Counter)
    missing: list[str] = field(default_factory=list)  # the pods whose owner was not found
    unreadable: list[str] = field(default_factory=list)  # those whose owner's field is not one value


class OwnerTallies(dict[str, Tally]):
    """By the name of the rule."""

    def __init__(self, policy: Preemption, owners: Owners) -> None:
        super().__init__({rule.name: Tally(rule.owner_state) for rule in policy.protect if rule.owner_state})
        self._owners = owners

    def add(self, pod: Pod, namespace: NamespacePolicy) -> None:
        for name, _ in namespace.possible_protections(pod) if self else ():
            if not (tally := self.get(name)):
                continue
            for owner in self._owners.of_pod(pod, tally.state.group_kind):
                if owner and (value := owner.value(tally.state.path)):
                    tally.values[value] += 1
                else:
                    (tally.unreadable if owner else tally.missing).append(pod.full_name)


def unknown_owners(cluster: Cluster, policy: Preemption, *, is_snapshot: bool) -> Iterator[str]:
    """Say which bound pods are protected only because their owners' state is not known."""
    tallies, matcher = OwnerTallies(policy, cluster.owners), Matcher(policy)
    for name in cluster.pods.labels.namespaces.ids if tallies else ():
        namespace = matcher.in_namespace(cluster.namespace(name))
        for row in cluster.pods.labels.select_in(name, EVERYTHING).tolist():
            tallies.add(cluster.pods.records[row], namespace)
    for name, tally in tallies.items():
        kind, cause = tally.state.kind, "was not found"
        if is_snapshot:
            cause = f"is not in the snapshot; add {tally.state.group_kind} to the kinds that you save"
        for pods, why in (
            (tally.missing, cause),
            (tally.unreadable, f"has no string, boolean or number at {tally.state.field}"),
        ):
            if pods:
                count = f"Pods: {len(pods):,}, such as {min(pods)}."
                yield f"Rule {name} protects each pod whose {kind} {why}. {count}"
