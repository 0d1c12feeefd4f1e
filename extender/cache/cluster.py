"""The cache as a whole. The watch calls `put` and `remove`, and the server calls `expect`."""

import math
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from extender.cache.budgets import Budgets
from extender.cache.expected import Change, Expected, ExpectedBinding, ExpectedNomination, ExpectedPlan
from extender.cache.mix import Mix
from extender.cache.nodes import Nodes
from extender.cache.owners import Owners
from extender.cache.pending import PendingPods
from extender.cache.placements import Placements
from extender.cache.pods import BoundPods
from extender.cache.services import Services
from extender.cache.shared_gpus import SharedGpus
from extender.cache.sharing import with_shared_parts
from extender.cache.volumes import Volumes
from extender.kube.kinds import KINDS, AnyKind, Kind, Record
from extender.kube.namespace import Namespace
from extender.kube.owner import GroupKind, Owner
from extender.kube.pod import Pod
from extender.kube.pod_group import PodGroup
from scoring.arrays import Bools

# Enough to cover the time by which the scheduler's cache can trail ours, at any real rate of deletion.
DEPARTED_LIMIT = 10_000
RESIZES_BY_TOTALS = 37  # the first minor version that counts a resizing pod so


def _no_rejections(_: Pod) -> Mapping[str, Bools]:
    return {}


