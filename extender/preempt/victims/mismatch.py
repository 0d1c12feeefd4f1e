"""Validating the scheduler's offer against the cache, node by node."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.kube.pod import Pod
from extender.model.fit.needs import Needs
from extender.preempt.decision import Mismatch
from extender.preempt.offer import Known, among
from extender.preempt.pending import PendingPreemption
from scoring.arrays import Bools, IntTable


class Validation(NamedTuple):
    """For the N known nodes of an offer."""

    limited: Bools  # (N,) only its offered set may be chosen
    by_node: dict[
        str, Mismatch
    ]  # in the order of their gravity. It leaves out those that were to be expected
    everywhere: bool  # the cause is not on those nodes alone, so every node is limited


def validate(
    cluster: Cluster, pod: Pod, known: Known, needs: Needs, pending: Collection[PendingPreemption]
) -> Validation:
    """Find the nodes on which the cache and the scheduler disagree.

    That is to be expected on a node that our replies are changing, or with an unreadable or assumed pod.
    """
    offered = known.victims[needs.pods]
    short = needs.left_short(offered)
    too_few = (np.delete(short, needs.unenforced, axis=1) > 0).any(axis=1)
    # Where our victims have just gone, a scheduler that still sees them offers more than is needed.
    emptied = {victim.node for each in pending for victim in each.victims if victim.uid in cluster.departed}
    spare = _would_reprieve(cluster, pod, needs, offered, short) & ~among(known.names, emptied)
    blind = needs.count_by_node(cluster.pods.facts["is_uncertain"][needs.pods]) > 0

    busy = {each.preemptor.nominated_node for each in pending}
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


def _would_reprieve(cluster: Cluster, pod: Pod, needs: Needs, offered: Bools, short: IntTable) -> Bools:
    """Mark the nodes where the scheduler would have put an offered victim back, by what the cache shows.

    It puts pods back in order of importance, for as long as there is room. A pod whose turn is not known is
    taken to come before the victim: one that ties with it, has a PDB, or has the priority of its group.
    """
    facts = {name: cluster.pods.facts[name][needs.pods] for name in ("priority", "started", "grouped")}
    start, stop, _ = cluster.budgets.of_pods(needs.pods)
    in_order = ~offered & (facts["priority"] < pod.priority) & (start == stop) & ~facts["grouped"]
    last_first = np.lexsort((~offered, -facts["started"], facts["priority"], needs.node))
    gives, node = needs.gives[last_first], needs.node[last_first]
    totals = np.cumsum(gives * in_order[last_first, None], axis=0)
    victims = np.flatnonzero((offered & ~facts["grouped"])[last_first])
    first = np.searchsorted(node, node[victims])
    still_off = totals[victims] - np.where(first[:, None] > 0, totals[first - 1], 0)
    gives, node = gives[victims], node[victims]
    spare = np.zeros(len(short), np.bool_)
    spare[node[((gives == 0) | (short[node] - still_off + gives <= 0)).all(axis=1)]] = True
    return spare
