"""Kubernetes objects with the fields and the bulk that they have in a real cluster."""

import hashlib
import uuid
from datetime import UTC, datetime
from typing import Any

Object = dict[str, Any]

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
DRIVER = "disk.example.com"
EPOCH = 1_735_689_600  # 2025-01-01; all times count from it, so that a seed always gives the same bytes


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def uid(text: str) -> str:
    return str(uuid.UUID(digest(text)[:32]))


def timestamp(seconds: int) -> str:
    return datetime.fromtimestamp(EPOCH + seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _metadata(name: str, labels: dict[str, str], **more: object) -> Object:
    return {"name": name, "uid": uid(name), "creationTimestamp": timestamp(0), "labels": labels, **more}


def namespace(name: str) -> Object:
    metadata = _metadata(name, {"kubernetes.io/metadata.name": name})
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata, "status": {"phase": "Active"}}


def budget(app: str, in_namespace: str, allowed: int) -> Object:
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": _metadata(app, {}, namespace=in_namespace),
        "spec": {"maxUnavailable": allowed, "selector": {"matchLabels": {"app": app}}},
        "status": {"disruptionsAllowed": allowed},
    }


def node(name: str, zone: str, cores: int, pods: int) -> Object:
    labels = {
        HOST: name,
        ZONE: zone,
        "topology.kubernetes.io/region": "region-1",
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": f"general-{cores}",
    }
    room = {"cpu": str(cores), "memory": f"{4 * cores}Gi", "ephemeral-storage": "200Gi", "pods": str(pods)}
    states = {"MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False", "Ready": "True"}
    times = {"lastHeartbeatTime": timestamp(0), "lastTransitionTime": timestamp(0)}
    images = (f"registry.example.com/app-{i}" for i in range(16))
    status = {
        "capacity": room,
        "allocatable": room,
        "conditions": [{"type": kind, "status": state, **times} for kind, state in states.items()],
        "addresses": [{"type": "Hostname", "address": name}],
        "nodeInfo": {"machineID": digest(name)[:32], "kubeletVersion": "v1.34.3", "osImage": "Linux"},
        "images": [
            {"names": [f"{each}@sha256:{digest(each)}", f"{each}:1"], "sizeBytes": 10**8} for each in images
        ],
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": _metadata(name, labels),
        "spec": {},
        "status": status,
    }


def storage(name: str, in_namespace: str, host: str, zone: str) -> list[Object]:
    """A claim, its volume in this zone, and that volume's attachment to this node."""
    volume, both = f"pvc-{uid(name)}", {"accessModes": ["ReadWriteOnce"], "storageClassName": "standard"}
    annotations = {"pv.kubernetes.io/bind-completed": "yes", "volume.kubernetes.io/selected-node": host}
    terms = [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}]
    specs = {
        "PersistentVolumeClaim": both | {"volumeName": volume, "resources": {"requests": {"storage": "1Gi"}}},
        "PersistentVolume": both
        | {
            "capacity": {"storage": "1Gi"},
            "claimRef": {"namespace": in_namespace, "name": name},
            "csi": {"driver": DRIVER, "volumeHandle": f"vol-{digest(name)[:17]}"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": terms}},
        },
        "VolumeAttachment": {
            "attacher": DRIVER,
            "nodeName": host,
            "source": {"persistentVolumeName": volume},
        },
    }
    metadata = (
        _metadata(name, {}, namespace=in_namespace, annotations=annotations),
        _metadata(volume, {}),
        _metadata(f"csi-{digest(name)}", {}),
    )
    return [
        {"apiVersion": version, "kind": kind, "metadata": each, "spec": specs[kind]}
        for kind, each, version in zip(specs, metadata, ("v1", "v1", "storage.k8s.io/v1"), strict=True)
    ]


def csi_node(name: str) -> Object:
    spec = {"drivers": [{"name": DRIVER, "nodeID": name, "allocatable": {"count": 25}}]}
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "CSINode",
        "metadata": _metadata(name, {}),
        "spec": spec,
    }


