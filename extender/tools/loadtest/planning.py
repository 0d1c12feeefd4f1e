"""Making a load test's plan from a snapshot: new replicas of its workloads, and pods that have to preempt."""

import heapq
import random
import time
import zlib
from collections.abc import Iterator
from itertools import compress, islice
from pathlib import Path

import numpy as np
import orjson

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming, read_incoming
from extender.kube.schema import InputError
from extender.model import default_preemption
from extender.model.affinity_filter import filter_nodes
from extender.model.default_preemption import MIN_CANDIDATE_NODES
from extender.model.fit.filters import admitting, fits_under_stock
from extender.model.fit.plugins import rejected
from extender.policy.file import Loaded
from extender.policy.model import Policy
from extender.policy.plugins.filtering import obey
from extender.policy.plugins.finding import built_in_name
from extender.policy.prioritize import prioritize
from extender.policy.protection_index import ProtectionIndex
from extender.sources import snapshot
from extender.tools.explain.dry_run import guarded
from extender.tools.loadtest.calls import replica
from extender.tools.loadtest.plan import App, Object, Plan, Preemptor, Running, Sample, sample_size, window

MAX_APPS, SAMPLES = 200, 4  # for each app
MAX_PREEMPTORS = 5  # of the snapshot's own. Each takes a pass over all the pods
USER_PRIORITY = 1_000_000_000  # the highest that a PriorityClass may have, but for the system's


class _Seen:
    """The JSON that a plan needs: the nodes, and one pod each of some workloads, which a hash picks."""

    def __init__(self) -> None:
        self.nodes: dict[str, bytes] = {}
        self._workloads: set[str] = set()
        self._pods: list[tuple[bool, int, str, bytes]] = []

    def add(self, found: snapshot.Found) -> None:
        kind, raw = found.kind.lower(), found.raw
        if kind == "node":
            self.nodes[raw["metadata"]["name"]] = _json(raw)
        elif kind == "pod":
            metadata, is_pending = raw["metadata"], not (raw.get("spec") or {}).get("nodeName")
            [owner, *_] = metadata.get("ownerReferences") or [metadata]
            workload = f"{metadata.get('namespace')}/{owner.get('name')}/{is_pending}"
            if owner.get("kind") not in ("DaemonSet", "Node") and workload not in self._workloads:
                self._workloads.add(workload)
                push = heapq.heappush if len(self._pods) < MAX_APPS else heapq.heappushpop
                push(self._pods, (is_pending, zlib.crc32(_json(workload)), workload, _json(raw)))

    def pods(self) -> Iterator[Object]:
        """Yield each as a new pod. Those that were pending come first."""
        for *_, text in sorted(self._pods, reverse=True):
            raw = orjson.loads(text)
            for key in ("deletionTimestamp", "deletionGracePeriodSeconds"):
                raw["metadata"].pop(key, None)
            spec = {key: value for key, value in (raw.get("spec") or {}).items() if key != "nodeName"}
            yield {"metadata": raw["metadata"], "spec": spec, "status": {"phase": "Pending"}}


def _json(value: object) -> bytes:
    # A copy, since each result of orjson holds more memory than its length.
    return bytes(bytearray(orjson.dumps(value, default=str, option=orjson.OPT_NON_STR_KEYS)))


