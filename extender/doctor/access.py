"""Whether the API server lets the extender do all that it does."""

import asyncio
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from extender.doctor.findings import ACCESS, Finding, sentence
from extender.remote.files import volume_of
from extender.remote.replicas import SIDECAR, Replica
from extender.remote.session import RemoteError, Session, trying_to

KUBEADM_CREDENTIALS = PurePosixPath("/etc/kubernetes/scheduler.conf")
_ACCOUNT = "system:serviceaccount"


class Permission(NamedTuple):
    verb: str
    resource: str  # as a role names it
    without: str  # what happens
    group: str = ""


_UNSYNCED = "the mirror is never in sync, so nothing is preempted"
NEEDED = (
    *(
        Permission(verb, resource, _UNSYNCED, "policy" if resource == "poddisruptionbudgets" else "")
        for resource in ("nodes", "namespaces", "pods", "poddisruptionbudgets")
        for verb in ("list", "watch")
    ),
    Permission("get", "pods", "victims cannot be read again, so nothing is preempted"),
    Permission("patch", "pods/status", "stale nominations stay, and offload cannot nominate"),
    Permission("create", "events", "a preemptor is not told that it was held back"),
)
FOR_OFFLOAD = Permission("get", "persistentvolumeclaims", "replicas with volumes are placed one at a time")


def user_of(replica: Replica) -> str | None:
    """None if only a file on the node says."""
    if path := replica.flag(SIDECAR, "--kubeconfig"):
        _, volume, inside = volume_of(replica, SIDECAR, path)
        on_host = "hostPath" in volume and PurePosixPath(volume["hostPath"]["path"], inside)
        return "system:kube-scheduler" if on_host == KUBEADM_CREDENTIALS else None
    if replica.is_static:
        return None
    return f"{_ACCOUNT}:{replica.namespace}:{replica.pod['spec'].get('serviceAccountName') or 'default'}"


async def check(session: Session, user: str | None, offload: bool | None) -> list[Finding]:
    """offload: None if the scheduler's config is not known."""
    if user is None:
        return [ACCESS.unchecked("The extender's user name is not known.", "Give it with --user.")]
    wanted = [*NEEDED, *([] if offload is False else [FOR_OFFLOAD])]
    answers = await asyncio.gather(
        *(_allowed(session, user, each) for each in wanted), return_exceptions=True
    )
    for answer in answers:
        if isinstance(answer, RemoteError):
            return [
                ACCESS.unchecked(sentence(answer), "Run this as a user who may create subjectaccessreviews.")
            ]
        if isinstance(answer, BaseException):
            raise answer
    denied = [each for each, allowed in zip(wanted, answers, strict=True) if not allowed]
    return list(_denials(user, denied, offload)) or [
        ACCESS.ok(f"{user} has all {len(wanted)} permissions that the extender needs.")
    ]


def _denials(user: str, denied: list[Permission], offload: bool | None) -> Iterator[Finding]:
    for each in denied:
        message = f"{user} may not {each.verb} {each.resource} in every namespace"
        rule = f'{{apiGroups: ["{each.group}"], resources: [{each.resource}], verbs: [{each.verb}]}}'
        fix = f"Add {rule} to a ClusterRole that a ClusterRoleBinding gives it."
        if each is FOR_OFFLOAD and offload is None:
            yield ACCESS.warning(f"{message}, which the offload profile needs.", fix)
        else:
            yield ACCESS.error(f"{message}: {each.without}.", fix)


async def _allowed(session: Session, user: str, permission: Permission) -> bool:
    groups = ["system:authenticated"]
    if user.startswith(f"{_ACCOUNT}:"):
        groups += [f"{_ACCOUNT}s", f"{_ACCOUNT}s:{user.split(':')[2]}"]
    resource, _, subresource = permission.resource.partition("/")
    action = {
        "verb": permission.verb,
        "group": permission.group,
        "resource": resource,
        "subresource": subresource,
    }
    with trying_to(f"ask what {user} may do"):
        review = await session.post(
            "/apis/authorization.k8s.io/v1/subjectaccessreviews",
            {"spec": {"user": user, "groups": groups, "resourceAttributes": action}},
        )
    return bool(review["status"]["allowed"])