def pod(
    name: str, in_namespace: str, labels: dict[str, str], spec: Object, requests: dict[str, str]
) -> Object:
    """A pending replica of a Deployment. spec: what differs between apps."""
    app, token = labels["app"], f"kube-api-access-{digest(name)[:5]}"
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": uid(app), "controller": True}
    annotations = {
        "prometheus.io/scrape": "true",
        "prometheus.io/port": "9090",
        "checksum/config": digest(app),
    }
    probe = {"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10}
    container = {
        "name": "main",
        "image": f"registry.example.com/{app}:1",
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "env": [{"name": f"SETTING_{i}", "value": f"{app}-value-{i}"} for i in range(8)],
        "resources": {"requests": requests, "limits": {"memory": requests["memory"]}},
        "volumeMounts": [
            {"name": token, "readOnly": True, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}
        ],
        "livenessProbe": probe,
        "readinessProbe": probe,
        "terminationMessagePath": "/dev/termination-log",
        "imagePullPolicy": "IfNotPresent",
    }
    sources = [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
    ]
    toleration = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    usual = {
        "containers": [container],
        "volumes": [{"name": token, "projected": {"defaultMode": 420, "sources": sources}}],
        "tolerations": [
            {"key": f"node.kubernetes.io/{key}", **toleration} for key in ("not-ready", "unreachable")
        ],
        "restartPolicy": "Always",
        "dnsPolicy": "ClusterFirst",
        "serviceAccountName": "default",
        "schedulerName": "default-scheduler",
        "terminationGracePeriodSeconds": 0,  # there are no kubelets to finish a deletion
    }
    more = {"namespace": in_namespace, "annotations": annotations, "ownerReferences": [owner]}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": _metadata(name, labels, **more),
        "spec": usual | spec,
        "status": {},
    }


def replica_set(replica: Object) -> Object:
    """The owner of this pod. With it, the scheduler's default topology spreading applies."""
    metadata = replica["metadata"]
    labels, [owner] = metadata["labels"], metadata["ownerReferences"]
    template = {"metadata": {"labels": labels}, "spec": replica["spec"]}
    return {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": _metadata(owner["name"], labels, namespace=metadata["namespace"]),
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    }


def bare(full: Object) -> Object:
    """A pending pod with only what scheduling needs."""
    metadata = {
        key: full["metadata"][key] for key in ("name", "namespace", "uid", "creationTimestamp", "labels")
    }
    kept = ("priority", "affinity", "terminationGracePeriodSeconds")
    [container] = full["spec"]["containers"]
    containers = [
        {"name": "main", "image": "none", "resources": {"requests": container["resources"]["requests"]}}
    ]
    spec = {key: value for key, value in full["spec"].items() if key in kept} | {"containers": containers}
    return full | {"metadata": metadata, "spec": spec}


def running(pending: Object, node_name: str, started: int) -> Object:
    """The same pod, once it is bound and its kubelet has reported."""
    metadata, [container] = pending["metadata"], pending["spec"]["containers"]
    time, mark = timestamp(started), digest(metadata["name"])
    address = "10." + ".".join(str(byte) for byte in bytes.fromhex(mark[:6]))
    steps = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    state = {
        "name": container["name"],
        "state": {"running": {"startedAt": time}},
        "ready": True,
        "restartCount": 0,
        "image": container["image"],
        "imageID": f"{container['image']}@sha256:{digest(container['image'])}",
        "containerID": f"containerd://{mark}",
        "allocatedResources": container["resources"]["requests"],
        "resources": container["resources"],
    }
    status = {
        "phase": "Running",
        "conditions": [{"type": step, "status": "True", "lastTransitionTime": time} for step in steps],
        "podIP": address,
        "podIPs": [{"ip": address}],
        "startTime": time,
        "containerStatuses": [state],
        "qosClass": "Burstable",
    }
    managed = [
        {
            "manager": manager,
            "operation": "Update",
            "apiVersion": "v1",
            "time": time,
            "fieldsType": "FieldsV1",
            "fieldsV1": _fields(part),
        }
        for manager, part in (
            ("kube-controller-manager", {"metadata": metadata, "spec": pending["spec"]}),
            ("kubelet", {"status": status}),
        )
    ]
    # A network plugin gives each pod annotations of its own.
    annotations = metadata["annotations"] | {
        "cni.example.com/podIP": f"{address}/32",
        "cni.example.com/containerID": mark,
    }
    return pending | {
        "metadata": metadata | {"annotations": annotations, "managedFields": managed},
        "spec": pending["spec"] | {"nodeName": node_name},
        "status": status,
    }


def _fields(value: object) -> Object:
    """As managedFields lists them."""
    if isinstance(value, list) and value:
        return {'k:{"name":"first"}': _fields(value[0])}
    return {f"f:{key}": _fields(item) for key, item in value.items()} if isinstance(value, dict) else {}
