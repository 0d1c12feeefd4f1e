"""A small blocking client that also plays the absent kubelets and controllers, by writing statuses."""

import copy
import math
import threading
import time
from collections.abc import Container, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import orjson
from requests import Response

from loadtests.rig.processes import loopback_session, wait_for

Object = dict[str, Any]

# In an order in which they can be created.
_COLLECTIONS = {
    "ClusterRole": "apis/rbac.authorization.k8s.io/v1/{}clusterroles",
    "ClusterRoleBinding": "apis/rbac.authorization.k8s.io/v1/{}clusterrolebindings",
    "ValidatingWebhookConfiguration": (
        "apis/admissionregistration.k8s.io/v1/{}validatingwebhookconfigurations"
    ),
    "CustomResourceDefinition": "apis/apiextensions.k8s.io/v1/{}customresourcedefinitions",
    "PodGroup": "apis/scheduling.x-k8s.io/v1alpha1/{}podgroups",
    "PriorityClass": "apis/scheduling.k8s.io/v1/{}priorityclasses",
    "StorageClass": "apis/storage.k8s.io/v1/{}storageclasses",
    "CSIDriver": "apis/storage.k8s.io/v1/{}csidrivers",
    "CSINode": "apis/storage.k8s.io/v1/{}csinodes",
    "VolumeAttachment": "apis/storage.k8s.io/v1/{}volumeattachments",
    "PersistentVolume": "api/v1/{}persistentvolumes",
    "DeviceClass": "apis/resource.k8s.io/v1/{}deviceclasses",
    "ResourceSlice": "apis/resource.k8s.io/v1/{}resourceslices",
    "Namespace": "api/v1/{}namespaces",
    "ServiceAccount": "api/v1/{}serviceaccounts",
    "Node": "api/v1/{}nodes",
    "PodDisruptionBudget": "apis/policy/v1/{}poddisruptionbudgets",
    "PersistentVolumeClaim": "api/v1/{}persistentvolumeclaims",
    "ResourceClaim": "apis/resource.k8s.io/v1/{}resourceclaims",
    "Service": "api/v1/{}services",
    "ReplicationController": "api/v1/{}replicationcontrollers",
    "Deployment": "apis/apps/v1/{}deployments",
    "StatefulSet": "apis/apps/v1/{}statefulsets",
    "ControllerRevision": "apis/apps/v1/{}controllerrevisions",
    "ReplicaSet": "apis/apps/v1/{}replicasets",
    "Job": "apis/batch/v1/{}jobs",
    "Pod": "api/v1/{}pods",
    "Binding": "api/v1/{}bindings",
    "Event": "api/v1/{}events",
}


