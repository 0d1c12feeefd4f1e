"""Validating the scheduler's offer against the cache, node by node."""

from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.pod import Pod
from extender.model.default_preemption import would_reprieve
from extender.model.fit.needs import Needs
from extender.preempt.decision import Mismatch
from extender.preempt.offer import Known, among
from scoring.arrays import Bools


class Validation(NamedTuple):
    """For the N known nodes of an offer."""

    limited: Bools  # (N,) only its offered set may be chosen
    # The gravest first. It leaves out those that were to be expected.
    by_node: dict[str, Mismatch]
    everywhere: bool  # the cause is not on those nodes alone, so every node is limited


def validate(cluster: Cluster, pod: Pod, known: Known, needs: Needs) -> Validation:
    """Find the nodes on which the cache and the scheduler disagree.

    That is to be expected on a node that our replies are changing, or with an unreadable or assumed pod.
    """
    pending = cluster.expected.preemptions().values()
    offered = known.victims[needs.pods]
    short = needs.left_short(offered)
    too_few = (np.delete(short, needs.unenforced, axis=1) > 0).any(axis=1)
    # Where our victims have just gone, a scheduler that still sees them offers more than is needed.
    emptied = {victim.node for each in pending for victim in each.victims if victim.uid in cluster.departed}
    spare = would_reprieve(cluster, pod, needs, offered) & ~among(known.names, emptied)
    blind = needs.count_by_node(cluster.pods.facts["is_uncertain"][needs.pods]) > 0

    busy = {each.preemptor.nominated_node for each in pending}
    busy |= {each.nominated_node for each in cluster.expected.nominees().values()}
    busy |= {each.pod.nominated_node for each in cluster.expected.nominations().values()}
    unknown = [each for each in known.unknown if each.node not in busy]
    by_node = {node: Mismatch.UNKNOWN_POD if uid else Mismatch.UNKNOWN_NODE for node, uid in unknown}
    for mismatch, nodes in ((Mismatch.TOO_FEW_VICTIMS, too_few), (Mismatch.SPARE_VICTIM, spare)):
        for i in np.flatnonzero(nodes & ~blind & ~among(known.names, busy)).tolist():
            by_node.setdefault(known.names[i], mismatch)

    # A victim that is pending here is being bound. One that was never seen shows that the watch is behind.
    is_behind = any(uid and cluster.pod(uid) is None for _, uid in unknown)
    # On most nodes, it must come of the preemptor: a filter that is not modelled, or another extender.
    everywhere = is_behind or 2 * len(by_node) > len(known.names) + len(known.unknown)
    return Validation(too_few | spare | blind | everywhere, by_node, everywhere)
