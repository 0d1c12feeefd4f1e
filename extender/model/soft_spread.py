"""PodTopologySpread's score: a pod's ScheduleAnyway constraints, or the scheduler's default ones."""

from collections.abc import Sequence

import numpy as np

from extender.cache.affinity import has_keys
from extender.cache.cluster import Cluster
from extender.cache.storage import ints
from extender.kube.constraints import Spread
from extender.kube.incoming import Incoming
from extender.kube.kinds import Kind
from extender.kube.owner import GroupKind
from extender.kube.pod import Pod
from extender.kube.selecting import Selecting
from extender.kube.selectors import Selector
from extender.model.scoring_config import HOSTNAME, ScoringConfig
from scoring import stock
from scoring.arrays import Ints

_CONTROLLERS: dict[str, tuple[Kind, GroupKind]] = {
    "ReplicaSet": ("ReplicaSet", GroupKind("apps", "replicaset")),
    "StatefulSet": ("StatefulSet", GroupKind("apps", "statefulset")),
    "ReplicationController": ("ReplicationController", GroupKind("", "replicationcontroller")),
}


def spread_scores(cluster: Cluster, incoming: Incoming, nodes: Ints, config: ScoringConfig) -> Ints | None:
    pod, has_own = incoming.pod, bool(incoming.spread or incoming.soft_spread)
    constraints = incoming.soft_spread if has_own else config.default_spread
    default = () if has_own or not constraints else default_selector(cluster, pod)
    if not (constraints and (has_own or default)):
        return None
    needed_keys = [each.topology_key for each in constraints if has_own or config.spread_needs_keys]
    scored, crowding = has_keys(cluster, needed_keys, nodes), np.zeros(len(nodes))
    hosts_by_selector: dict[Selector, Ints] = {}
    for spread in constraints:
        key, selector = spread.topology_key, spread.selector if has_own else default
        if (hosts := hosts_by_selector.get(selector)) is None:
            hosts = hosts_by_selector[selector] = _hosts(cluster, pod.namespace, selector)
        if key == HOSTNAME:
            stock.add_host_crowding(
                cluster.nodes.placed(key, hosts), nodes, scored, spread.max_skew, crowding
            )
        else:
            pods = cluster.nodes.placed(key, _included(cluster, incoming, spread, needed_keys, hosts))
            stock.add_crowding(pods, cluster.nodes.domain(key, ""), nodes, scored, spread.max_skew, crowding)
    return stock.least_crowded(crowding, scored)


def default_selector(cluster: Cluster, pod: Pod) -> Selector:
    """Join the selectors of the pod's Services and of its controller."""
    selector = tuple(each for of_service in cluster.services.selectors_of(pod) for each in of_service)
    kind_name, _, name = pod.controller.partition("/")
    kind, group_kind = _CONTROLLERS.get(kind_name, (None, None))
    if kind and any(each.kind == group_kind for each in pod.owner_references):
        controller = cluster.get(kind, f"{pod.namespace}/{name}")
        selector += controller.selector if isinstance(controller, Selecting) else ()
    return selector


def _hosts(cluster: Cluster, namespace: str, selector: Selector) -> Ints:
    """Return the node row of each matching pod that is not terminating. An empty selector matches none."""
    rows = cluster.pods.labels.select_in(namespace, selector) if selector else ints()
    return cluster.pods.nodes_of(rows[np.isinf(cluster.pods.facts["due"][rows])])


def _included(cluster: Cluster, incoming: Incoming, spread: Spread, keys: Sequence[str], hosts: Ints) -> Ints:
    """Keep the hosts that have all the keys, and that the constraint's inclusion policies let in."""
    matcher, placement = cluster.placements.matcher(), incoming.placement
    included = (matcher.selected(placement) if spread.honors_node_affinity else matcher.holding(None))[hosts]
    hosts = hosts[included & has_keys(cluster, keys, hosts) if keys else included]
    if spread.honors_taints:
        key = "tolerated", placement.tolerations
        hosts = hosts[cluster.nodes.where(lambda node: placement.tolerates(node.taints), key, hosts)]
    return hosts