def plan_for(path: Path, policy: Policy, *, knows_scorers: bool) -> tuple[Plan, list[str]]:
    """Return the plan, and notes on what it lacks. Raises InputError."""
    seen, rng = _Seen(), random.Random(0)
    records = snapshot.load(path, seen.add)
    cluster, notes = Cluster(records), list(snapshot.gaps(records))
    obey(cluster, guarded(Loaded(policy), notes).policy.filters)  # the server leaves a failing one out too
    # Others may keep state, or go by the time.
    exact = knows_scorers and all(built_in_name(each.name) not in (None, "random") for each in policy.scoring)
    apps = [app for pod in seen.pods() if (app := _app(cluster, pod, policy if exact else None, rng))]
    if not apps:
        raise InputError(f"{path}: it needs a node, and a pod of a workload that could go there")
    if not exact:
        notes.append(
            "Scores are checked for their range only: exact ones need a --policy of built-in scorers."
        )

    protections, now = ProtectionIndex(cluster, policy), time.time()
    rows = np.flatnonzero(cluster.pods.serials)
    # A pod that has not started would be protected for longer than this says, which is the safe side.
    ends = protections.ends(rows, frozenset(), now).tolist()
    running = {
        pod.uid: Running(pod.node, pod.priority, dict(pod.requests), 0 if pod.due else end)
        for pod, end in zip(map(cluster.pods.records.__getitem__, rows.tolist()), ends, strict=True)
    }
    free = {name: dict(node.allocatable) for name, node in cluster.nodes.records.items()}
    for pod in (pod for pod in cluster.pods.records.values() if pod.node in free and pod.due is None):
        free[pod.node] |= {name: free[pod.node].get(name, 0) - amount for name, amount in pod.requests}
    for pod in (pod for pod in cluster.pods.records.values() if pod.due is not None):
        running[pod.uid] = running[pod.uid]._replace(requests={})  # its room counts as free already

    wanting = [app.pod for app in apps[:MAX_PREEMPTORS]] + [_too_large(apps[0].pod, free)]
    preemptors = [each for pod in wanting if (each := _preemptor(cluster, protections, pod))]
    if not preemptors:
        notes.append("preempt is not called: no node has pods whose going would make more room than is free.")
    able = (each for each in preemptors if each.may_preempt)
    offered = (uids for each in able for node, uids in each.offer.items() if node not in each.rejected)
    expects_victims = not protections.hard_budgets() and any(
        all(running[uid].protected_until <= now for uid in uids) for uids in offered
    )
    is_shadow = policy.preemption.mode == "shadow"
    return Plan(apps, preemptors, running, free, seen.nodes, is_shadow, expects_victims), notes


def _incoming(pod: Object) -> Incoming | None:
    try:
        return read_incoming(replica(pod))
    except InputError:  # it is past a limit of the verbs
        return None


def _app(cluster: Cluster, pod: Object, policy: Policy | None, rng: random.Random) -> App | None:
    if not (incoming := _incoming(pod)):
        return None
    admitted = admitting(cluster, incoming, cluster.nodes.all_rows())
    names, samples = list(map(cluster.nodes.names.key, admitted.tolist())), []
    barred = _rejected(cluster, incoming)
    for _ in range(SAMPLES if names else 0):
        sent = window(
            names, rng.randrange(len(names)), min(len(names), sample_size(len(cluster.nodes.records)))
        )
        fails = filter_nodes(cluster, incoming.pod, rows := cluster.nodes.rows(sent)) != 0
        scores = prioritize(cluster, incoming.pod, rows[~fails], policy.scoring).tolist() if policy else None
        samples.append(Sample(sent, frozenset(compress(sent, fails)), scores, barred.intersection(sent)))
    return App(pod, samples) if samples else None


def _rejected(cluster: Cluster, incoming: Incoming) -> frozenset[str]:
    nodes = cluster.nodes
    return frozenset(compress(nodes.records, rejected(cluster, incoming.pod, nodes.all_rows())))


def _too_large(like: Object, free: dict[str, dict[str, int]]) -> Object:
    """A pod of high priority that needs a little more CPU than any node has free."""
    millicores = max(0, *(each.get("cpu", 0) for each in free.values())) + 100
    container = {"name": "main", "resources": {"requests": {"cpu": f"{millicores}m"}}}
    metadata = {"name": "urgent", "namespace": like["metadata"].get("namespace")}
    return {"metadata": metadata, "spec": {"priority": USER_PRIORITY, "containers": [container]}}


def _preemptor(cluster: Cluster, protections: ProtectionIndex, raw: Object) -> Preemptor | None:
    incoming, nodes = _incoming(raw), cluster.nodes
    if not incoming or fits_under_stock(cluster, incoming):
        return None
    found = islice(default_preemption.candidates(cluster, incoming).items(), MIN_CANDIDATE_NODES)
    offer = {node: [victim.uid for victim in each.victims] for node, each in found}
    pod, may_override = incoming.pod, bool(protections.overridable_by(incoming.pod))
    requests = {name: amount for name, amount in pod.requests if nodes.allocatable_of(name).any()}
    all_nodes = len(offer) >= MIN_CANDIDATE_NODES
    barred = _rejected(cluster, incoming)
    return (
        Preemptor(raw, pod.priority, requests, offer, all_nodes, incoming.may_preempt, may_override, barred)
        if offer
        else None
    )