class KubeApi:
    def __init__(self, url: str, token: str, ca: Path) -> None:
        self._url, self._http = url, loopback_session()
        self._http.headers["Authorization"], self._http.verify = f"Bearer {token}", str(ca)
        self._priority_classes: set[str] = set()

    def is_ready(self) -> bool:
        return all(
            self._http.get(f"{self._url}/{path}").ok for path in ("readyz", "api/v1/namespaces/default")
        )

    def create(self, *objects: Object) -> list[Object]:
        """Create them, statuses included. A pod's priority and policy become a PriorityClass."""
        created: list[Object] = []
        with ThreadPoolExecutor(4) as pool:
            for kind in _COLLECTIONS:
                batch = [copy.deepcopy(each) for each in objects if each["kind"] == kind]
                if kind == "PriorityClass":
                    self._priority_classes.update(each["metadata"]["name"] for each in batch)
                if kind in ("Pod", "ReplicaSet", "StatefulSet", "Job"):
                    self._assign_priority_classes(each["spec"].get("template", each) for each in batch)
                created += pool.map(self._create, batch)
        return created

    def know_priority_class(self, name: str) -> None:
        """For one that something else has made."""
        self._priority_classes.add(name)

    def get(self, like: Object) -> Object | None:
        return self._send("GET", self._path(like), tolerate=(404,))

    def all(self, kind: str, fields: str = "") -> list[Object]:
        """fields: a field selector."""
        page = self._send("GET", _COLLECTIONS[kind].format(""), params={"fieldSelector": fields}) or {}
        return [{"kind": kind, **item} for item in page["items"]]

    def patch(
        self, like: Object, changes: Object, subresource: str = "", tolerate: Container[int] = ()
    ) -> Object:
        headers = {"Content-Type": "application/merge-patch+json"}
        return (
            self._send("PATCH", self._path(like) + subresource, tolerate, json=changes, headers=headers) or {}
        )

    def report_status(self, pod: Object, status: Object) -> None:
        """Patch it as a kubelet does: other conditions stay, and a newer pod of that name is left alone."""
        headers = {"Content-Type": "application/strategic-merge-patch+json"}
        changes = {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}
        response = self._http.patch(
            f"{self._url}/{self._path(pod)}/status", json=changes, headers=headers, timeout=60
        )
        if not (response.ok or response.status_code == 404 or "metadata.uid" in response.text):
            raise RuntimeError(f"PATCH {self._path(pod)}/status: {response.text}")

    def delete(self, like: Object, grace: int = 0) -> None:
        self._send("DELETE", self._path(like), params={"gracePeriodSeconds": grace}, tolerate=(404,))

    def token(self, account: Object) -> str:
        """A new one for this ServiceAccount. Deleting the account revokes it."""
        return str((self._send("POST", f"{self._path(account)}/token", json={}) or {})["status"]["token"])

    def delete_each(self, objects: Iterable[Object]) -> None:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self.delete, objects))

    @contextmanager
    def bindings(self, selector: str, seconds: float = 600) -> Iterator[Iterator[tuple[str, str]]]:
        """The names and nodes of the pods with these labels, as they are bound in the next `seconds`."""
        version = (self._send("GET", "api/v1/pods", params={"limit": 1}) or {})["metadata"]["resourceVersion"]
        query = {
            "watch": "1",
            "labelSelector": selector,
            "fieldSelector": "spec.nodeName!=",
            "resourceVersion": version,
        }
        deadline, url = time.monotonic() + seconds, f"{self._url}/api/v1/pods"

        def watch() -> Response:
            left = {"timeoutSeconds": math.ceil(deadline - time.monotonic())}
            return stack.enter_context(
                self._http.get(url, params=query | left, stream=True, timeout=seconds + 60)
            )

        def follow(response: Response) -> Iterator[tuple[str, str]]:
            while True:
                response.raise_for_status()
                for event in map(orjson.loads, response.iter_lines(chunk_size=None)):
                    query["resourceVersion"] = (pod := event["object"])["metadata"]["resourceVersion"]
                    if event["type"] == "ADDED":
                        yield pod["metadata"]["name"], pod["spec"]["nodeName"]
                if time.monotonic() > deadline - 1:
                    return
                response = watch()  # the API server ends a watch that falls behind in a burst

        with ExitStack() as stack:
            yield follow(watch())

    def pod_events(self, stop: threading.Event) -> Iterator[tuple[str, Object]]:
        """Every pod as ADDED, then each change. It ends within a second of `stop`."""
        page = self._send("GET", "api/v1/pods") or {}
        yield from (("ADDED", {"kind": "Pod", **pod}) for pod in page["items"])
        query = {"watch": "1", "timeoutSeconds": "1", "resourceVersion": page["metadata"]["resourceVersion"]}
        while not stop.is_set():
            with self._http.get(
                f"{self._url}/api/v1/pods", params=query, stream=True, timeout=60
            ) as response:
                for event in map(orjson.loads, response.iter_lines(chunk_size=None)):
                    query["resourceVersion"] = event["object"]["metadata"]["resourceVersion"]
                    yield event["type"], event["object"]

    def clear(self, *kinds: str) -> None:
        """Not for namespaces, which only a controller could finish deleting."""
        for kind in kinds:
            for path in {self._path(each).rpartition("/")[0] for each in self.all(kind)}:
                self._send("DELETE", path, json={"gracePeriodSeconds": 0, "propagationPolicy": "Background"})

    def wait_until_bound(self, pod: Object, seconds: float = 60) -> str:
        """Return the name of its node."""
        name = pod["metadata"]["name"]
        return str(
            wait_for(lambda: (self.get(pod) or pod)["spec"].get("nodeName"), f"{name} to be bound", seconds)
        )

    def wait_until_adopted(self, replica_set: Object) -> None:
        def has_all() -> bool:
            current = self.get(replica_set) or {}
            return bool(current["status"]["replicas"] == current["spec"]["replicas"])

        wait_for(has_all, f"{replica_set['metadata']['name']} to have its pods")

    def wait_until_tried(self, pod: Object) -> Object:
        """Return the pod, once the scheduler has bound it or reported a failure."""

        def tried() -> Object | None:
            current = self.get(pod) or pod
            return current if current["spec"].get("nodeName") or failure(current) else None

        return wait_for(tried, f"{pod['metadata']['name']} to be tried")

    def _create(self, wanted: Object) -> Object:
        if wanted["kind"] == "Namespace" and self.get(wanted):
            return self.patch(wanted, wanted)
        created = self._send("POST", self._path(wanted).rpartition("/")[0], json=wanted) or {}
        if wanted.get("status") and wanted["kind"] != "Node":
            return self.patch(wanted, {"status": wanted["status"]}, "/status")
        return created

    def _assign_priority_classes(self, pods: Iterable[Object]) -> None:
        for pod in pods:
            value, policy = pod["spec"].pop("priority", 0), pod["spec"].pop("preemptionPolicy", None)
            name = pod["spec"].setdefault("priorityClassName", f"p{value}-{policy or 'default'}".lower())
            if name not in self._priority_classes and not name.startswith("system-"):
                body = {"metadata": {"name": name}, "value": value, "preemptionPolicy": policy}
                self._send("POST", _COLLECTIONS["PriorityClass"].format(""), json=body)
                self._priority_classes.add(name)

    def _path(self, like: Object) -> str:
        namespace = like["metadata"].get("namespace")
        collection = _COLLECTIONS[like["kind"]].format(f"namespaces/{namespace}/" if namespace else "")
        return f"{collection}/{like['metadata']['name']}"

    def _send(self, method: str, path: str, tolerate: Container[int] = (), **options: Any) -> Object | None:
        for _ in range(100):
            response = self._http.request(method, f"{self._url}/{path}", timeout=60, **options)
            # Admission learns of a new PriorityClass a moment after it is created.
            if not (response.status_code == 403 and "no PriorityClass" in response.text):
                break
        if response.status_code in tolerate:
            return None
        if not response.ok:
            raise RuntimeError(f"{method} {path}: {response.text}")
        body: Object = response.json()
        return body


def failure(pod: Object) -> str:
    """Why the scheduler last failed to place the pod; empty if it has not."""
    conditions = pod.get("status", {}).get("conditions", ())
    return "".join(c["message"] for c in conditions if (c["type"], c["status"]) == ("PodScheduled", "False"))
