"""The records of a preempt decision and of an eviction. They are logged, served and read back."""

from collections import Counter
from typing import Literal, NotRequired

from typing_extensions import TypedDict

from extender.cache.cluster import Cluster
from extender.kube.pod import Pod
from extender.kube.schema import timestamp
from extender.kube.workload import workload_of
from extender.model.default_preemption import Candidate
from extender.policy.model import BuiltIn, Mode
from extender.policy.protection_index import ProtectionIndex
from extender.preempt.decision import Decision, Outcome
from extender.preempt.record.losses import Loss, Losses, Totals, totals_of

# What comes before each record in a text log.
LOG_PREFIX = "preempt "
EVICTION_PREFIX = "preempted "


class Victim(TypedDict):
    """A pod that we, or stock, would evict."""

    pod: str  # namespace/name
    uid: str
    priority: int
    leaving: bool  # it was terminating, or about to be, already
    # For our victim, the rule that was overridden. For stock's, why we spare it. Else None.
    rule: str | None
    # The first release did not write these three, and a pod that was leaving has no loss or cost.
    workload: NotRequired[str]
    loss: NotRequired[Loss]
    cost: NotRequired[dict[str, float]]  # by part. A gang's is all on its first victim


class Stock(TypedDict):
    """What the scheduler would have picked from its own offer."""

    node: str
    victims: list[Victim]
    totals: NotRequired[Totals]  # older records lack it


class GangEntry(TypedDict):
    """How the preemptor's gang stood."""

    name: str  # namespace/name
    minimum: int | None
    members: int  # that exist
    placeable: int | None  # with those that had a node already. None if no plan was needed


class Report(TypedDict):
    """The record. Its keys are public, and saved logs hold them, so none may be renamed or removed."""

    time: str
    pod: str
    uid: str
    priority: int
    mode: Mode
    policy: str
    offeredNodes: int
    outcome: str
    node: str
    shortOf: dict[str, int]
    victims: list[Victim]
    cost: str | None  # the plugin that weighed them
    pdbViolations: int
    heldBy: list[str]
    # The first release did not write these four.
    workload: NotRequired[str]
    allNodes: NotRequired[bool]  # the nodes that were not offered were searched too
    heldUntil: NotRequired[str | None]
    heldByBudgets: NotRequired[list[str]]  # namespace/name
    totals: NotRequired[Totals]  # of our victims that were not leaving already. Older records lack it
    # Each of these three is there only if it applies.
    awaited: NotRequired[list[str]]  # terminating pods that it counts on, and has no right to preempt
    delayedUntil: NotRequired[str]
    gang: NotRequired[GangEntry]
    protected: dict[str, int]  # how many of the offered victims each rule covers
    stock: Stock
    exact: bool
    doubt: str | None  # the cache mismatch
    unknown: dict[str, str | None] | None


class Preemptor(TypedDict):
    """The pod that a victim made room for."""

    pod: str
    uid: str


class Eviction(TypedDict):
    """A pod that the watch showed a scheduler preempt. Its keys are public, as a decision's are."""

    version: Literal[1]
    time: str
    pod: str
    uid: str
    workload: str
    priority: int
    node: str
    scheduler: str
    decided: bool  # it was in an offer for which this server recorded a decision
    preemptor: Preemptor | None
    rule: str | None  # that protected it
    loss: Loss | None  # None while the server was starting


def report(
    cluster: Cluster,
    protections: ProtectionIndex,
    preemptor: Pod,
    decision: Decision,
    stock: Candidate,
    *,
    mode: Mode,
    policy: str,
    offered_nodes: int,
    now: float,
) -> Report:
    """Build the record. `policy` is the hash. The cluster must not expect this decision's victims yet."""
    already_named = cluster.expected.victims()
    losses = Losses(cluster, protections, now)

    def is_leaving(pod: Pod) -> bool:
        return pod.due is not None or pod.uid in already_named

    def entry(pod: Pod, rule: str | None, loss: Loss | None, parts: dict[str, float] | None) -> Victim:
        victim = Victim(
            pod=pod.full_name, uid=pod.uid, priority=pod.priority, leaving=is_leaving(pod), rule=rule
        )
        victim["workload"] = workload_of(pod)
        if loss:
            victim["loss"] = loss
        if parts and not is_leaving(pod):
            victim["cost"] = {name: float(f"{part:.10g}") for name, part in parts.items()}
        return victim

    def spared_by(pod: Pod) -> str | None:
        if is_leaving(pod) or any(pod.uid == victim.uid for victim in decision.victims):
            return None
        otherwise = BuiltIn.LESS_HARM if decision.outcome is Outcome.EVICT else decision.outcome
        return decision.protected.get(pod.uid, otherwise)

    ours, theirs = losses.of_each(preemptor, decision.victims, stock.victims)
    stock_victims = [
        entry(pod, spared_by(pod), theirs.get(pod.uid), decision.stock_cost_parts.get(pod.uid))
        for pod in stock.victims
    ]
    made = Report(
        time=timestamp(now, "milliseconds"),
        pod=preemptor.full_name,
        uid=preemptor.uid,
        workload=workload_of(preemptor),
        priority=preemptor.priority,
        mode=mode,
        policy=policy,
        offeredNodes=offered_nodes,
        outcome=decision.outcome,
        node=decision.node,
        shortOf=dict(decision.short_of),
        victims=[
            entry(pod, decision.overridden.get(pod.uid), ours.get(pod.uid), decision.cost_parts.get(pod.uid))
            for pod in decision.victims
        ],
        cost=decision.cost,
        pdbViolations=decision.violations,
        heldBy=list(decision.hold.rules),
        allNodes=decision.all_nodes,
        heldUntil=timestamp(decision.hold.until) if decision.hold.until else None,
        heldByBudgets=list(decision.hold.budgets),
        totals=totals_of(list(ours.values())),
        protected=dict(Counter(map(str, decision.protected.values()))),
        stock=Stock(node=stock.node, victims=stock_victims, totals=totals_of(list(theirs.values()))),
        exact=decision.exact,
        doubt=decision.mismatch,
        unknown=decision.unknown and decision.unknown._asdict(),
    )
    if decision.awaited:
        made["awaited"] = [pod.full_name for pod in decision.awaited]
    if decision.delayed_until:
        made["delayedUntil"] = timestamp(decision.delayed_until)
    if gang := decision.gang:
        made["gang"] = GangEntry(
            name=gang.group.full_name, minimum=gang.minimum, members=gang.members, placeable=gang.placeable
        )
    return made


def evicted(entry: Report) -> list[Victim]:
    """Return the pods that the reply evicts. In shadow mode, that is our forecast of the scheduler's pick."""
    return entry["stock"]["victims"] if entry["mode"] == "shadow" else entry["victims"]
