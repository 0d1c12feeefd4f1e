"""The record of one preempt decision, beside what stock would do. It is logged, served and read back."""

from collections import Counter
from collections.abc import Collection
from datetime import UTC, datetime

from typing_extensions import TypedDict

from extender.kube.pod import Pod
from extender.policy.model import BuiltIn, Mode
from extender.verbs.preempt.decision import Decision, Outcome

LOG_PREFIX = "preempt "


class Victim(TypedDict):
    pod: str  # namespace/name
    uid: str
    priority: int
    leaving: bool  # it was terminating, or about to be, already
    # For our victim, the rule that was overridden. For stock's, why we spare it. Else None.
    rule: str | None


class Stock(TypedDict):
    node: str
    victims: list[Victim]


class Report(TypedDict):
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
    protected: dict[str, int]  # how many of the offered victims each rule covers
    stock: Stock
    exact: bool
    doubt: str | None
    unknown: dict[str, str | None] | None


def report(
    preemptor: Pod,
    decision: Decision,
    stock: Decision,
    *,
    mode: Mode,
    policy: str,
    offered_nodes: int,
    promised: Collection[str],
    now: float,
) -> Report:
    """policy: its hash. promised: UIDs of the victims of recent replies."""

    def is_leaving(pod: Pod) -> bool:
        return pod.due is not None or pod.uid in promised

    def entry(pod: Pod, rule: str | None) -> Victim:
        return Victim(
            pod=pod.full_name, uid=pod.uid, priority=pod.priority, leaving=is_leaving(pod), rule=rule
        )

    def spared_by(pod: Pod) -> str | None:
        if is_leaving(pod) or any(pod.uid == victim.uid for victim in decision.victims):
            return None
        otherwise = BuiltIn.LESS_HARM if decision.outcome is Outcome.EVICT else decision.outcome
        return decision.protected.get(pod.uid, otherwise)

    return Report(
        time=datetime.fromtimestamp(now, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        pod=preemptor.full_name,
        uid=preemptor.uid,
        priority=preemptor.priority,
        mode=mode,
        policy=policy,
        offeredNodes=offered_nodes,
        outcome=decision.outcome,
        node=decision.node,
        shortOf=dict(decision.short_of),
        victims=[entry(pod, decision.overridden.get(pod.uid)) for pod in decision.victims],
        cost=decision.cost,
        pdbViolations=decision.violations,
        heldBy=list(decision.held_by),
        protected=dict(Counter(map(str, decision.protected.values()))),
        stock=Stock(node=stock.node, victims=[entry(pod, spared_by(pod)) for pod in stock.victims]),
        exact=decision.exact,
        doubt=decision.doubt,
        unknown=decision.unknown and decision.unknown._asdict(),
    )


def evicted(entry: Report) -> list[Victim]:
    """Whom the reply costs. In shadow mode the scheduler picks for itself, and this is our forecast."""
    return entry["stock"]["victims"] if entry["mode"] == "shadow" else entry["victims"]
