"""Calling a policy's plugins on a small made-up cluster, so that their kernels compile before a request."""

from itertools import product

from numba.core.errors import NumbaError

from extender.cluster.mirror import Cluster
from extender.kube.node import Node
from extender.kube.pod import Pod
from extender.kube.resources import PODS, Resources
from extender.kube.schema import InputError
from extender.policy.model import Policy
from extender.policy.plugins.choice import PluginError
from extender.policy.standings import Standings
from extender.verbs.views import CandidatesView, VictimsView

_NOW = 3600.0


def _amounts(cores: int, gpus: int, pods: int = 1) -> Resources:
    amounts = {"cpu": 1000 * cores, "memory": 2**32 * cores, "nvidia.com/gpu": gpus, PODS: pods}
    return tuple((name, amount) for name, amount in amounts.items() if amount)


def rehearse(policy: Policy) -> list[str]:
    """Return a warning for each plugin that fails, as it may for want of a label that real nodes have.

    policy: unguarded. Raises InputError if a kernel does not compile: numba would try again in every request.
    """
    nodes = [Node(f"node-{gpus}", (), _amounts(32, gpus, 110), (), False, ()) for gpus in (0, 4, 8)]
    # With a GPU and without, and with no request at all: a plugin may take another path for each.
    requests = [_amounts(2, 1), _amounts(1, 0), _amounts(0, 0)]
    running = [
        Pod(f"pod-{i}", "default", f"pod-{i}", node.name, requests=request, started=float(i))
        for i, (node, request) in enumerate(product(nodes[1:], requests))
    ]
    cluster = Cluster([*nodes, *running])
    rows, standings = cluster.nodes.all_rows(), Standings(cluster, policy)
    warnings: dict[tuple[str, str], str] = {}
    for request, plugin in product(requests, policy.plugins()):
        pod = Pod("new", "default", "new", priority=1, requests=request)
        try:
            if plugin.kind == "scorer":
                plugin.run(CandidatesView(cluster, pod, rows[1:] if request is requests[0] else rows))
            else:
                plugin.run(VictimsView(cluster, standings, pod, cluster.pods.on_nodes(rows)[0], _NOW))
        except PluginError as error:
            if isinstance(error.__cause__, NumbaError):
                cause = " ".join(str(error.__cause__).split())[:1000]
                raise InputError(f"{plugin.kind} {plugin.name} does not compile: {cause}") from None
            warnings.setdefault((plugin.kind, plugin.name), f"on a made-up cluster, {error}")
    return list(warnings.values())
