"""The pod record: all that the cache keeps of a pod."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Required

from typing_extensions import TypedDict

from extender.kube.affinity import NO_AFFINITY, Affinity, AffinitySchema, read_affinity
from extender.kube.constraints import Constraints, read_constraints
from extender.kube.owner import GroupKind, OwnerReference, read_reference
from extender.kube.placement import pack
from extender.kube.pod_volumes import Disk, VolumeSchema, claim_names, disks_of
from extender.kube.resources import (
    HostPort,
    Resources,
    ResourceSpec,
    ResourceStatus,
    default_requests,
    host_ports,
    pod_requests,
    requests_by_totals,
    restarts_all_containers,
    sidecar_correction,
)
from extender.kube.schema import (
    InputError,
    Int32,
    Int64,
    Labels,
    List,
    Metadata,
    NamedMetadata,
    Present,
    Time,
    read_time,
)

DEFAULT_SCHEDULER = "default-scheduler"
DEFAULT_GRACE = 30  # seconds; the API server's default
# Only a pod that is being scheduled has limits: a running pod must not escape preemption by being unreadable.
MAX_TERMS = 1000
MAX_RESOURCES = 64  # each costs a column for every pod on every offered node
MAX_VOLUMES = 1000
NODE_CRITICAL = 2_000_001_000  # the priority of the class system-node-critical
SCHEDULER_ERROR = "SchedulerError"  # a failure's reason after a failed call or binding
GAME_SERVER = GroupKind("agones.dev", "gameserver")


class Failure(NamedTuple):
    """Why the scheduler last failed to place a pod."""

    reason: str
    message: str


class Pod(NamedTuple):
    """What scheduling and the policy need to know of a pod."""

    uid: str
    namespace: str
    name: str
    node: str = ""  # empty while unbound
    labels: Labels = ()
    annotations: Labels = ()
    owners: tuple[str, ...] = ()  # their kinds
    owner_references: tuple[OwnerReference, ...] = ()
    controller: str = ""  # the owner that is its controller, as Kind/name
    priority: int = 0
    priority_class: str = ""
    scheduler: str = ""
    requests: Resources = ()
    requests_by_totals: Resources = ()  # from 1.37, they replace those while several containers are resized
    default_requests: Resources = ()  # what NodeResourcesFit's score adds for containers that lack one
    sidecar_correction: Resources = ()  # and what older schedulers add to that
    ports: tuple[HostPort, ...] = ()
    affinity: Affinity = NO_AFFINITY
    nominated_node: str = ""
    failure: Failure | None = None
    # Times are seconds since the epoch.
    created: float | None = None
    first_failure: float | None = None  # when the scheduler first found no node for an unbound pod
    started: float | None = None
    # Seconds from then until its containers last started: images, init containers and crashes. None while
    # no container runs.
    start_up: int | None = 0
    due: float | None = None  # when a terminating pod's grace period ends
    grace: int = DEFAULT_GRACE  # for a terminating pod, that of its deletion
    disrupted: bool = False  # it has the condition DisruptionTarget: it is being preempted or evicted
    preempted_by: str = ""  # the scheduler that gave it that condition, if one did
    runs_to_completion: bool = False
    daemon: bool = False
    ready: bool = False
    starting: bool = False  # it is not ready, and its phase is still Pending
    gated: bool = False
    finished: bool = False
    claims: tuple[str, ...] = ()  # the names of its PersistentVolumeClaims
    ephemeral_claims: tuple[str, ...] = ()  # those of them that are deleted with the pod
    disks: tuple[Disk, ...] = ()
    has_local_data: bool = False  # in an emptyDir or an ephemeral volume
    packed_placement: bytes = b""  # of a bound pod, for the pod that would replace it
    has_devices: bool = False  # it has resource claims, whose filter is not modelled
    needs_node_features: bool = False  # from 1.36 a node must declare them, which is not modelled
    grouped: bool = False  # it has a `schedulingGroup`, which may have to be disrupted as a whole
    pod_group: str = ""  # as its `schedulingGroup` or `workloadRef` names it
    gpus: int = 0  # the devices that it holds, as bits, where the simulator shares GPUs
    unreadable: bool = False  # only its name, labels and node are known
    assumed: bool = False  # no watch has shown it on its node yet, and the scheduler may have given it up
    constraints: Constraints | None = None  # only for an unbound pod that the scheduler has tried

    @property
    def key(self) -> str:
        return self.uid

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"

    def assumed_on(self, node: str) -> "Pod":
        """Return an unbound pod as it will be just after its binding."""
        return self._replace(
            node=node,
            nominated_node="",
            failure=None,
            first_failure=None,
            constraints=None,
            start_up=None,
            ready=False,
            starting=True,
            assumed=True,
        )

    @property
    def is_uncertain(self) -> bool:
        """True if the scheduler may count it otherwise than we do."""
        return self.unreadable or self.assumed

    @property
    def controlled(self) -> bool:
        return bool(self.controller)

    @property
    def is_stateful(self) -> bool:
        return self.controller.startswith("StatefulSet/")

    @property
    def is_game_server(self) -> bool:
        return "GameServer" in self.owners and any(each.kind == GAME_SERVER for each in self.owner_references)

    @property
    def serves(self) -> bool:
        """True for a replica of a service: a controller keeps it running, with no end."""
        is_kept = self.controlled and not self.controller.startswith("Pod/")
        return is_kept and not (self.runs_to_completion or self.is_game_server)

    @property
    def is_critical_daemon(self) -> bool:
        return self.daemon and self.priority >= NODE_CRITICAL

    @property
    def has_volumes(self) -> bool:
        return bool(self.claims or self.disks)

    @property
    def has_claims(self) -> bool:
        """True if its binding can wait for minutes, on a volume or a device."""
        return bool(self.claims) or self.has_devices


class _Binding(TypedDict, total=False):
    nodeName: str | None


class _Affinity(AffinitySchema, total=False):
    nodeAffinity: object


class _SchedulingGroup(TypedDict, total=False):
    podGroupName: str | None


class _WorkloadRef(TypedDict, total=False):
    name: str | None
    podGroup: str | None
    podGroupReplicaKey: str | None


class _Spec(ResourceSpec, _Binding, total=False):
    priority: Int32 | None
    priorityClassName: str | None
    schedulerName: str | None
    affinity: _Affinity | None
    nodeSelector: object
    tolerations: object
    restartPolicy: str | None
    hostNetwork: bool | None
    hostUsers: bool | None
    volumes: List[VolumeSchema] | None
    resourceClaims: List[Present] | None
    schedulingGroup: _SchedulingGroup | None  # from 1.36
    workloadRef: _WorkloadRef | None  # in 1.35
    schedulingGates: List[Present] | None
    terminationGracePeriodSeconds: Int64 | None


class _Status(ResourceStatus, total=False):
    phase: str | None
    startTime: Time | None
    nominatedNodeName: str | None


class PodSchema(TypedDict, total=False):
    """The fields of a pod's JSON that are read."""

    metadata: Required[NamedMetadata]
    spec: _Spec | None
    status: _Status | None


