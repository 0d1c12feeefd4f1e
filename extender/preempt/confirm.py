"""Reading again all that a choice of victims rests on, so a lagging watch cannot cost a protected pod."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress

from extender.cache.cluster import Cluster
from extender.kube.kinds import KINDS, AnyKind, Record, read, read_cautiously
from extender.kube.owner import Owner
from extender.kube.pod import Pod
from extender.kube.trimming import trimmed
from extender.policy.keys import keys_read
from extender.policy.model import Preemption
from extender.policy.namespace_policy import among, may_be_protected
from extender.sources.api import Api
from extender.sources.owners import OwnerReflector, OwnerWatcher

Records = dict[tuple[AnyKind, str], Record | None]  # by kind and key; None for an object that is gone

CONNECTIONS = 8  # for reading victims one by one. Each new one costs a TLS handshake
# Seconds. Before 1.31 the API server answers such a list from etcd, by going through all the pods.
LIST_TIMEOUT = 0.7


def cached_records(cluster: Cluster, preemptor: Pod, victims: Collection[Pod]) -> Records:
    """Return the cache's records of all that `read_again` may read, and of the rest of the victims' node."""
    names, node = {victim.namespace for victim in victims}, next(iter(victims)).node
    rows, _ = cluster.pods.on_nodes(cluster.nodes.rows([node] if node in cluster.nodes.records else []))
    keys: list[tuple[AnyKind, str]] = [("Node", node)]
    # The watch often brings the new preemptor only during the reads. That counts only if it has ended.
    own = cluster.pod(preemptor.uid)
    keys += [("Pod", preemptor.uid)] if cluster.is_settled(preemptor.uid) or (own and own.due) else []
    keys += [("Pod", pod.uid) for pod in (*victims, *map(cluster.pods.records.__getitem__, rows.tolist()))]
    keys += [reference for victim in victims for reference in victim.owner_references]
    keys += [("Namespace", name) for name in names]
    keys += [
        ("PodDisruptionBudget", key)
        for key, each in cluster.budgets.records.items()
        if each.namespace in names
    ]
    return {key: cluster.get(*key) for key in keys}


async def read_again(
    api: Api, owners: OwnerWatcher, cluster: Cluster, policy: Preemption, victims: Collection[Pod]
) -> Records:
    """Read the victims, their owners and namespaces where the policy looks at those, and their hard PDBs."""
    records: Records = {}
    keys = keys_read(policy)

    async def pods() -> None:
        if len(victims) > CONNECTIONS:
            with suppress(TimeoutError):
                async with asyncio.timeout(LIST_TIMEOUT):
                    records.update(await _list(api, victims, keys))
        unread = iter([victim for victim in victims if ("Pod", victim.uid) not in records])
        for _ in range(CONNECTIONS):
            group.create_task(in_turn(unread))

    async def in_turn(unread: Iterator[Pod]) -> None:
        for victim in unread:
            raw = await api.pod(victim.namespace, victim.name)
            current = None if raw is None else read("Pod", trimmed(raw, keys))
            records["Pod", victim.uid] = current if current and current.key == victim.uid else None

    async def owners_in_turn(unread: Iterator[tuple[Owner, OwnerReflector]]) -> None:
        for owner, reflector in unread:
            records[owner.kind, owner.uid] = await reflector.read_again(owner)

    async def namespace(name: str) -> None:
        # As a list, it needs no right beyond the watch's.
        items = await api.items("v1", "namespaces", fieldSelector=f"metadata.name={name}")
        records["Namespace", name] = next((read("Namespace", raw) for raw in items), None)

    async def budgets(name: str) -> None:
        items = await api.items("policy/v1", "poddisruptionbudgets", name)
        known = (each for each in cluster.budgets.records.values() if each.namespace == name)
        records.update({("PodDisruptionBudget", each.key): None for each in known})
        for raw in items:
            if budget := read_cautiously("PodDisruptionBudget", raw):
                records["PodDisruptionBudget", budget.key] = budget

    selects_namespaces = any(rule.namespace_selector for rule in policy.protect)
    async with asyncio.TaskGroup() as group:
        group.create_task(pods())
        unread_owners = iter(owners_to_read(owners, cluster, policy, victims).items())
        for _ in range(CONNECTIONS):
            group.create_task(owners_in_turn(unread_owners))
        for name in {victim.namespace for victim in victims}:
            if selects_namespaces or may_be_protected(name, policy):
                group.create_task(namespace(name))
            if among(name, policy.trusted_namespaces):
                group.create_task(budgets(name))
    return records


def owners_to_read(
    owners: OwnerWatcher, cluster: Cluster, policy: Preemption, victims: Collection[Pod]
) -> dict[Owner, OwnerReflector]:
    """An owner that the cache lacks is left out: it protects already."""
    return {
        owner: owners.reflectors[owner.kind]
        for victim in victims
        for rule in policy.protect
        if rule.owner_state and among(victim.namespace, rule.namespaces)
        for owner in cluster.owners.of_pod(victim, rule.owner_state.group_kind)
        if owner and owner.kind in owners.reflectors
    }


async def _list(api: Api, victims: Collection[Pod], keys: frozenset[str]) -> Records:
    """Read the victims with one list of their node's pods."""
    namespaces, node = {victim.namespace for victim in victims}, next(iter(victims)).node
    selector = f"spec.nodeName={node},{KINDS['Pod'].field_selector}"
    items = await api.items(
        "v1", "pods", min(namespaces) if len(namespaces) == 1 else "", fieldSelector=selector
    )
    by_uid = {raw["metadata"]["uid"]: raw for raw in items}
    return {
        ("Pod", each.uid): read("Pod", trimmed(by_uid[each.uid], keys)) if each.uid in by_uid else None
        for each in victims
    }


@contextmanager
def overlay(cluster: Cluster, records: Records) -> Iterator[None]:
    by_kind: defaultdict[AnyKind, dict[str, Record | None]] = defaultdict(dict)
    for (kind, key), record in records.items():
        if kind != "Pod" or cluster.pod(key):  # a pod that the watch has seen go stays gone
            by_kind[kind][key] = record
    with ExitStack() as stack:
        for kind, changes in by_kind.items():
            stack.enter_context(cluster.overlay(kind, changes))
        yield
