"""The cache as a whole: where records go in, and where verbs look things up."""

from collections import OrderedDict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager

from extender.cache.budgets import Budgets
from extender.cache.mix import Mix
from extender.cache.nodes import Nodes
from extender.cache.pending import PendingPods
from extender.cache.pods import BoundPods
from extender.cache.sharing import with_shared_parts
from extender.kube.budget import Budget
from extender.kube.kinds import Kind, Record
from extender.kube.namespace import Namespace
from extender.kube.node import Node
from extender.kube.pod import Pod

# Enough to cover the time by which the scheduler's cache can trail ours, at any real rate of deletion.
DEPARTED_LIMIT = 10_000


class Cluster:
    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.nodes = Nodes()
        self.pods = BoundPods(self.nodes)
        self.pending = PendingPods()
        self.mix = Mix()
        self.budgets = Budgets(self.pods)
        self.namespaces: dict[str, Namespace] = {}
        self.departed: OrderedDict[str, None] = OrderedDict()  # UIDs of the last pods seen to go
        for record in records:
            self.put(record)

    def keys(self, kind: Kind) -> Collection[str]:
        if kind == "Pod":
            return [*self.pods.rows, *self.pending.records]
        return self._records(kind).keys()

    def count(self, kind: Kind) -> int:
        return len(self.pods.rows) + len(self.pending.records) if kind == "Pod" else len(self._records(kind))

    def get(self, kind: Kind, key: str) -> Record | None:
        return self.pod(key) if kind == "Pod" else self._records(kind).get(key)

    def pod(self, uid: str) -> Pod | None:
        row = self.pods.rows.get(uid)
        return self.pending.records.get(uid) if row is None else self.pods.records[row]

    def is_going(self, uid: str) -> bool:
        """Whether a pod is terminating or gone."""
        pod = self.pod(uid)
        return pod is None or pod.due is not None

    def namespace(self, name: str) -> Namespace:
        return self.namespaces.get(name) or Namespace.unseen(name)

    def put(self, record: Record) -> None:
        """Add a record, or replace the one with its key."""
        match record:
            case Pod():
                self._put_pod(record)
            case Node() if record != self.nodes.records.get(record.key):
                self.nodes.put(record)
            case Namespace():
                self.namespaces[record.key] = record
            case Budget():
                self.budgets.put(record)

    def remove(self, kind: Kind, key: str) -> None:
        if kind == "Pod":
            self._drop_pod(key)
            self.departed[key] = None
            if len(self.departed) > DEPARTED_LIMIT:
                self.departed.popitem(last=False)
        elif key not in self._records(kind):
            return
        elif kind == "Node":
            self.nodes.remove(key)
        elif kind == "Namespace":
            del self.namespaces[key]
        else:
            self.budgets.remove(key)

    @contextmanager
    def overlay(self, kind: Kind, changes: Mapping[str, Record | None]) -> Iterator[None]:
        """Show these records (None: gone) for the length of a block, which must not await.

        Only the source writes to the cache for good. News from elsewhere may be older than what it shows.
        """
        before = {key: self.get(kind, key) for key in changes}
        try:
            self._apply(kind, changes)
            yield
        finally:
            self._apply(kind, before)

    def _apply(self, kind: Kind, changes: Mapping[str, Record | None]) -> None:
        for key, record in changes.items():
            if record is None:
                self.remove(kind, key)
            else:
                self.put(record)

    def _records(self, kind: Kind) -> Mapping[str, Record]:
        if kind == "Node":
            return self.nodes.records
        return self.namespaces if kind == "Namespace" else self.budgets.records

    def _put_pod(self, pod: Pod) -> None:
        if pod.finished:
            self.remove("Pod", pod.uid)
        elif pod != self.pod(pod.uid):
            self._drop_pod(pod.uid)
            self.departed.pop(pod.uid, None)
            pod = with_shared_parts(pod)
            self.mix.add(pod)
            if pod.node:
                self.budgets.match_pod(self.pods.add(pod))
            else:
                self.pending.add(pod)

    def _drop_pod(self, uid: str) -> None:
        if pod := self.pod(uid):
            self.mix.remove(pod)
        row = self.pods.rows.get(uid)
        if row is not None:
            self.pods.remove(row)
            self.budgets.match_pod(row)
        self.pending.discard(uid)