class UnreadablePodSchema(TypedDict, total=False):
    """The few fields that are still read of a pod which does not fit `PodSchema`."""

    metadata: Required[NamedMetadata]
    spec: _Binding | None


def pod_uid(metadata: Metadata) -> str:
    """Only a pod written by hand lacks a UID."""
    return metadata.get("uid") or f"{metadata.get('namespace') or 'default'}/{metadata.get('name') or ''}"


def _identity(metadata: Metadata) -> tuple[str, str, str]:
    return pod_uid(metadata), metadata.get("namespace") or "default", metadata.get("name") or ""


def _failure(status: _Status) -> Failure | None:
    for each in status.get("conditions") or ():
        if each.get("type") == "PodScheduled" and each.get("status") == "False":
            return Failure(each.get("reason") or "", each.get("message") or "")
    return None


def _first_failure(status: _Status) -> float | None:
    """The condition keeps its time for as long as it stays false."""
    for each in status.get("conditions") or ():
        has_failed = each.get("type") == "PodScheduled" and each.get("status") == "False"
        if has_failed and each.get("reason") != "SchedulingGated" and each.get("lastTransitionTime"):
            return read_time(each["lastTransitionTime"])
    return None


def _preempted_by(disruption: Mapping[str, Any]) -> str:
    """The message is "NAME: preempting to accommodate a higher priority pod"."""
    if disruption.get("reason") != "PreemptionByScheduler":
        return ""
    return (disruption.get("message") or "").partition(":")[0][:253] or "unknown"


def _start_up(status: _Status) -> int | None:
    regular, init = status.get("containerStatuses") or (), status.get("initContainerStatuses") or ()
    started, is_reported = status.get("startTime"), False
    for containers in (regular, init):
        states = [state for each in containers if (state := each.get("state")) is not None]
        running = [each.get("startedAt") for state in states if (each := state.get("running")) is not None]
        if running:
            first = min(filter(None, running), default=None)
            return max(0, round(first - started)) if first and started else 0
        is_reported |= bool(states)
    # With no states at all it was written by hand, and stands for one that runs.
    return None if is_reported else 0


def _pod_group(spec: _Spec) -> str:
    if reference := spec.get("workloadRef"):
        parts = reference.get("name"), reference.get("podGroup"), reference.get("podGroupReplicaKey")
        return "/".join(part or "" for part in parts)
    return (spec.get("schedulingGroup") or {}).get("podGroupName") or ""


