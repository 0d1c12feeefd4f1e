"""Checks that each rule matches some pod, and that no other scheduler can preempt protected pods."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from extender.policy import file
from extender.policy.model import BuiltIn, Policy
from extender.tools.doctor import names as by_name
from extender.tools.doctor.findings import OTHERS, POLICY, RULES, Finding, sentence, some
from extender.tools.doctor.pod_counts import PodCounts


def policy_warnings(policy: Policy) -> Iterator[Finding]:
    return (POLICY.warning(sentence(each), "Change the policy.") for each in file.warnings(policy))


def against_cluster(counts: PodCounts) -> Iterator[Finding]:
    """Run the checks of a policy that need no installation."""
    for check in (rules, by_name.absent, by_name.ignored_annotations, critical_daemon_sets):
        yield from check(counts)


def rules(counts: PodCounts) -> Iterator[Finding]:
    names = [rule.name for rule in counts.policy.protect]
    for name in names:
        if name not in counts.reached:
            yield RULES.warning(
                f"Rule {name} matches no namespace, so it protects nothing.",
                "Compare its namespaces and namespaceSelector with `kubectl get namespaces --show-labels`.",
            )
        elif not counts.matched[name]:
            yield RULES.warning(
                f"Rule {name} matches no pod in its namespaces, so it protects nothing.",
                "Compare it with the pods' labels, annotations, owners and priority classes, which are "
                "case-sensitive.",
            )
    matching = (name for name in names if counts.matched[name])
    if shares := some(f"{name} ({counts.holding[name]:,} of {counts.matched[name]:,})" for name in matching):
        yield RULES.ok(f"Pods that each rule protects now, of those that it matches: {shares}.")
    if not names:
        yield RULES.ok("The policy has no rules, so only the built-in protections apply.")
    if counts.unreadable:
        yield RULES.unchecked(
            f"Objects left out, because they could not be read: {counts.unreadable:,}.",
            "The sidecar's log names each, with its field.",
        )


def critical_daemon_sets(counts: PodCounts) -> Iterator[Finding]:
    """Such a pod has only one node. The pods of protected namespaces alone seldom fill one."""
    rules = counts.matched.keys() - {BuiltIn.NAMESPACE, BuiltIn.STATIC_POD}
    if rules and counts.critical:
        yield RULES.warning(
            f"Pods protected by {some(rules)} can keep these node-critical DaemonSets off a full node: "
            f"{some(counts.critical)}.",
            "If they must always run, add their namespaces to trustedNamespaces.",
        )


def other_schedulers(counts: PodCounts, wired: Collection[str], own: Collection[str]) -> Iterator[Finding]:
    """Warn of pods that could preempt protected pods through a scheduler that does not call the extender.

    `wired` names the schedulers that do call it. `own` names our scheduler's pods, which it cannot place.
    """
    policy = counts.policy
    overrides = {rule.name: rule.override_priority for rule in policy.protect}
    pods: defaultdict[str, list[str]] = defaultdict(list)
    exposed: defaultdict[str, set[str]] = defaultdict(set)
    for (scheduler, priority, may_override), names in counts.preemptors.items():
        if scheduler in wired or not (others := [name for name in names if name not in own]):
            continue
        outranked = set()
        for protection, lowest in counts.lowest.items():
            own_threshold = overrides.get(protection)
            threshold = policy.override_priority if own_threshold is None else own_threshold
            if lowest < priority and not (may_override and priority >= threshold):
                outranked.add(protection)
        if outranked:
            pods[scheduler] += others
            exposed[scheduler] |= outranked
    for scheduler, names in sorted(pods.items()):
        yield OTHERS.warning(
            f"Pods of the scheduler {scheduler}, which does not call this extender, could preempt pods "
            f"that are protected by {some(exposed[scheduler])}: {some(names)}.",
            f"Give them schedulerName: {min(wired)}, or a PriorityClass with preemptionPolicy: Never; "
            "or wire that scheduler too.",
        )
    if not pods:
        yield OTHERS.ok(
            "No pod of another scheduler outranks a protected pod, unless it may override anyway."
        )
