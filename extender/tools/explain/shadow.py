"""`explain --shadow`: what the scheduler evicted, beside what enforcing would have."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from typing_extensions import TypedDict

from extender.policy.model import BuiltIn
from extender.preempt.decision import Outcome
from extender.preempt.record.losses import Loss, Totals, totals_of
from extender.preempt.record.report import Eviction, Report, Victim
from extender.tools.explain.past import History, Span


class RuleTotal(TypedDict):
    """What one rule would have changed, had the policy been enforced."""

    rule: str
    pods: int  # that stock evicted, and enforcing would have spared
    heldBack: int  # preemptors that enforcing would have refused


class Group(TypedDict):
    """Some pods of one workload."""

    workload: str
    pods: int
    rules: list[str]


class ShadowTotals(TypedDict):
    """What `reprieve explain --shadow -o json` prints."""

    searched: Span
    different: int  # decisions
    evictedInstead: int  # pods that only enforcing would have evicted
    rules: list[RuleTotal]
    stock: Totals
    ours: Totals
    foretold: int  # of stock's pods, those that a decision foretold, in records with no evictions
    # Each has the most pods first.
    spared: list[Group]
    instead: list[Group]
    heldBack: list[Group]
    undecided: dict[str, int]  # pods preempted with no decision, by scheduler. Neither side counts them


class _Pod(NamedTuple):
    """A victim or a preemptor, with one rule that bears on it."""

    uid: str
    workload: str
    rule: str | None
    loss: Loss | None = None


def shadow_totals(past: History) -> ShadowTotals:
    past = past._replace(decisions=[entry for entry in past.decisions if entry["mode"] == "shadow"])
    decisions = past.decisions
    # The scheduler may preempt several times for one pod. Enforcing would have answered the first time.
    firsts = {entry["uid"]: entry for entry in reversed(decisions) if _running(entry["victims"])}
    ours = [_victim(each) for entry in firsts.values() for each in _running(entry["victims"])]
    forecasts = (entry["stock"]["victims"] for entry in decisions if not past.has_evictions_of(entry))
    foretold = [_victim(each) for victims in forecasts for each in _running(victims)]
    seen = list(_seen(past, {each.uid for each in ours}))
    stock = {each.uid: each for each in (*foretold, *seen)}

    spared = [each for each in (*foretold, *seen) if each.rule]
    instead = [each for each in ours if each.uid not in stock]
    held_back = [
        _Pod(entry["uid"], _workload(entry), rule) for entry in decisions for rule in entry["heldBy"]
    ]
    undecided: defaultdict[str, int] = defaultdict(int)
    for eviction in (each for each in past.evictions if not each["decided"]):
        undecided[eviction["scheduler"]] += 1
    return ShadowTotals(
        searched=past.span(),
        different=sum(map(_differs, decisions)),
        evictedInstead=len({each.uid for each in instead}),
        rules=_by_rule(spared, held_back),
        stock=totals_of([each.loss for each in stock.values()]),
        # A pod that we name is not evicted, so it can be named again. Another would then have gone.
        ours=totals_of([each.loss for each in ours]),
        foretold=len(stock) - len(seen),
        spared=_by_workload(spared),
        instead=_by_workload(instead),
        heldBack=_by_workload(held_back),
        undecided=dict(undecided),
    )


def _seen(past: History, ours: set[str]) -> Iterator[_Pod]:
    """Yield the real victims of the decisions that were read, each with why enforcing would spare it."""
    with_victims = [entry for entry in past.decisions if entry["stock"]["victims"]]
    outcomes = {entry["uid"]: entry["outcome"] for entry in reversed(with_victims)}
    rules = {
        each["uid"]: each["rule"] for entry in with_victims for each in _running(entry["stock"]["victims"])
    }

    def spared_by(victim: Eviction) -> str:
        outcome = outcomes.get(victim["preemptor"]["uid"]) if victim["preemptor"] else None
        otherwise = outcome if outcome and outcome != Outcome.EVICT else BuiltIn.LESS_HARM.value
        return victim["rule"] or rules.get(victim["uid"]) or otherwise

    for each in past.evictions if with_victims else ():
        if each["decided"] and each["time"] >= with_victims[0]["time"]:
            rule = None if each["uid"] in ours else spared_by(each)
            yield _Pod(each["uid"], each["workload"], rule, each["loss"])


def _running(victims: list[Victim]) -> list[Victim]:
    return [each for each in victims if not each["leaving"]]


def _victim(victim: Victim) -> _Pod:
    return _Pod(victim["uid"], _workload(victim), victim["rule"], victim.get("loss"))


def _workload(pod: Victim | Report) -> str:
    """An older record names only the pod."""
    return pod.get("workload") or pod["pod"].replace("/", "/Pod/", 1)


def _differs(entry: Report) -> bool:
    theirs = {each["uid"]: each["rule"] for each in entry["stock"]["victims"]}
    return any(theirs.values()) or any(each["uid"] not in theirs for each in _running(entry["victims"]))


def _by_rule(spared: Iterable[_Pod], held_back: Iterable[_Pod]) -> list[RuleTotal]:
    uids: defaultdict[str, tuple[set[str], set[str]]] = defaultdict(lambda: (set(), set()))
    for side, pods in enumerate((spared, held_back)):
        for each in pods:
            uids[str(each.rule)][side].add(each.uid)
    totals = (RuleTotal(rule=rule, pods=len(a), heldBack=len(b)) for rule, (a, b) in uids.items())
    return sorted(totals, key=lambda each: (-each["pods"], each["rule"]))


def _by_workload(pods: Iterable[_Pod]) -> list[Group]:
    groups: defaultdict[str, list[_Pod]] = defaultdict(list)
    for each in pods:
        groups[each.workload].append(each)
    totals = (
        Group(
            workload=name,
            pods=len({each.uid for each in own}),
            rules=sorted({each.rule for each in own if each.rule}),
        )
        for name, own in groups.items()
    )
    return sorted(totals, key=lambda each: (-each["pods"], each["workload"]))
