"""Whether the API server lets the extender do all that it does."""

from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple

from extender.cache.volumes import NEEDED_KINDS
from extender.kube.kinds import FOR_SCORING, KINDS, POD_GROUPS, Kind, Resource
from extender.kube.owner import OwnerKind
from extender.tools.doctor.findings import ACCESS, Finding, sentence
from extender.tools.sidecar.files import volume_of
from extender.tools.sidecar.replicas import SIDECAR, Replica
from extender.tools.sidecar.session import RemoteError, Session, trying_to

KUBEADM_CREDENTIALS = PurePosixPath("/etc/kubernetes/scheduler.conf")
_ACCOUNT = "system:serviceaccount"


class Permission(NamedTuple):
    """One right that the extender or its scheduler needs, and what goes wrong without it."""

    verb: str
    resource: str  # as a role names it
    without: str  # what happens
    group: str = ""
    namespace: str = ""  # empty for all
    name: str = ""
    role: str = ""  # the built-in one that should give it
    with_helm: str = ""  # how the chart gives it, if not by default


def _to_watch(kinds: Container[Kind], without: str = "") -> list[Permission]:
    return [
        Permission(verb, watched.resource, without, watched.api_version.rpartition("/")[0])
        for kind, watched in KINDS.items()
        if kind in kinds
        for verb in ("list", "watch")
    ]


_UNSYNCED = "the cache is never in sync, so nothing is preempted"
NEEDED = (
    *_to_watch({kind for kind, watched in KINDS.items() if not watched.optional}, _UNSYNCED),
    Permission("get", "pods", "victims cannot be read again, so nothing is preempted"),
    Permission("patch", "pods/status", "stale nominations stay, and offload cannot nominate"),
    Permission("create", "events", "a preemptor is not told that it was held back"),
)
_WITHOUT_VOLUMES = (
    "volumes are not modelled. A preemptor that has one gets only offered nodes, and is refused where the "
    "scheduler's victim is a protected pod with one"
)
_WITHOUT_SELECTORS = "under the offload profile the scheduler scores the nodes itself, which is slower"
_UNREADABLE = "without --allow-anonymous or TLS, its decisions can be read only from its log"
FOR_READERS = [
    Permission("create", "tokenreviews", _UNREADABLE, "authentication.k8s.io"),
    Permission("create", "subjectaccessreviews", _UNREADABLE, "authorization.k8s.io"),
]
FOR_VOLUMES, FOR_OFFLOAD = _to_watch(NEEDED_KINDS), _to_watch(FOR_SCORING)
FOR_GANGS = _to_watch(POD_GROUPS, "a gang whose minimum is stated there can evict pods and then not start")


def user_of(replica: Replica) -> str | None:
    """Return the sidecar's user name, or None if only a file on the node has it."""
    if path := replica.flag(SIDECAR, "--kubeconfig"):
        _, volume, inside = volume_of(replica, SIDECAR, path)
        on_host = "hostPath" in volume and PurePosixPath(volume["hostPath"]["path"], inside)
        return "system:kube-scheduler" if on_host == KUBEADM_CREDENTIALS else None
    if replica.is_static:
        return None
    return f"{_ACCOUNT}:{replica.namespace}:{replica.pod['spec'].get('serviceAccountName') or 'default'}"


def of_scheduler(lease: str) -> list[Permission]:
    """The scheduler's rights to its Lease, and a few of its built-in roles, whose rules vary by version."""
    namespace, _, name = lease.partition("/")
    leases = Permission("create", "leases", "the scheduler cannot lead", "coordination.k8s.io", namespace)
    return [
        Permission("create", "pods/binding", "no pod is placed", role="system:kube-scheduler"),
        Permission("delete", "pods", "nothing is preempted", role="system:kube-scheduler"),
        Permission("update", "persistentvolumes", "volumes are not bound", role="system:volume-scheduler"),
        leases,
        *(leases._replace(verb=verb, name=name) for verb in ("get", "update")),
    ]


