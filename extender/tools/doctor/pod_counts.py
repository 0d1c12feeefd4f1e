"""One pass over the cluster's pods, keeping only what the checks need."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from extender.cache.cluster import Cluster
from extender.cache.owners import Owners
from extender.cache.selectors import SelectorIndex
from extender.kube.budget import Budget
from extender.kube.kinds import KINDS, Kind, Record, read
from extender.kube.namespace import Namespace
from extender.kube.node import Node
from extender.kube.pod import Pod
from extender.kube.schema import InputError
from extender.kube.selectors import matches
from extender.kube.workload import workload_of
from extender.policy.ignored_budgets import IgnoredBudgets
from extender.policy.model import BuiltIn, Preemption
from extender.policy.namespace_policy import (
    MIRROR,
    OPENSHIFT_LABEL,
    PROTECT,
    Matcher,
    NamespacePolicy,
    asked_for,
)
from extender.policy.owner_tally import OwnerTallies
from extender.sources.reflector import metadata
from extender.tools.doctor.owners import Listed
from extender.tools.sidecar.session import TIMEOUT, RemoteError, Session, trying_to
from extender.tools.specs import Specs

_COUNTED: list[Kind] = ["Node", "Namespace", "PodDisruptionBudget", "Pod"]


class PreemptorGroup(NamedTuple):
    """The key for pods that could preempt the same victims."""

    scheduler: str
    priority: int
    may_override: bool  # by their namespace


class PodCounts:
    """How many pods each rule matches, and which pods could preempt, without keeping the pods."""

    def __init__(
        self, policy: Preemption, owners: Owners, now: float, listed_owners: float = math.inf
    ) -> None:
        self.policy, self._now, self._listed_owners = policy, now, listed_owners
        self.pods = self.unreadable = 0
        self.kubelets: dict[str, str] = {}  # their versions, by node
        self.listed_classes: set[str] = set()  # empty if they could not be listed
        self.used_classes: set[str] = set()
        self.reached: set[str] = set()  # the rules that match some namespace
        self.matched: Counter[str] = Counter()  # pods by protection, whether or not it has lapsed
        self.holding: Counter[str] = Counter()  # those of them that run, and are protected now
        # By annotation: the workloads that ask for protection with it, where it does not count.
        self.unheeded: defaultdict[str, set[str]] = defaultdict(set)
        self.lowest: dict[str, int] = {}  # by protection: the lowest priority that it covers now
        self.preemptors: defaultdict[PreemptorGroup, list[str]] = defaultdict(list)
        self.critical: set[str] = set()  # the node-critical DaemonSets whose pods may not override a rule
        self.owners = OwnerTallies(policy, owners)
        self.namespaces: dict[str, NamespacePolicy] = {}
        self._matcher = Matcher(policy)
        self._owners = owners
        self._is_openshift = False
        self._opt_ins = {PROTECT, *filter(None, (rule.opt_in_annotation for rule in policy.protect))}
        self._ignored = IgnoredBudgets(policy.ignore_budgets)
        self._budgets: dict[str, Budget] = {}
        self._budget_index: SelectorIndex[str] = SelectorIndex()

    def add(self, kind: Kind, raw: Any) -> None:
        """Count one object. Add the pods last, since their protection depends on the other kinds."""
        try:
            record = read(kind, raw)
        except InputError:
            self.unreadable += 1
            return
        self._add(record, (raw.get("spec") or {}).get("preemptionPolicy") != "Never")

    def add_cluster(self, cluster: Cluster, specs: Specs) -> None:
        for each in (cluster.nodes.records, cluster.namespaces, cluster.budgets.records):
            for record in each.values():
                self._add(record, False)
        for pod in (*cluster.pods.records.values(), *cluster.pending.records.values()):
            self.unreadable += pod.unreadable
            self._add(pod, specs.may_preempt(pod))

    def add_priority_class(self, raw: object) -> None:
        self.listed_classes.add(metadata(raw, "name"))

    def _add(self, record: Record, may_preempt: bool) -> None:
        if isinstance(record, Pod):
            self._add_pod(record, may_preempt)
        elif isinstance(record, Node):
            self.kubelets[record.name] = record.kubelet_version
            self._is_openshift |= OPENSHIFT_LABEL in dict(record.labels)
        elif isinstance(record, Namespace):
            self._add_namespace(record)
        elif isinstance(record, Budget) and record.key not in self._ignored:
            self._budgets[record.key] = record
            self._budget_index.add(record.key, record.namespace, record.selector)

    def _add_namespace(self, namespace: Namespace) -> None:
        self.namespaces[namespace.name] = self._matcher.in_namespace(namespace)
        self.reached.update(rule.name for rule in self.namespaces[namespace.name].rules())

    def _add_pod(self, pod: Pod, may_preempt: bool) -> None:
        if pod.namespace not in self.namespaces:
            self._add_namespace(Namespace.unseen(pod.namespace))
        namespace = self.namespaces[pod.namespace]
        self.pods += bool(pod.node)
        # The owners were listed a moment before, so that of a pod that is new or going may well be missing.
        if pod.due is None and (pod.created or 0) < self._listed_owners:
            self.owners.add(pod, namespace)
        self.used_classes.add(pod.priority_class)
        may_override = namespace.may_override(is_openshift=self._is_openshift)
        annotations = dict(pod.annotations)
        static = MIRROR in annotations  # no scheduler places or evicts a static pod
        age = 0 if pod.started is None else self._now - pod.started
        for name, lasts in self._protections(namespace, pod):
            self.matched[name] += 1
            if pod.node and not static and pod.due is None and age < lasts:
                self.lowest[name] = min(pod.priority, self.lowest.get(name, pod.priority))
                tally = self.owners.get(name)
                self.holding[name] += not tally or tally.state.holds(pod, self._owners)
        if may_preempt and not static:
            self.preemptors[PreemptorGroup(pod.scheduler, pod.priority, may_override)].append(pod.full_name)
        if pod.is_critical_daemon and not may_override:
            self.critical.add(f"{pod.namespace}/{pod.controller.partition('/')[2]}")
        for key in self._opt_ins & annotations.keys():
            if asked_for(annotations, key) and not namespace.heeds(key):
                self.unheeded[key].add(workload_of(pod))

    def _protections(self, namespace: NamespacePolicy, pod: Pod) -> Iterator[tuple[str, float]]:
        yield from namespace.possible_protections(pod)  # an owner's state can change at any moment
        keys = self._budget_index.candidates(pod.namespace, pod.labels) if namespace.trusted else ()
        if any(matches(self._budgets[key].selector, pod.labels) for key in keys):
            yield BuiltIn.BUDGET, float("inf")


async def count_pods(session: Session, policy: Preemption, listed: Listed) -> PodCounts:
    """List the cluster's objects, and count them under this policy. Raises RemoteError."""
    counts = PodCounts(policy, listed.owners, session.now, listed.time)
    for kind in _COUNTED:
        with trying_to(f"list each {kind}"):
            await session.api.each(KINDS[kind].served_at, TIMEOUT, partial(counts.add, kind), cached=False)
    with suppress(RemoteError), trying_to("list each PriorityClass"):  # the pods show those in use
        for raw in await session.api.items("scheduling.k8s.io/v1", "priorityclasses"):
            counts.add_priority_class(raw)
    return counts
