"""Reading again all that a choice of victims rests on, so a lagging watch cannot cost a protected pod."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress

from extender.cache.cluster import Cluster
from extender.kube.kinds import Kind, Record, read
from extender.kube.pod import Pod
from extender.kube.schema import InputError
from extender.policy.model import Preemption
from extender.policy.namespace_policy import among
from extender.sources.api import Api

Facts = dict[tuple[Kind, str], Record | None]  # by kind and key; None for an object that is gone


def basis(cluster: Cluster, victims: Collection[Pod]) -> Facts:
    """Return the cache's records of all that `read_again` may read."""
    names = {victim.namespace for victim in victims}
    facts: Facts = {("Pod", victim.uid): victim for victim in victims}
    facts |= {("Namespace", name): cluster.namespaces.get(name) for name in names}
    budgets = (each for each in cluster.budgets.records.values() if each.namespace in names)
    return facts | {("PodDisruptionBudget", each.key): each for each in budgets}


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
            with suppress(InputError):  # the watch leaves these out too
                budget = read("PodDisruptionBudget", raw)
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
