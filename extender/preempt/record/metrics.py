"""The metrics of preempt decisions. Every label has a fixed set of values, or is a rule's name."""

from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter

from extender.policy.model import BuiltIn
from extender.policy.reload import PolicyFile
from extender.preempt.decision import Mismatch, Outcome
from extender.preempt.record.losses import Totals
from extender.preempt.record.report import Report, Victim

_SIDES = ("ours", "stock")


class DecisionMetrics:
    """Counts what each decision's record says."""

    def __init__(self, policy: PolicyFile, registry: CollectorRegistry) -> None:
        def counter(name: str, meaning: str, label: str = "", values: Iterable[str] = ()) -> Counter:
            made = Counter(f"reprieve_{name}", meaning, [label] if label else [], registry=registry)
            # A series that is born at 1 shows no increase, so an alert would miss its first step.
            for value in values:
                made.labels(value)
            return made

        reasons = [*BuiltIn, *Outcome]
        self._decisions = counter("preemptions", "Preempt replies.", "outcome", [*Outcome, "shadow"])
        self._victims = counter("victims", "Pods named as victims.")
        self._mismatches = counter(
            "doubts", "Preempt replies that a cache mismatch limited.", "doubt", Mismatch
        )
        self._inexact = counter("search_limit_reached", "Victim searches that ran out of steps.")
        self._spared = counter(
            "spared", "Pods that stock would have evicted, and we did not.", "rule", reasons
        )
        self._held_back = counter("held_back", "Refusals that a rule had a part in.", "rule", BuiltIn)
        self._overrides = counter("overrides", "Victims named despite a protection.", "rule", BuiltIn)
        self._differences = counter(
            "shadow_differences", "Pods that enforcing would have spared.", "rule", reasons
        )
        # For each decision with victims: ours, and those that stock would have taken for the same call.
        self._outages = counter(
            "outages", "Services that lose their last ready pod or their majority.", "side", _SIDES
        )
        self._violations = counter("pdb_violations", "Disruptions beyond what PDBs allow.", "side", _SIDES)
        self._work_lost = counter(
            "work_lost_core_seconds", "Work that stops with the victims.", "side", _SIDES
        )
        self._chosen = counter("chosen_pods", "Victims that were not leaving already.", "side", _SIDES)

        self._policy = policy
        self._rules: set[str] = set()  # those of the policy that have series
        self._follow_rules()
        policy.listeners.append(self._follow_rules)

    def count(self, entry: Report) -> None:
        is_shadow = entry["mode"] == "shadow"
        self._decisions.labels("shadow" if is_shadow else entry["outcome"]).inc()
        self._inexact.inc(not entry["exact"])
        if entry["doubt"]:
            self._mismatches.labels(entry["doubt"]).inc()
        _count_rules(self._differences if is_shadow else self._spared, entry["stock"]["victims"])
        if entry["victims"]:  # a refused pod calls again and again, and stock would have evicted only once
            self._count_losses("ours", entry["totals"])
            self._count_losses("stock", entry["stock"]["totals"])
        if not is_shadow:
            self._victims.inc(len(entry["victims"]))
            _count_rules(self._overrides, entry["victims"])
            for rule in entry["heldBy"]:
                self._held_back.labels(rule).inc()

    def _count_losses(self, side: str, totals: Totals) -> None:
        self._outages.labels(side).inc(totals["outages"])
        self._violations.labels(side).inc(totals["pdbViolations"])
        self._work_lost.labels(side).inc(3600 * totals["coreHoursLost"])
        self._chosen.labels(side).inc(totals["pods"])

    def _follow_rules(self) -> None:
        """Give each rule of the policy in force its series, and drop those of rules that are gone."""
        rules = {rule.name for rule in self._policy.loaded.policy.preemption.protect} - set(Outcome)
        for counted in (self._spared, self._differences, self._held_back, self._overrides):
            for rule in rules - self._rules:
                counted.labels(rule)
            for rule in self._rules - rules:
                counted.remove(rule)
        self._rules = rules


def _count_rules(counter: Counter, victims: list[Victim]) -> None:
    for victim in victims:
        if victim["rule"]:
            counter.labels(victim["rule"]).inc()
