"""Terse builders of Kubernetes objects. What they make, the real API server accepts."""

import json
from datetime import UTC, datetime
from pathlib import Path

from extender.cache.cluster import Cluster
from extender.kube.kinds import read
from extender.policy.file import parse

HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
GPU = "nvidia.com/gpu"
JOBSET = "jobset.sigs.k8s.io/jobset-name"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
NOW = 1_750_000_000
DEPLOY = Path(__file__).parents[1] / "deploy"


def timestamp(seconds_from_now):
    return datetime.fromtimestamp(NOW + seconds_from_now, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def node(name, cpu=4, zone=None, labels=None, resources=None, **spec):
    labels = {HOST: name, **({} if zone is None else {ZONE: zone}), **(labels or {})}
    allocatable = {"cpu": f"{round(cpu * 1000)}m", "memory": str(2**34), "pods": "110", **(resources or {})}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": spec,
        "status": {"allocatable": allocatable},
    }


def namespace(name, annotations=None, **labels):
    metadata = {"name": name, "labels": {"kubernetes.io/metadata.name": name, **labels}}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata | {"annotations": annotations}}


def container(name="main", ports=(), sidecar=False, **requests):
    limits = {key: value for key, value in requests.items() if "/" in key or key.startswith("hugepages")}
    return {
        "name": name,
        "image": "none",
        "resources": {"requests": requests, "limits": limits},
        "ports": [{"containerPort": 80, **port} for port in ports],
        **({"restartPolicy": "Always"} if sidecar else {}),
    }


def pod(
    name,
    on=None,
    cpu=0,
    priority=0,
    *,
    labels=None,
    namespace="default",
    requests=None,
    ports=(),
    age=None,
    due=None,
    nominated=None,
    daemon=False,
    owner=None,
    annotations=None,
    near=(),
    apart=(),
    prefer=(),
    metadata=None,
    status=None,
    **spec,
):
    """Its UID is its name. near, apart: required terms. prefer: (signed weight, term) pairs.

    owner: its controller's kind, or Kind/name.
    """
    metadata = {"name": name, "namespace": namespace, "uid": name, "labels": labels or {}, **(metadata or {})}
    status = dict(status or {})
    if age is not None:
        status["startTime"] = timestamp(-age)
    if nominated:
        status["nominatedNodeName"] = nominated
    if due is not None:
        metadata["deletionTimestamp"] = timestamp(due)
    if annotations:
        metadata["annotations"] = annotations
    if controller := "DaemonSet" if daemon else owner:
        kind, _, owner_name = controller.partition("/")
        reference = {"apiVersion": "v1" if kind == "Pod" else "apps/v1", "kind": kind, "controller": True}
        metadata["ownerReferences"] = [reference | dict.fromkeys(("name", "uid"), owner_name or "d")]
    affinity = {
        side: {
            REQUIRED: list(required),
            PREFERRED: [{"weight": w * sign, "podAffinityTerm": t} for w, t in prefer if w * sign > 0],
        }
        for side, required, sign in (("podAffinity", near, 1), ("podAntiAffinity", apart, -1))
    }
    spec = {
        "containers": [container(ports=ports, **{"cpu": f"{round(cpu * 1000)}m", **(requests or {})})],
        "priority": priority,
        "affinity": affinity,
        "terminationGracePeriodSeconds": 0,
        **({"nodeName": on} if on else {}),
        **spec,
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status}


def reported(ready=True, ran=None, phase="Running"):
    """A status as a kubelet writes it. ran: seconds since its container started; None if it waits."""
    state = {"waiting": {"reason": "BackOff"}} if ran is None else {"running": {"startedAt": timestamp(-ran)}}
    conditions = [{"type": "Ready", "status": str(ready)}]
    return {"phase": phase, "conditions": conditions, "containerStatuses": [{"name": "main", "state": state}]}


def term(app=None, key=HOST, **fields):
    return {**({"labelSelector": {"matchLabels": {"app": app}}} if app else {}), "topologyKey": key, **fields}