class Cluster:
    """The records of every watched kind. Nodes, pods, PDBs and owners are indexed; the rest go by key."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.nodes = Nodes()
        self.pods = BoundPods(self.nodes)
        self.pending = PendingPods()
        self.mix = Mix()
        self.shared_gpus: SharedGpus | None = None  # the simulator sets it, before it adds any pod
        # By the name of a filter plugin: the node rows that it keeps this pod off. At first there is none.
        self.rejections: Callable[[Pod], Mapping[str, Bools]] = _no_rejections
        self.budgets = Budgets(self.pods)
        self.owners = Owners(self.pods)
        self.services = Services()
        # `pods` has an assumed pod on its node, and `pending` has it as the watch last showed it.
        self.expected = Expected(self.is_settled)
        self.minor_version: int | None = None  # the API server's, if it was asked for. 0: it gave none
        self._indexes: dict[Kind, Any] = {
            "Node": self.nodes,
            "PodDisruptionBudget": self.budgets,
            "Service": self.services,
        }
        self._kinds = {watched.record: kind for kind, watched in KINDS.items()}
        self._records: dict[Kind, dict[str, Any]] = {kind: {} for kind in KINDS if kind != "Pod"}
        self._records |= {kind: index.records for kind, index in self._indexes.items()}
        self.namespaces: dict[str, Namespace] = self._records["Namespace"]
        self.unavailable: set[Kind] = set()  # optional kinds that the API server does not give us
        self.volumes = Volumes(self._records, self.unavailable)
        self.placements = Placements(self.nodes, self.pods, self.volumes)
        self.listeners: list[Callable[[], object]] = []  # each is called after every change
        # Each is given a running pod and a scheduler's name, just before the cache shows that it preempts it.
        self.preemption_listeners: list[Callable[[Pod, str], object]] = []
        self.binding_listeners: list[Callable[[Pod], object]] = []  # each is given a pod that gets a node
        self.pending_listeners: list[Callable[[Pod], object]] = []  # each is given a changed unbound pod
        # Each is given what the watch brings: a kind, a key, and the JSON or, for a deletion, None.
        self.source_listeners: list[Callable[[AnyKind, str, object], object]] = []
        self._overlays = 0
        self.departed: OrderedDict[str, None] = OrderedDict()  # UIDs of the last pods seen to go
        self.now: Callable[[], float] | None = None  # the time, if the cache follows a watch
        for record in records:
            self.put(record)

    def keys(self, kind: AnyKind) -> Collection[str]:
        if kind == "Pod":
            return (self.pods.rows | self.pending.records).keys()
        return self._of(kind).keys()

    def count(self, kind: AnyKind) -> int:
        if kind == "Pod":
            return len(self.pods.rows) + sum(
                uid not in self.expected.bindings for uid in self.pending.records
            )
        return len(self._of(kind))

    def get(self, kind: AnyKind, key: str) -> Record | None:
        return self.pod(key) if kind == "Pod" else self._of(kind).get(key)

    def pod(self, uid: str) -> Pod | None:
        row = self.pods.rows.get(uid)
        return self.pending.records.get(uid) if row is None else self.pods.records[row]

    def is_going(self, uid: str) -> bool:
        """True if the pod is terminating or gone."""
        pod = self.pod(uid)
        return pod is None or pod.due is not None

    def is_settled(self, uid: str) -> bool:
        """True if the pod was seen to be bound or deleted. A pod that was never seen is not settled."""
        return (uid in self.pods.rows and uid not in self.expected.bindings) or uid in self.departed

    def is_assumed(self, uid: str) -> bool:
        return uid in self.expected.bindings

    def nominated(self) -> list[Pod]:
        """Return the unbound pods that hold room on a node, with the nominations that are expected."""
        pods = self.expected.nominees() | self.pending.nominated
        pods |= {uid: each.pod for uid, each in self.expected.nominations().items()}
        pods |= {uid: each.preemptor for uid, each in self.expected.preemptions().items()}
        return [pod for pod in pods.values() if pod.nominated_node and not self.is_assumed(pod.uid)]

    def nominated_node(self, pod: Pod) -> str:
        """The pod of a call, or of the watch, may be older than our last reply."""
        preemption = self.expected.preemption_of(pod.uid)
        return preemption.preemptor.nominated_node if preemption else pod.nominated_node

    def awaits_victims(self, pod: Pod, due_after: float = -math.inf) -> bool:
        """True if the pod is nominated to a node that pods of lower priority are leaving."""
        if pod.nominated_node not in self.nodes.records:
            return False
        facts, (rows, _) = self.pods.facts, self.pods.on_nodes(self.nodes.rows([pod.nominated_node]))
        due = facts["due"][rows[facts["priority"][rows] < pod.priority]]
        return bool(((due_after < due) & (due < math.inf)).any())

    def knows_filters_of(self, pod: Pod) -> bool:
        """True if the cache can tell on which nodes the pod passes every filter of the scheduler."""
        return not (pod.has_devices or pod.needs_node_features) and self.volumes.can_place(pod)

    def namespace(self, name: str) -> Namespace:
        return self.namespaces.get(name) or Namespace.unseen(name)

    def put(self, record: Record) -> None:
        """Add a record, or replace the one with its key."""
        if isinstance(record, Pod):
            self._put_pod(record)
        elif isinstance(record, Owner):
            self.owners.put(record)
        elif isinstance(record, PodGroup):
            self._records[record.kind][record.key] = record
        elif (kind := self._kinds[type(record)]) not in self._indexes:
            self._records[kind][record.key] = record
        elif record != self._records[kind].get(record.key):  # so an unchanged record stays the same object
            self._indexes[kind].put(record)
        self._notify()

    def remove(self, kind: AnyKind, key: str) -> None:
        if isinstance(kind, GroupKind):
            self.owners.remove(kind, key)
        elif kind == "Pod":
            if (
                self._overlays and key in self.expected.bindings
            ):  # a list of its node's pods does not have it yet
                return
            self.expected.bindings.pop(key, None)
            self._drop_pod(key)
            self.departed[key] = None
            if len(self.departed) > DEPARTED_LIMIT:
                self.departed.popitem(last=False)
        elif key not in self._records[kind]:
            return
        elif kind in self._indexes:
            self._indexes[kind].remove(key)
        else:
            del self._records[kind][key]
        self._notify()

    def apply(self, kind: AnyKind, changes: Mapping[str, Record | None]) -> None:
        """Put these records, and remove the keys that have None."""
        for key, record in changes.items():
            if record is None:
                self.remove(kind, key)
            else:
                self.put(record)

    def expect(self, change: Change) -> None:
        """Show a change that has been made, ahead of the watch."""
        if isinstance(change, ExpectedBinding):
            self._assume(change.pod, change.node)
        elif isinstance(change, ExpectedNomination):
            self.expected.add_nomination(change)
        elif isinstance(change, ExpectedPlan):
            self.expected.add_plan(change)
        else:
            self.expected.add_preemption(change)

    def forget_binding(self, uid: str) -> None:
        """Take an assumed pod off its node."""
        if self.expected.bindings.pop(uid, None):
            if pending := self.pending.records.get(uid):
                self._show(pending)
            else:
                self._drop_pod(uid)

    @contextmanager
    def overlay(self, kind: AnyKind, changes: Mapping[str, Record | None]) -> Iterator[None]:
        """Show these records (None: deleted) for the length of a block, which must not await.

        Only the source changes the cache for good: a record from elsewhere may be older than the cached one.
        """
        before = {key: self.get(kind, key) for key in changes}
        self._overlays += 1
        try:
            self.apply(kind, changes)
            yield
        finally:
            self.apply(kind, before)
            self._overlays -= 1

    def _of(self, kind: AnyKind) -> Mapping[str, Record]:
        return self.owners.of_kind(kind) if isinstance(kind, GroupKind) else self._records[kind]

    def _notify(self) -> None:
        for listener in self.listeners:
            listener()

    def _assume(self, pod: Pod, node: str) -> None:
        if not self.is_settled(pod.uid):
            placed = pod.assumed_on(node)
            self.expected.bindings[pod.uid] = node
            self._show(placed, self.pending.records.get(pod.uid))
            for told in self.binding_listeners:
                told(placed)

    def _put_pod(self, pod: Pod) -> None:
        old = self.pod(pod.uid) if pod.preempted_by and not self._overlays else None
        if old and old.node and old.due is None and not old.preempted_by:
            for listener in self.preemption_listeners:
                listener(old, pod.preempted_by)
        if pod.due is not None and self.now and (old := self.pod(pod.uid)):
            # The deletion's timestamp is from another machine's clock, so count from when we see it.
            pod = pod._replace(due=min(self.now() + pod.grace, math.inf if old.due is None else old.due))
        if pod.requests_by_totals and (self.minor_version or 0) >= RESIZES_BY_TOTALS:
            pod = pod._replace(requests=pod.requests_by_totals)
        if pod.finished:
            self.remove("Pod", pod.uid)
        elif self._overlays and (node := self.expected.bindings.get(pod.uid)):
            self._show(pod.assumed_on(node), self.pending.records.get(pod.uid))
        elif pod.node:
            self._put_bound(pod)
        elif pod != self.pending.records.get(pod.uid):
            if node := self.expected.bindings.get(pod.uid):
                self._show(pod.assumed_on(node), pod)
            else:
                self._show(pod)
            for told in () if self._overlays else self.pending_listeners:
                told(pod)

    def _put_bound(self, pod: Pod) -> None:
        assumed_on = self.expected.bindings.pop(pod.uid, None)
        if assumed_on or pod != self.pod(pod.uid):
            is_new = pod.uid in self.pending.records and assumed_on != pod.node and not self._overlays
            self._show(pod)
            for told in self.binding_listeners if is_new else ():
                told(pod)

    def _show(self, pod: Pod, as_watched: Pod | None = None) -> None:
        """Replace what the cache has of a pod. as_watched: the unbound record of an assumed one."""
        self._drop_pod(pod.uid)
        self.departed.pop(pod.uid, None)
        pod = with_shared_parts(pod)
        self.mix.add(pod)
        if pod.node:
            self.budgets.match_pod(row := self.pods.add(pod))
            self.owners.add_pod(row, pod)
            if self.shared_gpus:
                self.shared_gpus.add(row, pod)
        else:
            self.pending.add(pod)
        if as_watched:
            self.pending.add(as_watched, is_assumed=True)

    def _drop_pod(self, uid: str) -> None:
        if pod := self.pod(uid):
            self.mix.remove(pod)
        row = self.pods.rows.get(uid)
        if row is not None:
            self.owners.remove_pod(row, self.pods.records[row])
            if self.shared_gpus:
                self.shared_gpus.remove(row, self.pods.records[row])
            self.pods.remove(row)
            self.budgets.match_pod(row)
        self.pending.discard(uid)
