"""Finding a scheduler's pods that have the sidecar, and which of them leads."""

from datetime import datetime
from typing import Any, NamedTuple

from extender.policy.namespace_policy import MIRROR
from extender.sources.api import path_of
from extender.tools.sidecar.session import RemoteError, Session, trying_to

LABEL, LEASE = "kube-reprieve/sidecar", "kube-reprieve/lease"
SCHEDULER, SIDECAR = "kube-scheduler", "reprieve"  # the containers
DEFAULT_PORT = 8888


class Replica(NamedTuple):
    """One of a scheduler's pods, normally with the extender as its sidecar."""

    pod: Any  # its JSON

    @property
    def namespace(self) -> str:
        return str(self.pod["metadata"]["namespace"])

    @property
    def name(self) -> str:
        return str(self.pod["metadata"]["name"])

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def is_static(self) -> bool:
        return MIRROR in self.annotations

    @property
    def annotations(self) -> dict[str, str]:
        return self.pod["metadata"].get("annotations") or {}

    @property
    def is_running(self) -> bool:
        return bool(self.pod["status"].get("phase") == "Running")

    @property
    def has_tls(self) -> bool:
        return self.flag(SIDECAR, "--tls-cert") is not None

    @property
    def verbs_port(self) -> int:
        return self.port("--listen") or DEFAULT_PORT

    def container(self, name: str) -> Any:
        spec = self.pod["spec"]
        containers = (*spec["containers"], *spec.get("initContainers", ()))
        return next((each for each in containers if each["name"] == name), {})

    def flag(self, container: str, name: str) -> str | None:
        """Return the last value of a flag on a container's command line."""
        found = self.container(container)
        words, value = [*found.get("command", ()), *found.get("args", ())], None
        for word, following in zip(words, [*words[1:], ""], strict=False):
            if word == name:
                value = following
            elif word.startswith(f"{name}="):
                value = word.partition("=")[2]
        return value

    def port(self, flag: str) -> int | None:
        port = (self.flag(SIDECAR, flag) or "").rpartition(":")[2]
        return int(port) if port.isdecimal() else None

    def hostname(self) -> str:
        """Return the pod's host name without its domain, which a node's name may or may not include."""
        spec = self.pod["spec"]
        name = spec.get("nodeName", "") if spec.get("hostNetwork") else spec.get("hostname") or self.name
        return str(name[:63].rstrip("-.").partition(".")[0])


class Installation(NamedTuple):
    """The replicas that share one Lease, and which of them holds it."""

    lease: str  # NAMESPACE/NAME
    replicas: list[Replica]  # at least one; the leader first
    leader: Replica | None
    holder: str  # the leading scheduler's host name; empty if none has renewed the Lease in time
    unread: RemoteError | None  # why the Lease could not be read


async def find(session: Session, lease: str | None) -> Installation:
    """Find the scheduler that has sidecars. `lease` chooses among several. Raises RemoteError."""
    lease, replicas = await _replicas(session, lease)
    try:
        holder = await _holder(session, lease)
    except RemoteError as error:
        return Installation(lease, replicas, None, "", error)
    leaders = [each for each in replicas if holder and each.hostname() == holder.lower().partition(".")[0]]
    leader = leaders[0] if len(leaders) == 1 else None
    replicas.sort(key=lambda each: (each is not leader, not each.is_running))
    return Installation(lease, replicas, leader, holder, None)


async def pods_with(session: Session, namespace: str, selector: str) -> list[Replica]:
    """List the pods that match a label selector and have not finished."""
    with trying_to("list the scheduler's pods"):
        found = await session.get(path_of("v1", namespace, "pods"), labelSelector=selector)
    return [
        Replica(pod) for pod in found["items"] if pod["status"].get("phase") not in ("Succeeded", "Failed")
    ]


async def _replicas(session: Session, wanted: str | None) -> tuple[str, list[Replica]]:
    by_lease: dict[str, list[Replica]] = {}
    for replica in await pods_with(session, (wanted or "").partition("/")[0], f"{LABEL}=true"):
        lease = replica.annotations.get(LEASE, "")
        # Any tenant can write the label and the annotation, but not in the Lease's namespace.
        if lease.partition("/")[0] == replica.namespace and wanted in (None, lease):
            by_lease.setdefault(lease, []).append(replica)
    if not by_lease:
        raise RemoteError(
            f"found no sidecar: no pod has the label {LABEL}=true and the annotation "
            f"{LEASE}={wanted or 'NAMESPACE/NAME'}, in that namespace"
        )
    if len(by_lease) > 1:
        leases = " or ".join(sorted(by_lease)[:10])
        raise AmbiguousError(f"several schedulers have sidecars; give --lease {leases}")
    return by_lease.popitem()


class AmbiguousError(RemoteError):
    """Several schedulers have sidecars, and --lease does not say which is meant."""


async def _holder(session: Session, lease: str) -> str:
    namespace, _, name = lease.partition("/")
    with trying_to(f"read the Lease {lease}"):
        found = await session.get(path_of("coordination.k8s.io/v1", namespace, "leases", name))
    spec = found.get("spec") or {}
    renewed = datetime.fromisoformat(spec["renewTime"]).timestamp() if spec.get("renewTime") else 0
    if renewed + spec.get("leaseDurationSeconds", 0) < session.now:
        return ""
    return str(spec.get("holderIdentity", "").rpartition("_")[0])  # the rest is a UUID