def _needs_node_features(spec: _Spec) -> bool:
    has_own_users_on_host_network = bool(spec.get("hostNetwork")) and spec.get("hostUsers") is False
    return has_own_users_on_host_network or restarts_all_containers(spec)


def read_pod(pod: PodSchema) -> Pod:
    metadata, spec, status = pod["metadata"], pod.get("spec") or {}, pod.get("status") or {}
    uid, namespace, name = _identity(metadata)
    node = spec.get("nodeName") or ""
    volumes = spec.get("volumes") or []
    grace = metadata.get("deletionGracePeriodSeconds")
    grace = spec.get("terminationGracePeriodSeconds") if grace is None else grace
    owners, conditions = metadata.get("ownerReferences") or (), status.get("conditions") or ()
    controllers = {owner.get("kind"): owner.get("name") for owner in owners if owner.get("controller")}
    disruptions = [c for c in conditions if c.get("type") == "DisruptionTarget" and c.get("status") == "True"]
    # A pod with no conditions at all was written by hand, and stands for one that runs.
    ready = not conditions or any(c.get("type") == "Ready" and c.get("status") == "True" for c in conditions)
    return Pod(
        uid,
        namespace,
        name,
        node=node,
        labels=metadata.get("labels") or (),
        annotations=metadata.get("annotations") or (),
        owners=tuple(owner.get("kind") or "" for owner in owners),
        owner_references=tuple(read_reference(owner, namespace) for owner in owners),
        controller=next((f"{kind}/{name}" for kind, name in controllers.items()), ""),
        priority=spec.get("priority") or 0,
        priority_class=spec.get("priorityClassName") or "",
        scheduler=spec.get("schedulerName") or DEFAULT_SCHEDULER,
        requests=pod_requests(spec, status if node else {}),
        requests_by_totals=requests_by_totals(spec, status) if node else (),
        default_requests=default_requests(spec, status if node else {}, is_bound=bool(node)),
        sidecar_correction=sidecar_correction(spec),
        ports=host_ports(spec),
        affinity=read_affinity(spec.get("affinity"), namespace),
        # Before 1.35 a bound pod keeps its old nomination.
        nominated_node="" if node else status.get("nominatedNodeName") or "",
        failure=None if node else _failure(status),
        created=metadata.get("creationTimestamp"),
        first_failure=None if node else _first_failure(status),
        started=status.get("startTime"),
        start_up=_start_up(status),
        due=metadata.get("deletionTimestamp"),
        grace=DEFAULT_GRACE if grace is None else grace,
        disrupted=bool(disruptions),
        preempted_by=_preempted_by(disruptions[0]) if disruptions else "",
        runs_to_completion=spec.get("restartPolicy") in ("Never", "OnFailure") or "Job" in controllers,
        daemon="DaemonSet" in controllers,
        ready=ready,
        starting=not ready and status.get("phase") == "Pending",
        gated=bool(spec.get("schedulingGates")),
        finished=status.get("phase") in ("Succeeded", "Failed"),
        claims=tuple(dict.fromkeys(claim_names(name, volumes))),
        ephemeral_claims=tuple(
            claim_names(name, [each for each in volumes if each.get("ephemeral") is not None])
        ),
        # A DaemonSet's pods each name their own node, so no two would share theirs.
        packed_placement=pack(spec) if node and "DaemonSet" not in controllers else b"",
        disks=tuple(disk for volume in volumes for disk in disks_of(volume)),
        has_local_data=any(each.get("emptyDir") or each.get("ephemeral") is not None for each in volumes),
        has_devices=bool(spec.get("resourceClaims")),
        needs_node_features=_needs_node_features(spec),
        grouped=spec.get("schedulingGroup") is not None,
        pod_group=_pod_group(spec),
    )


def with_constraints(pod: Pod, raw: object, where: str) -> Pod:
    """Add the constraints from the pod's JSON. Raises InputError."""
    if sum(map(len, pod.affinity)) > MAX_TERMS:
        raise InputError(f"{where}.spec.affinity: has more than {MAX_TERMS} terms")
    if len(pod.requests) > MAX_RESOURCES:
        raise InputError(f"{where}.spec: requests more than {MAX_RESOURCES} kinds of resource")
    if len(pod.claims) + len(pod.disks) > MAX_VOLUMES:
        raise InputError(f"{where}.spec.volumes: has more than {MAX_VOLUMES} claims and disks")
    return pod._replace(constraints=read_constraints(raw, pod.namespace, pod.labels, where))


def read_unreadable_pod(pod: UnreadablePodSchema) -> Pod:
    node = (pod.get("spec") or {}).get("nodeName") or ""
    return Pod(*_identity(pod["metadata"]), node, pod["metadata"].get("labels") or (), unreadable=True)
