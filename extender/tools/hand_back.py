"""Before an uninstall: giving the pods that wait for our scheduler to the default one.

A pod's schedulerName cannot be changed, so each has to be replaced.
"""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import aiohttp

from extender.kube.kinds import Resource
from extender.kube.pod import DEFAULT_SCHEDULER
from extender.kube.schema import InputError
from extender.sources.api import ApiError, path_of
from extender.tools.doctor.findings import some
from extender.tools.sidecar.session import TIMEOUT, Session, opened, trying_to

ROUNDS = 4  # a pod that still comes back names the scheduler in its template
PAUSE = 2  # seconds: for the API servers to drop the webhook, and for controllers to make new pods
CREATE_PAUSE = 0.25  # seconds
CREATE_ATTEMPTS = 240  # so a minute
# These make a new pod for one that is deleted. Other controllers may take that for a failure.
_REPLACING = {
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
    ("batch/v1", "Job"),
    ("v1", "ReplicationController"),
}
_JOB_TRACKING = "batch.kubernetes.io/job-tracking"
_KEPT_METADATA = ("name", "generateName", "namespace", "labels", "annotations", "ownerReferences")


async def hand_back(
    kubeconfig: Path | None, scheduler: str, webhook: str, say: Callable[[str], None]
) -> None:
    """Stop the routing, and replace each pending pod. Raises InputError if any would be left waiting."""
    async with opened(kubeconfig) as session:
        path = path_of("admissionregistration.k8s.io/v1", "", "mutatingwebhookconfigurations", webhook)
        with trying_to("stop routing pods"):
            await _send(session, "DELETE", path, None, tolerated=(404,))
        for _ in range(ROUNDS):
            await asyncio.sleep(PAUSE)
            pods = await _waiting_for(session, scheduler)
            if not pods:
                say(f"No pod waits for {scheduler}.")
                return
            for pod in pods:
                with trying_to(f"replace {_full_name(pod)}"):
                    await _replace_or_leave(session, pod, say)
        await asyncio.sleep(PAUSE)
        if left := await _waiting_for(session, scheduler):
            raise InputError(
                f"these pods would wait for {scheduler} for ever: {some(map(_full_name, left))}. Take "
                "schedulerName out of their workloads, or delete them, and uninstall again. Until then "
                "no pod is routed; to stay, run `helm rollback` to the release's last revision"
            )


async def _waiting_for(session: Session, scheduler: str) -> list[Any]:
    pods: list[Any] = []
    selector = f"spec.schedulerName={scheduler},spec.nodeName=,status.phase=Pending"
    with trying_to("list the pending pods"):
        await session.api.each(Resource("v1", "pods", selector), TIMEOUT, pods.append, cached=False)
    return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]


async def _replace_or_leave(session: Session, pod: Any, say: Callable[[str], None]) -> None:
    try:
        say(f"{_full_name(pod)}: {await _replace(session, pod)}")
    except ApiError as error:  # such as a conflict, because it has just been bound
        say(f"{_full_name(pod)}: left as it is, since {error}")


async def _replace(session: Session, pod: Any) -> str:
    metadata = pod["metadata"]
    pods = path_of("v1", metadata["namespace"], "pods")
    controllers = [each for each in metadata.get("ownerReferences", ()) if each.get("controller")]
    is_replaced = any((each["apiVersion"], each["kind"]) in _REPLACING for each in controllers)
    finalizers = metadata.get("finalizers", [])
    if finalizers and not is_replaced:
        return "left as it is, since a finalizer would keep its name from a copy"

    copy = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {key: metadata[key] for key in _KEPT_METADATA if key in metadata},
        "spec": pod["spec"] | {"schedulerName": DEFAULT_SCHEDULER},
    }
    if not is_replaced:  # admission comes before the check for a name that is taken
        await _send(session, "POST", pods, copy, tolerated=(409,), dryRun="All")
    # A pod can own what it mounts, as a Spark driver does. But an ephemeral volume's claim, which is empty
    # yet, has to go: the copy could use only one of its own.
    has_own_claim = any("ephemeral" in each for each in pod["spec"].get("volumes", ()))
    await _delete(session, pod, "Background" if is_replaced or has_own_claim else "Orphan")
    if is_replaced:
        return "deleted, for its controller to replace"
    await _create(session, copy, metadata["uid"])
    return f"created again, for {DEFAULT_SCHEDULER}"


async def _delete(session: Session, pod: Any, propagation: str) -> None:
    """Delete it, unless it has changed. It may have been bound."""
    metadata = pod["metadata"]
    path = path_of("v1", metadata["namespace"], "pods", metadata["name"])
    version = metadata["resourceVersion"]
    finalizers = metadata.get("finalizers", [])
    is_tracked = _JOB_TRACKING in finalizers
    if is_tracked:  # the deletion would count against the Job's backoffLimit
        kept = [each for each in finalizers if each != _JOB_TRACKING]
        patch = {"metadata": {"resourceVersion": version, "finalizers": kept}}
        version = (await _send(session, "PATCH", path, patch))["metadata"]["resourceVersion"]
    try:
        await _send(
            session,
            "DELETE",
            path,
            {"preconditions": {"resourceVersion": version}, "propagationPolicy": propagation},
        )
    except ApiError:
        if is_tracked:  # or the Job would not count its end
            await _send(
                session, "PATCH", path, {"metadata": {"uid": metadata["uid"], "finalizers": finalizers}}
            )
        raise


async def _create(session: Session, copy: Any, old_uid: str) -> None:
    """The name is taken until the garbage collector has let go. Then its controller may be the quicker."""
    namespace = copy["metadata"]["namespace"]
    for _ in range(CREATE_ATTEMPTS):
        with suppress(ApiError, OSError, aiohttp.ClientError):
            await _send(session, "POST", path_of("v1", namespace, "pods"), copy, tolerated=(409,))
            current = await session.get(path_of("v1", namespace, "pods", copy["metadata"]["name"]))
            if current["metadata"]["uid"] != old_uid:
                return
        await asyncio.sleep(CREATE_PAUSE)
    raise InputError(f"it was deleted, and its copy was refused. That is: {json.dumps(copy)}")


async def _send(
    session: Session, method: str, path: str, body: object, tolerated: tuple[int, ...] = (), **query: str
) -> Any:
    try:
        async with asyncio.timeout(TIMEOUT):
            return await session.api.send(method, path, body, **query)
    except ApiError as error:
        if error.status not in tolerated:
            raise
        return None


def _full_name(pod: Any) -> str:
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"
