"""What would become of a pod: the scheduler's filters, our scorers and the preempt verb, with no effects."""

import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout

import numpy as np
from typing_extensions import TypedDict

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming
from extender.kube.node import Node
from extender.kube.placement import CORDON
from extender.kube.resources import PODS
from extender.policy.file import Loaded
from extender.policy.plugins.choice import PluginError
from extender.policy.protection_index import ProtectionIndex
from extender.preemption.record import Report, report
from extender.verbs import stock
from extender.verbs.affinity import has_keys
from extender.verbs.filter import MESSAGES, filter_nodes
from extender.verbs.fit.needs import HOST_PORTS, SPREAD, needs_of
from extender.verbs.preempt.decide import preempt
from extender.verbs.preempt.pending import PendingPreemptions
from extender.verbs.prioritize import weighted_sum
from scoring.arrays import Floats
from scoring.plugins.api import Kind
from scoring.scaling import MAX_SCORE, whole_scores

# The scheduler's own words, as in a pod's FailedScheduling Event.
_SPREAD = "node(s) didn't match pod topology spread constraints"
_PORTS = "node(s) didn't have free ports for the requested pod ports"


class Failed(TypedDict):
    node: str
    reasons: list[str]  # in the order of the scheduler's filters


class Feasible(TypedDict):
    node: str
    score: int  # what prioritize answers
    scores: dict[str, float]  # by scorer, on the same scale


class Spared(TypedDict):
    pod: str
    node: str
    rule: str


class Explanation(TypedDict):
    pod: str
    priority: int
    policy: str
    notes: list[str]
    feasible: list[Feasible]  # best first
    failed: list[Failed]
    preemption: Report | None  # None if it fits somewhere
    spared: list[Spared]  # those of the scheduler's candidates that a rule keeps


def explain(cluster: Cluster, loaded: Loaded, incoming: Incoming, now: float) -> Explanation:
    notes = list(_notes(cluster, loaded, incoming))

    def noting_failure(kind: Kind, name: str, call: Callable[[], Floats]) -> Floats | None:
        try:
            with redirect_stdout(sys.stderr):  # a plugin may print
                return call()
        except PluginError as error:
            notes.append(f"Left out of this answer: {error}.")
            return None

    loaded = loaded._replace(policy=loaded.policy.guarded(noting_failure))
    reasons = _reasons(cluster, incoming)
    feasible = _scored(cluster, loaded, incoming, [name for name in reasons if not reasons[name]])
    preemption, spared = (None, []) if feasible else _preemption(cluster, loaded, incoming, now)
    return Explanation(
        pod=incoming.pod.full_name,
        priority=incoming.pod.priority,
        policy=loaded.digest,
        notes=notes,
        feasible=feasible,
        failed=[Failed(node=name, reasons=each) for name, each in reasons.items() if each],
        preemption=preemption,
        spared=spared,
    )


def _reasons(cluster: Cluster, incoming: Incoming) -> dict[str, list[str]]:
    names = sorted(cluster.nodes.records)
    needs = needs_of(cluster, incoming, names, cluster.pending.nominated.values())
    rows = cluster.nodes.rows(names)
    spreads = has_keys(cluster, [each.topology_key for each in incoming.spread], rows)
    verdicts = filter_nodes(cluster, incoming.pod, rows)

    def reasons(i: int, name: str) -> Iterator[str]:
        short = needs.short_of(i)
        yield from _static_reasons(incoming, cluster.nodes.records[name])
        if HOST_PORTS in short:
            yield _PORTS
        for resource in (each for each in needs.resources if each in short):
            yield "Too many pods" if resource == PODS else f"Insufficient {resource}"
        if not spreads[i]:
            yield f"{_SPREAD} (missing required label)"
        elif SPREAD in short:
            yield _SPREAD
        if verdicts[i]:
            yield MESSAGES[verdicts[i]]

    return {name: list(reasons(i, name)) for i, name in enumerate(names)}


def _static_reasons(incoming: Incoming, node: Node) -> Iterator[str]:
    placement = incoming.placement
    if node.cordoned and not placement.tolerates((CORDON,)):
        yield "node(s) were unschedulable"
    for taint in node.taints:
        if not placement.tolerates((taint,)):
            yield f"node(s) had untolerated taint {{{taint.key}: {taint.value}}}"
    if not placement.selects(node):
        yield "node(s) didn't match Pod's node affinity/selector"


def _scored(cluster: Cluster, loaded: Loaded, incoming: Incoming, names: list[str]) -> list[Feasible]:
    if not names:
        return []
    scorers, rows = loaded.policy.scoring, cluster.nodes.rows(names)
    sums = {each.name: weighted_sum(cluster, incoming.pod, rows, [each]) for each in scorers}
    totals = whole_scores(sum(sums.values(), np.zeros(len(rows))))
    parts = {each.name: MAX_SCORE * sums[each.name] / each.weight for each in scorers}
    return [
        Feasible(
            node=names[i],
            score=int(totals[i]),
            scores={name: round(float(values[i]), 2) for name, values in parts.items()},
        )
        for i in np.argsort(-totals, kind="stable")
    ]


def _preemption(
    cluster: Cluster, loaded: Loaded, incoming: Incoming, now: float
) -> tuple[Report, list[Spared]]:
    candidates = stock.candidates(cluster, incoming) if incoming.may_preempt else {}
    offer, violations = stock.as_offer(candidates)
    decision = preempt(
        cluster, ProtectionIndex(cluster, loaded.policy), PendingPreemptions(), incoming, offer, now
    )
    entry = report(
        incoming.pod,
        decision,
        stock.pick(cluster, offer, violations, decision.node),
        mode=loaded.policy.preemption.mode,
        policy=loaded.digest,
        offered_nodes=len(offer),
        promised=(),
        now=now,
    )
    spared = [
        Spared(pod=pod.full_name, node=pod.node, rule=decision.protected[pod.uid])
        for each in candidates.values()
        for pod in each.victims
        if pod.uid in decision.protected and pod not in decision.victims
    ]
    return entry, spared


def _notes(cluster: Cluster, loaded: Loaded, incoming: Incoming) -> Iterator[str]:
    pod = incoming.pod
    if loaded == Loaded():
        yield "This is the default policy. Give --policy to use the server's."
    if not cluster.namespaces:
        yield "No namespaces were found, so their labels and annotations are not counted."
    if pod.gated:
        yield "The pod has scheduling gates. The scheduler does not try it until they are removed."
    if pod.attaches:
        yield "The pod has volumes or devices, whose filters are not modelled."
    if pod.nominated_node:
        yield f"The pod is nominated to {pod.nominated_node}, and will not preempt while its victims leave."
