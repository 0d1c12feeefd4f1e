"""Calling plugins on a small cluster of their own, so that their kernels compile before a request."""

from collections.abc import Collection
from itertools import islice, product
from typing import NamedTuple

import numpy as np
from numba.core.errors import NumbaError

from extender.cache.cluster import Cluster
from extender.kube.node import Node
from extender.kube.pod import Pod
from extender.kube.resources import PODS, Resources
from extender.kube.schema import InputError
from extender.policy.model import Policy
from extender.policy.plugins.choice import Choice, PluginError
from extender.policy.plugins.victims_view import VictimsView
from extender.policy.plugins.views import CandidatesView
from extender.policy.protection_index import ProtectionIndex
from extender.policy.workloads import Workloads

SAMPLE_SIZE = 8  # nodes, and pods


class Sample(NamedTuple):
    """A few nodes and pods to call plugins on. They are plain records, which another thread may read."""

    nodes: list[Node]
    pods: list[Pod]  # on those nodes


def sample_of(cluster: Cluster) -> Sample:
    nodes = list(islice(cluster.nodes.records.values(), SAMPLE_SIZE))
    rows, _ = cluster.pods.on_nodes(cluster.nodes.rows([node.name for node in nodes]))
    return Sample(nodes, [cluster.pods.records[row] for row in rows[:SAMPLE_SIZE].tolist()])


def _amounts(cores: int, gpus: int, pods: int = 1) -> Resources:
    amounts = {"cpu": 1000 * cores, "memory": 2**32 * cores, "nvidia.com/gpu": gpus, PODS: pods}
    return tuple((name, amount) for name, amount in amounts.items() if amount)


# Pods with a GPU, without one and with no request at all: a plugin may take another path for each.
_MADE_UP = Sample(
    [Node(f"node-{gpus}", (), _amounts(32, gpus, 110), (), False, ()) for gpus in (4, 8)],
    [
        Pod(f"pod-{i}", "default", f"pod-{i}", "node-4", requests=requests, started=0, ready=True)
        for i, requests in enumerate([_amounts(2, 1), _amounts(1, 0), _amounts(0, 0)])
    ],
)


def warm_up(policy: Policy, real: Sample | None = None, in_force: Collection[Choice] = ()) -> list[str]:
    """Return a warning for each plugin that fails on the real sample or, without one, on the made-up cluster.

    No guard may hide a failure. Plugins `in_force` are skipped: they are warm, and the event loop has them.
    Raises InputError for a kernel that cannot take its arguments, which would fail in every request.
    """
    plugins = [each for each in policy.plugins() if not any(map(each.runs_as, in_force))]
    failures = _failures(policy, plugins, _MADE_UP)
    if real and real.nodes:
        return [f"on a few of the cluster's nodes, {each}" for each in _failures(policy, plugins, real)]
    return [f"on a made-up cluster, {each}" for each in failures]


def _failures(policy: Policy, plugins: list[Choice], sample: Sample) -> list[str]:
    cluster = Cluster([*sample.nodes, *sample.pods])
    nodes, protections = cluster.nodes.all_rows(), ProtectionIndex(cluster, policy)
    victims = np.flatnonzero(cluster.pods.serials)
    now = max(pod.started or 0 for pod in sample.pods or _MADE_UP.pods) + 60  # so that all have run a while
    failures: dict[tuple[str, str], str] = {}
    for pod, plugin in product(sample.pods or _MADE_UP.pods, plugins):
        try:
            if plugin.kind != "cost":
                plugin.run(CandidatesView(cluster, pod, nodes))
            elif len(victims):
                plugin.run(VictimsView(Workloads(cluster, protections, now), pod, victims))
        except PluginError as error:
            _refuse_if_from_numba(plugin, error.__cause__)
            failures.setdefault((plugin.kind, plugin.name), str(error))
    return list(failures.values())


def _refuse_if_from_numba(plugin: Choice, error: BaseException | None) -> None:
    cause = " ".join(str(error).split())[:1000]
    if isinstance(error, NumbaError):
        raise InputError(f"{plugin.kind} {plugin.name} does not compile: {cause}") from None
    if isinstance(error, TypeError) and cause.startswith("No matching definition"):
        hint = "; pass .copy() of a read-only array" if "readonly" in cause else ""
        raise InputError(
            f"{plugin.kind} {plugin.name} does not fit a kernel's signature: {cause}{hint}"
        ) from None