def for_owners(kind: OwnerKind, resource: Resource) -> list[Permission]:
    group, without = kind.group_kind.group, f"every pod of a {kind.kind} that a rule reaches is protected"
    with_helm = f"add {f'{resource.plural}.{group}'.rstrip('.')} to ownerResources"
    return [
        Permission(verb, resource.plural, without, group, with_helm=with_helm) for verb in ("list", "watch")
    ]


async def for_pod_groups(session: Session) -> list[Permission]:
    """Return those for the kinds that this cluster has."""
    served = []
    for kind in POD_GROUPS:
        with suppress(RemoteError), trying_to(f"look for {kind}"):
            await session.api.discover(KINDS[kind].api_version, kind.partition(".")[0])
            served.append(KINDS[kind])
    names = {(each.resource, each.api_version.partition("/")[0]) for each in served}
    return [each for each in dict.fromkeys(FOR_GANGS) if (each.resource, each.group) in names]


async def check(
    session: Session, user: str | None, offload: bool | None, more: Iterable[Permission] = ()
) -> list[Finding]:
    """Ask the API server about each permission. `offload` is None if the profile is not known."""
    if user is None:
        return [ACCESS.unchecked("The extender's user name is not known.", "Give it with --user.")]
    wanted = [*NEEDED, *FOR_READERS, *FOR_VOLUMES, *([] if offload is False else FOR_OFFLOAD), *more]
    try:
        denied = [each for each in wanted if not await _allowed(session, user, each)]
    except RemoteError as error:
        return [ACCESS.unchecked(sentence(error), "Run this as a user who may create subjectaccessreviews.")]
    findings = [_denial(user, each) for each in denied if each not in FOR_VOLUMES + FOR_OFFLOAD]
    for permissions, effect in ((FOR_VOLUMES, _WITHOUT_VOLUMES), (FOR_OFFLOAD, _WITHOUT_SELECTORS)):
        if unwatched := [each for each in denied if each in permissions]:
            findings.append(_unwatched(user, unwatched, effect))
    return findings or [ACCESS.ok(f"{user} has all {len(wanted)} permissions that were checked.")]


def _unwatched(user: str, denied: list[Permission], effect: str) -> Finding:
    resources = {each.resource: each.group for each in denied}
    rules = (
        f'{{apiGroups: ["{group}"], resources: [{", ".join(r for r in resources if resources[r] == group)}], '
        "verbs: [list, watch]}"
        for group in sorted(set(resources.values()))
    )
    return ACCESS.warning(
        f"{user} may not watch {', '.join(resources)}, so {effect}.",
        f"Add {' and '.join(rules)} to a ClusterRole that a ClusterRoleBinding gives it.",
    )


def _denial(user: str, denied: Permission) -> Finding:
    where, role = (
        (f"in {denied.namespace}", "Role") if denied.namespace else ("across the cluster", "ClusterRole")
    )
    message = f"{user} may not {denied.verb} {denied.resource} {where}"
    rule = f'{{apiGroups: ["{denied.group}"], resources: [{denied.resource}], verbs: [{denied.verb}]}}'
    fix = f"Add {rule} to a {role} that a {role}Binding gives it."
    if denied.with_helm:
        fix += f" With the chart, {denied.with_helm}."
    if denied.role:
        fix = f"Bind it to the ClusterRole {denied.role}, which has more that the scheduler needs."
    fault = ACCESS.warning if denied in FOR_READERS + FOR_GANGS else ACCESS.error
    return fault(f"{message}: {denied.without}.", fix)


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
        "namespace": permission.namespace,
        "name": permission.name,
    }
    with trying_to(f"ask what {user} may do"):
        review = await session.post(
            "/apis/authorization.k8s.io/v1/subjectaccessreviews",
            {"spec": {"user": user, "groups": groups, "resourceAttributes": action}},
        )
    return bool(review["status"]["allowed"])