def expression(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def spread(app, key=ZONE, max_skew=1, **fields):
    return {"maxSkew": max_skew, "whenUnsatisfiable": "DoNotSchedule", **term(app, key), **fields}


def pdb(name, selector, allowed, namespace="default", disrupted=(), **status):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"selector": {"matchLabels": {"app": selector}} if isinstance(selector, str) else selector},
        "status": {
            "disruptionsAllowed": allowed,
            "disruptedPods": dict.fromkeys(disrupted, timestamp(0)),
            **status,
        },
    }


def claim(*names):
    names = names or ["data"]
    return [{"name": f"v{i}", "persistentVolumeClaim": {"claimName": name}} for i, name in enumerate(names)]


DRIVER = "disk.example.com"


def volume(name, namespace="default", zones=None, mode="ReadWriteOnce", labels=None, **source):
    """A PersistentVolume and its bound claim, both of this name. zones: where its node affinity holds."""
    both = {"accessModes": [mode], "storageClassName": ""}
    spec = both | {"capacity": {"storage": "1"}, "claimRef": {"namespace": namespace, "name": name}}
    spec |= source or {"csi": {"driver": DRIVER, "volumeHandle": name}}
    if zones:
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [expression(ZONE, "In", *zones)]}}
    metadata = {
        "name": name,
        "namespace": namespace,
        "annotations": {"pv.kubernetes.io/bind-completed": "yes"},
    }
    wanted = both | {"volumeName": name, "resources": {"requests": {"storage": "1"}}}
    return [
        {"kind": "PersistentVolume", "metadata": {"name": name, "labels": labels}, "spec": spec},
        {"kind": "PersistentVolumeClaim", "metadata": metadata, "spec": wanted},
    ]


def csi_node(name, limit, driver=DRIVER):
    drivers = [{"name": driver, "nodeID": name, "allocatable": {"count": limit}}]
    return {"kind": "CSINode", "metadata": {"name": name}, "spec": {"drivers": drivers}}


def attachment(volume, on):
    spec = {"attacher": DRIVER, "nodeName": on, "source": {"persistentVolumeName": volume}}
    return {"kind": "VolumeAttachment", "metadata": {"name": f"{volume}-{on}"}, "spec": spec}


def late_claims(*names, on=None, **storage):
    """Claims whose pods the scheduler places, and then holds for a provisioner that is not there."""
    storage = {"provisioner": DRIVER, "volumeBindingMode": "WaitForFirstConsumer", **storage}
    spec = {
        "storageClassName": "late",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1"}},
    }
    metadata = {"namespace": "default", "annotations": on and {"volume.kubernetes.io/selected-node": on}}
    return [
        {"kind": "StorageClass", "metadata": {"name": "late"}, **storage},
        *(
            {"kind": "PersistentVolumeClaim", "metadata": metadata | {"name": name}, "spec": spec}
            for name in names
        ),
    ]


def on_its_node(name):
    """A DaemonSet pod's affinity."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}


def policy(scoring=None, filters=None, **preemption):
    """The text of a policy file."""
    head = {"apiVersion": "kube-reprieve/v1", "kind": "Policy"}
    head |= {"filters": filters} if filters else {}
    return json.dumps(head | {"preemption": preemption} | ({"scoring": scoring} if scoring else {}))


def plugin(path, body, kind="scorer", parameters="", above=""):
    """Write a plugin file, whose function's first parameter is `view`. Return the file's name."""
    imports = (
        "import numba\nimport numpy as np\nfrom scoring.plugins import cost, gang_cost, node_filter, scorer"
    )
    path.write_text(f"{imports}\n{above}\n@{kind}\ndef it(view, {parameters}):\n    {body}\n")
    return path.name


def loaded(folder=None, **preemption):
    return parse(policy(**preemption).encode(), folder)


def record(raw):
    return read(raw["kind"], raw)


def cluster(*objects):
    return Cluster(map(record, objects))


def name_of(raw):
    return raw["metadata"]["name"]


def offer(**victims):
    """The preempt request's field, from UIDs by node."""
    return {
        node: {"Pods": [{"UID": uid} for uid in uids], "NumPDBViolations": 0}
        for node, uids in victims.items()
    }
