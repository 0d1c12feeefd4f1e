"""Reading again all that a choice of victims rests on, so a lagging watch cannot cost a protected pod."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager

from extender.cache.cluster import Cluster
from extender.kube.kinds import Kind, Record, read, read_cautiously
from extender.kube.pod import Pod
from extender.policy.model import Preemption
from extender.policy.namespace_policy import among
from extender.sources.api import Api

Facts = dict[tuple[Kind, str], Record | None]  # by kind and key; None for an object that is gone


def basis(cluster: Cluster, preemptor: Pod, victims: Collection[Pod]) -> Facts:
    """Return the cache's records of all that `read_again` may read, and of the rest of the victims' node."""
    names, node = {victim.namespace for victim in victims}, next(iter(victims)).node
    rows, _ = cluster.pods.on_nodes(cluster.nodes.rows([node] if node in cluster.nodes.records else []))
    keys: list[tuple[Kind, str]] = [("Node", node), ("Pod", preemptor.uid)]
    keys += [("Pod", pod.uid) for pod in (*victims, *map(cluster.pods.records.__getitem__, rows.tolist()))]
    keys += [("Namespace", name) for name in names]
    keys += [
        ("PodDisruptionBudget", key)
        for key, each in cluster.budgets.records.items()
        if each.namespace in names
    ]
    return {key: cluster.get(*key) for key in keys}


async def read_again(api: Api, cluster: Cluster, policy: Preemption, victims: Collection[Pod]) -> Facts:
    """Read the victims, their namespaces where the policy looks at those, and their hard PDBs."""
    facts: Facts = {}

    async def pod(victim: Pod) -> None:
        raw = await api.pod(victim.namespace, victim.name)
        current = None if raw is None else read("Pod", raw)
        facts["Pod", victim.uid] = current if current and current.key == victim.uid else None

    async def namespace(name: str) -> None:
        # As a list, it needs no right beyond the watch's.
        items = await api.items("v1", "namespaces", fieldSelector=f"metadata.name={name}")
        facts["Namespace", name] = next((read("Namespace", raw) for raw in items), None)

    async def budgets(name: str) -> None:
        items = await api.items("policy/v1", "poddisruptionbudgets", name)
        known = (each for each in cluster.budgets.records.values() if each.namespace == name)
        facts.update({("PodDisruptionBudget", each.key): None for each in known})
        for raw in items:
            if budget := read_cautiously("PodDisruptionBudget", raw):
                facts["PodDisruptionBudget", budget.key] = budget

    selects_namespaces = any(rule.namespace_selector for rule in policy.protect)
    async with asyncio.TaskGroup() as group:
        for victim in victims:
            group.create_task(pod(victim))
        for name in {victim.namespace for victim in victims}:
            if selects_namespaces or among(name, policy.protected_namespaces):
                group.create_task(namespace(name))
            if among(name, policy.trusted_namespaces):
                group.create_task(budgets(name))
    return facts


@contextmanager
def overlay(cluster: Cluster, facts: Facts) -> Iterator[None]:
    by_kind: defaultdict[Kind, dict[str, Record | None]] = defaultdict(dict)
    for (kind, key), record in facts.items():
        if kind != "Pod" or cluster.pod(key):  # a pod that the watch has seen go stays gone
            by_kind[kind][key] = record
    with ExitStack() as stack:
        for kind, changes in by_kind.items():
            stack.enter_context(cluster.overlay(kind, changes))
        yield
