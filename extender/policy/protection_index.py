"""Which protections cover each bound pod, in arrays. Each class of pods is judged once."""

import math

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.storage import Interner, RaggedRows, ints, with_row
from extender.kube.budget import Budget
from extender.kube.namespace import Namespace
from extender.kube.pod import Pod
from extender.policy.cost_inputs import CostInputs
from extender.policy.ignored_budgets import IgnoredBudgets
from extender.policy.model import BuiltIn, Policy
from extender.policy.namespace_policy import (
    OPENSHIFT_LABEL,
    PROTECT,
    Matcher,
    NamespacePolicy,
    PodClass,
    asked_for,
)
from extender.policy.workload_index import WorkloadIndex
from scoring.arrays import NONE, Bools, Floats, Ints

_FOR_GOOD = 2**50  # seconds
_CENTURY = 100 * 365 * 86400  # seconds. A protection that lasts longer has no end that is worth a date
_ABOVE_ANY_PRIORITY = 2**31


class ProtectionIndex:
    """For one policy: each bound pod's protections, cost inputs and workload, by pod row."""

    def __init__(self, cluster: Cluster, policy: Policy) -> None:
        self.policy, self._cluster = policy, cluster
        usual = policy.preemption.override_priority
        thresholds: dict[str, int] = {BuiltIn.STATIC_POD: _ABOVE_ANY_PRIORITY}
        for rule in policy.preemption.protect:
            thresholds[rule.name] = usual if rule.override_priority is None else rule.override_priority
        thresholds |= {BuiltIn.NAMESPACE: usual, BuiltIn.ANNOTATION: usual}
        # By the number of a protection, hardest to override first.
        self.names = sorted(thresholds, key=lambda name: -thresholds[name])
        self._numbers = {name: number for number, name in enumerate(self.names)}
        self._thresholds = thresholds | {BuiltIn.BUDGET: usual}
        self.static = self._numbers[BuiltIn.STATIC_POD]
        self.ignored_budgets = IgnoredBudgets(policy.preemption.ignore_budgets)

        self._matcher = Matcher(policy.preemption)
        self._namespaces: dict[str, Namespace] = {}  # as they were when the classes were judged
        self._namespace_policies: dict[str, NamespacePolicy] = {}
        self._owners_revision = cluster.owners.revision
        self._classes: Interner[tuple[str, PodClass]] = Interner()  # each with its namespace
        self._lasting = RaggedRows()  # by class: pairs of a protection's number and its seconds, by number
        self._in_vain: set[int] = set()  # the classes whose protect annotation is ignored
        # By pod row.
        self._serials, self._class = ints(), ints()
        # These two are up to date only after `catch_up`.
        self.cost_inputs = CostInputs(cluster.pods)
        self.workloads = WorkloadIndex(cluster, policy.preemption.gang_keys)

    def overridable_by(self, preemptor: Pod) -> frozenset[str]:
        """Return the names of the protections that this preemptor may override."""
        home = self._matcher.in_namespace(self._cluster.namespace(preemptor.namespace))
        if not home.may_override(is_openshift=self._cluster.nodes.has_label(OPENSHIFT_LABEL)):
            return frozenset()
        return frozenset(name for name, least in self._thresholds.items() if preemptor.priority >= least)

    def passable(self, overrides: frozenset[str]) -> Bools:
        """Mark, by number, the protections among these. The last item, which NONE picks, is true."""
        return np.array([*(name in overrides for name in self.names), True])

    def hard_budgets(self) -> list[Budget]:
        budgets = self._cluster.budgets.records.values() if self.policy.preemption.trusted_namespaces else ()
        return list(filter(self.is_hard, budgets))

    def protection(self, rows: Ints, now: float, overrides: frozenset[str] = frozenset()) -> Ints:
        """Return, for each pod, the protection that holds now and is hardest to override; or NONE.

        One of `overrides` is given only for a pod that has no other.
        """
        (at, stop, pairs), passable = self._pairs(rows), self.passable(overrides)
        found, started = np.full(len(rows), NONE), self._cluster.pods.facts["started"][rows]
        left = np.flatnonzero(at < stop)
        while len(left):
            number, holds = pairs[at[left]], np.ceil(started[left]) + pairs[at[left] + 1] > now
            is_final = holds & ~passable[number]
            is_harder = is_final | (holds & (found[left] == NONE))
            found[left[is_harder]] = number[is_harder]
            at[left] += 2
            left = left[~is_final & (at[left] < stop[left])]
        return found

    def ends(self, rows: Ints, overrides: frozenset[str], now: float) -> Floats:
        """Return when each pod's last protection ends, these aside. A pod that has not started starts now."""
        (at, stop, pairs), passable = self._pairs(rows), self.passable(overrides)
        lasts, started = np.zeros(len(rows), np.int64), self._cluster.pods.facts["started"][rows]
        while len(left := np.flatnonzero(at < stop)):
            lasts[left] = np.maximum(lasts[left], pairs[at[left] + 1] * ~passable[pairs[at[left]]])
            at[left] += 2
        ends = np.where(lasts > 0, np.ceil(np.where(np.isinf(started), now, started)) + lasts, 0)
        return np.where(ends > now + _CENTURY, math.inf, ends)

    def asking_in_vain(self) -> Ints:
        """Return the rows of the pods whose protect annotation is ignored, unless a rule keeps them."""
        if not self._in_vain:
            return ints()
        is_current = self._serials == self._cluster.pods.serials[: len(self._serials)]
        return np.flatnonzero(is_current & np.isin(self._class[: len(self._serials)], list(self._in_vain)))

    def catch_up(self, most: int | None = None) -> bool:
        """Judge the pods that have changed, up to this many. Return whether that was all of them."""
        serials = self._cluster.pods.serials
        if len(serials) > len(self._serials):
            last = len(serials) - 1
            self._serials = with_row(self._serials, last)[: last + 1]
            self.cost_inputs.reserve(last)
            self.workloads.reserve(last)
            self._class = with_row(self._class, last, NONE)
        if self._namespaces != self._cluster.namespaces:
            self._judge_changed_namespaces()
        if self._owners_revision != (owners := self._cluster.owners).revision:
            self._serials[owners.changed_since(self._owners_revision)] = NONE
            self._owners_revision = owners.revision
        changed = np.flatnonzero(self._serials != serials)
        for row in changed[:most].tolist():
            self._classify(row, self._cluster.pods.records.get(row))
        self._serials[changed[:most]] = serials[changed[:most]]
        return most is None or len(changed) <= most

    def _pairs(self, rows: Ints) -> tuple[Ints, Ints, Ints]:
        """Return where each pod's pairs start and stop, and the pairs."""
        self.catch_up()
        (start, stop, pairs), classes = self._lasting.view, self._class[rows]
        return start[classes], stop[classes], pairs

    def is_hard(self, budget: Budget) -> bool:
        return self._namespace_policy(budget.namespace).trusted and budget.key not in self.ignored_budgets

    def _namespace_policy(self, name: str) -> NamespacePolicy:
        """Before `catch_up`, the result may be old but for `trusted`, which goes by the name alone."""
        if name not in self._namespace_policies:
            namespace = self._namespaces.get(name) or Namespace.unseen(name)
            self._namespace_policies[name] = self._matcher.in_namespace(namespace)
        return self._namespace_policies[name]

    def _judge_changed_namespaces(self) -> None:
        before, self._namespaces = self._namespaces, dict(self._cluster.namespaces)
        edited = [name for name in self._namespace_policies if before.get(name) != self._namespaces.get(name)]
        # Most edits, such as a new annotation, change nothing that the policy says.
        changed = {
            name for name in edited if self._namespace_policies.pop(name) != self._namespace_policy(name)
        }
        for (namespace, _), number in self._classes.ids.items() if changed else ():
            if namespace in changed:
                self._judge(number)

    def _classify(self, row: int, pod: Pod | None) -> None:
        old, self._class[row] = int(self._class[row]), NONE
        if pod:
            key = pod.namespace, self._matcher.class_of(pod, self._cluster.owners)
            number = self._class[row] = self._classes.acquire(key)
            if self._classes.holders(number) == 1:
                self._judge(number)
        if old != NONE:
            self._classes.release(old)
            if not self._classes.holders(old):
                self._in_vain.discard(old)
        self.cost_inputs.set(row, pod, bool(pod and self._namespace_policy(pod.namespace).trusted))
        self.workloads.set(row, pod)

    def _judge(self, number: int) -> None:
        namespace, pods = self._classes.key(number)
        pairs = sorted(
            (self._numbers[name], math.ceil(min(lasts, _FOR_GOOD)))
            for name, lasts in self._namespace_policy(namespace).protections(pods)
        )
        self._lasting.set(number, [each for pair in pairs for each in pair])
        is_ignored = not self._namespace_policy(namespace).heeds(PROTECT)
        has_lasting_protection = any(seconds == _FOR_GOOD for _, seconds in pairs)
        if is_ignored and asked_for(dict(pods.asking), PROTECT) and not has_lasting_protection:
            self._in_vain.add(number)
        else:
            self._in_vain.discard(number)
