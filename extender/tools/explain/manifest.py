"""Turning a manifest into the pods that it would create, with the defaults that affect scheduling."""

import copy
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, Required

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from extender.cache.cluster import Cluster
from extender.kube.documents import naming
from extender.kube.incoming import Incoming, read_incoming
from extender.kube.schema import InputError, Int32, NamedMetadata, quote, validate
from extender.sources import snapshot
from extender.tools.explain.template import Field, Made
from extender.tools.explain.workloads import Workload, is_custom, listed, picked, workloads_in
from extender.tools.state import ClusterState

# The DaemonSet controller adds these.
_DAEMON_TOLERATIONS = [
    {"key": f"node.kubernetes.io/{name}", "operator": "Exists", "effect": effect}
    for effect, names in (
        ("NoExecute", ("not-ready", "unreachable")),
        ("NoSchedule", ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")),
    )
    for name in names
]
_SYSTEM_CLASSES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


class _PriorityClass(TypedDict, total=False):
    metadata: Required[NamedMetadata]
    value: Required[Int32]
    globalDefault: bool | None
    preemptionPolicy: Literal["PreemptLowerPriority", "Never"] | None


_PRIORITY_CLASS = TypeAdapter(_PriorityClass)


class Subject(NamedTuple):
    """A pod to explain."""

    incoming: Incoming
    notes: list[str]
    title: str = ""  # of its workload, as --name takes it
    count: int = 1  # type: ignore[assignment]  # of such pods, as the object is written. It can be 0
    per_replica: int = 1  # the pods that one more of its `replicas` adds
    selector: Mapping[str, str] = {}  # the labels of such pods that exist, if its controller tells them so


def read_manifest(
    path: Path, namespace: str | None, state: ClusterState, name: str | None = None
) -> tuple[list[Subject], list[str]]:
    """Return a pod for each workload with this name, and notes on the file. Raises InputError.

    A workload that states no namespace gets `namespace`.
    """
    repeats: list[str] = []
    subjects, unreadable = [], []
    with naming(path):
        found = list(snapshot.objects(path, repeats.append))  # Helm often repeats a label
        workloads = list(map(workloads_in, found))
        classes = [raw for _, raw, _ in snapshot.of_kinds(found, ["PriorityClass"])] + state.priority_classes
        bare = listed(
            each.kind for each, own in zip(found, workloads, strict=True) if is_custom(each.raw) and not own
        )
        if bare and not any(workloads):
            raise InputError(
                f"holds no pod, and no object with a pod template. If a controller makes pods for {bare}, it "
                "does so by rules of its own. Explain one of its pending pods, or the workload that it makes"
            )
        for number, each in picked([workload for own in workloads for workload in own], name).items():
            uid = f"manifest-{number}"
            try:
                subjects.append(_subject(each, uid, namespace, classes, state.cluster))
            except InputError as error:
                if not is_custom(each.template.raw):  # the file's other workloads can still be explained
                    raise
                unreadable.append(str(error))
        if not subjects:
            raise InputError(unreadable[0])
    notes = [f"This was left out: {cause}." for cause in unreadable]
    if repeats:
        notes.append(f"Of a repeated key, the last value counts: {listed(repeats)}.")
    if bare:
        notes.append(f"These custom resources have no pod template, and were left out: {bare}.")
    return subjects, notes


def subject_of(kind: str, raw: Any, state: ClusterState) -> Subject:
    """Return the pod of one of the cluster's own Deployments, StatefulSets or ReplicaSets."""
    workload = workloads_in(snapshot.Found(kind, raw, ""))[0]
    return _subject(workload, "manifest", None, state.priority_classes, state.cluster)


def _subject(
    workload: Workload, uid: str, namespace: str | None, classes: list[Any], cluster: Cluster
) -> Subject:
    where = workload.template.where
    try:
        made = workload.make(workload.template)
        if not workload.name:
            raise InputError("metadata.name is required")
        pod = _pod_of(workload.template, made, uid, namespace, cluster)
        read_incoming(pod, where)  # so that a bad field is named before the defaults trip on it
        _default_resources(pod["spec"])
        _merge_label_keys(pod)
        notes = [*made.notes, *_admit_priority(pod["spec"], classes, cluster)]
        if pod["spec"].pop("nodeName", None):
            notes.append("Its nodeName was left out. A pod that has one bypasses the scheduler.")
        if workload.kind.lower() == "daemonset":
            pod["spec"]["tolerations"] = [*(pod["spec"].get("tolerations") or ()), *_DAEMON_TOLERATIONS]
            notes.append("Each pod of a DaemonSet is tied to one node. This one is not.")
        incoming = read_incoming(pod, where)
        return Subject(incoming, notes, workload.title, made.count, made.per_replica, made.selector)
    except (AttributeError, KeyError, TypeError):
        cause = f"{where}: is not a pod with metadata and spec.containers"
    except InputError as error:
        cause = str(error)
    raise InputError(f"{workload.title}: {cause}")


def _pod_of(template: Field, made: Made, uid: str, namespace: str | None, cluster: Cluster) -> dict[str, Any]:
    own = template.raw["metadata"]
    annotations = _with(made.annotations, template.at("metadata", "annotations").value)
    if isinstance(annotations, dict):  # YAML reads an unquoted time as one, where kubectl keeps its text
        annotations = {key: _as_text(value) for key, value in annotations.items()}
    if namespace and own.get("namespace") not in (None, "", namespace):
        raise InputError(
            f"its namespace is {quote(own['namespace'])}, and --namespace says {quote(namespace)}"
        )
    metadata = {
        "name": own.get("name") or own.get("generateName"),
        "namespace": own.get("namespace") or namespace,
        # Unless it is a pending pod of this cluster, it stands for a new one.
        "uid": own["uid"] if own.get("uid") in cluster.pending.records else uid,
        "labels": _with({**made.labels, **made.selector}, template.at("metadata", "labels").value),
        "annotations": annotations,
    }
    # A copy, since the defaults are written into it, and YAML aliases may share it between templates.
    return {"metadata": metadata, "spec": copy.deepcopy({**(made.spec or template.at("spec").value)})}


def _with(added: Mapping[str, str], own: object) -> object:
    """The controller's keys win. They come first, since only so many are kept."""
    if own is None:
        return dict(added)
    return {**added, **own, **added} if isinstance(own, dict) else own


def _as_text(value: object) -> str:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _default_resources(spec: dict[str, Any]) -> None:
    containers = [*spec["containers"], *(spec.get("initContainers") or ())]
    for container in containers:
        if resources := container.get("resources"):
            resources["requests"] = (resources.get("limits") or {}) | (resources.get("requests") or {})
        for port in (container.get("ports") or ()) if spec.get("hostNetwork") else ():
            port["hostPort"] = port.get("hostPort") or port.get("containerPort")
    if resources := spec.get("resources"):
        # A pod-level limit stands in for a request only if no container makes one.
        asked = {name for each in containers for name in (each.get("resources") or {}).get("requests") or ()}
        limits = {name: n for name, n in (resources.get("limits") or {}).items() if name not in asked}
        resources["requests"] = limits | (resources.get("requests") or {})


def _merge_label_keys(pod: dict[str, Any]) -> None:
    labels = pod["metadata"]["labels"] or {}
    for term in _affinity_terms(pod["spec"].get("affinity") or {}):
        if (selector := term.get("labelSelector")) is not None:
            more = [
                {"key": key, "operator": operator, "values": [labels[key] or ""]}
                for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
                for key in term.get(field) or ()
                if key in labels
            ]
            expressions = [*(selector.get("matchExpressions") or ()), *more]
            term["labelSelector"] = selector | {"matchExpressions": expressions}


def _affinity_terms(affinity: dict[str, Any]) -> Iterator[Any]:
    for terms in (affinity.get(side) or {} for side in ("podAffinity", "podAntiAffinity")):
        yield from terms.get("requiredDuringSchedulingIgnoredDuringExecution") or ()
        for weighted in terms.get("preferredDuringSchedulingIgnoredDuringExecution") or ():
            yield weighted["podAffinityTerm"]


def _admit_priority(spec: dict[str, Any], raw_classes: list[Any], cluster: Cluster) -> list[str]:
    """Set spec.priority from the pod's PriorityClass, as admission does. Return notes for the user."""
    classes = [validate(_PRIORITY_CLASS, raw, "PriorityClass") for raw in raw_classes]
    name = spec.get("priorityClassName")
    if name:
        matching = [each for each in classes if each["metadata"].get("name") == name]
    else:
        matching = [each for each in classes if each.get("globalDefault")]
    if spec.get("priority") is not None or not (name or matching):
        return []
    if matching:
        spec["priority"] = matching[0]["value"]
        spec["preemptionPolicy"] = spec.get("preemptionPolicy") or matching[0].get("preemptionPolicy")
        return []
    pods = (*cluster.pods.records.values(), *cluster.pending.records.values())
    known = {pod.priority_class: pod.priority for pod in pods} | _SYSTEM_CLASSES
    if name not in known:
        raise InputError(
            f"cannot find the value of PriorityClass {quote(name)}; "
            "add the class to the manifest or the snapshot, or set spec.priority"
        )
    spec["priority"] = known[name]
    guess = f"The value of PriorityClass {name} is taken from a pod, so its preemptionPolicy is unknown."
    return [] if name in _SYSTEM_CLASSES else [guess]
