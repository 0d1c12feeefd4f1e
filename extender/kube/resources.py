"""What a pod takes from its node, as NodeResourcesFit and NodePorts count it."""

from collections.abc import Callable, Iterable
from typing import Annotated, NamedTuple

from pydantic import Field
from typing_extensions import TypedDict

from extender.kube.quantity import Quantity
from extender.kube.schema import List, Map, Time

# Sorted by name, without zeros. cpu is in millicores; the rest are in whole units.
Resources = tuple[tuple[str, int], ...]
ResourceList = Map[Quantity]  # in thousandths

GPU = "nvidia.com/gpu"
PODS = "pods"  # every pod requests one
MAX_AMOUNT = 2**50  # a pebibyte. Larger amounts count as this, so that a node's sum fits in 64 bits
ANY_ADDRESS = "0.0.0.0"
# What NodeResourcesFit scores for a container that has no such request. Its filter counts nothing.
DEFAULT_REQUESTS: Resources = (("cpu", 100), ("memory", 200 * 2**20))
_DEFAULTS: ResourceList = {name: n if name == "cpu" else 1000 * n for name, n in DEFAULT_REQUESTS}


class HostPort(NamedTuple):
    """A port that a container binds on its node."""

    protocol: str
    port: int
    address: str


class PortSet:
    """The host ports that a pod wants, indexed for finding conflicts. Some pods have thousands."""

    def __init__(self, ports: Iterable[HostPort]) -> None:
        self.addresses: dict[tuple[str, int], set[str]] = {}  # by protocol and port
        for protocol, port, address in ports:
            self.addresses.setdefault((protocol, port), set()).add(address)

    def conflicts(self, ports: Iterable[HostPort]) -> bool:
        return any(
            address == ANY_ADDRESS or address in wanted or ANY_ADDRESS in wanted
            for protocol, port, address in ports
            if (wanted := self.addresses.get((protocol, port)))
        )


class _Requirements(TypedDict, total=False):
    requests: ResourceList | None


class _Port(TypedDict, total=False):
    hostPort: Annotated[int, Field(ge=0, le=65535)] | None
    hostIP: str | None
    protocol: str | None


class _RestartRule(TypedDict, total=False):
    action: str | None


class _Container(TypedDict, total=False):
    name: str | None
    resources: _Requirements | None
    ports: List[_Port] | None
    restartPolicy: str | None
    restartPolicyRules: List[_RestartRule] | None


class _Running(TypedDict, total=False):
    startedAt: Time | None


class _State(TypedDict, total=False):
    running: _Running | None


class _ContainerStatus(TypedDict, total=False):
    name: str | None
    state: _State | None
    resources: _Requirements | None
    allocatedResources: ResourceList | None


class ResourceSpec(TypedDict, total=False):
    """The fields of a pod's spec that decide its requests and host ports."""

    containers: List[_Container] | None
    initContainers: List[_Container] | None
    resources: _Requirements | None
    overhead: ResourceList | None


class _Condition(TypedDict, total=False):
    type: str | None
    status: str | None
    reason: str | None
    message: str | None
    lastTransitionTime: object  # parsed for one condition only


class ResourceStatus(TypedDict, total=False):
    """The fields of a pod's status that show its containers, and an in-place resize."""

    containerStatuses: List[_ContainerStatus] | None
    initContainerStatuses: List[_ContainerStatus] | None
    conditions: List[_Condition] | None
    # For the pod as a whole, from 1.35.
    resources: _Requirements | None
    allocatedResources: ResourceList | None


def in_units(thousandths: ResourceList) -> Resources:
    """Round up to the scheduler's units, and drop the names that it does not count."""
    return tuple(
        (name, min(amount if name == "cpu" else -(-amount // 1000), MAX_AMOUNT))
        for name, amount in sorted(thousandths.items())
        if amount and is_counted(name)
    )


def pod_requests(spec: ResourceSpec, status: ResourceStatus) -> Resources:
    return in_units(_total(spec, status, {}))


def requests_by_totals(spec: ResourceSpec, status: ResourceStatus) -> Resources:
    """Return a resizing pod's requests as 1.37 counts them, or nothing where no version differs.

    Those take the largest of wanted, allocated and actual for each container. 1.37 first sums each of them.
    """
    statuses = [*(status.get("containerStatuses") or ()), *(status.get("initContainerStatuses") or ())]
    resized = {each.get("name"): each for each in statuses if each.get("resources") is not None}
    if len(resized) < 2 or _requests(spec):
        return ()

    def total_of(amounts: Callable[[_ContainerStatus], ResourceList | None]) -> ResourceList:
        def as_wanted(container: _Container) -> _Container:
            found = resized.get(container.get("name"))
            held = amounts(found) if found else None
            return container if held is None else container | {"resources": {"requests": held}}

        containers = list(map(as_wanted, spec.get("containers") or ()))
        init = list(map(as_wanted, spec.get("initContainers") or ()))
        return _total(spec | {"containers": containers, "initContainers": init}, {}, {})

    containers = (*(spec.get("containers") or ()), *(spec.get("initContainers") or ()))
    if all(_is_as_wanted(each, resized.get(each.get("name"))) for each in containers):
        return ()
    total = {} if _is_infeasible(status) else _total(spec, {}, {})
    _raise_to(total, total_of(lambda each: each.get("allocatedResources")).items())
    _raise_to(total, total_of(_requests).items())
    return in_units(total)


def _is_as_wanted(container: _Container, status: _ContainerStatus | None) -> bool:
    wanted = _requests(container)
    return status is None or wanted == _requests(status) == (status.get("allocatedResources") or wanted)


def _is_infeasible(status: ResourceStatus) -> bool:
    return any(
        each.get("type") == "PodResizePending" and each.get("reason") == "Infeasible"
        for each in status.get("conditions") or ()
    )


def restarts_all_containers(spec: ResourceSpec) -> bool:
    containers = (*(spec.get("containers") or ()), *(spec.get("initContainers") or ()))
    rules = (rule for each in containers for rule in each.get("restartPolicyRules") or ())
    return any(rule.get("action") == "RestartAllContainers" for rule in rules)


def default_requests(spec: ResourceSpec, status: ResourceStatus, *, is_bound: bool) -> Resources:
    """Return how much more than its requests NodeResourcesFit scores a pod for."""
    containers = (*(spec.get("initContainers") or ()), *(spec.get("containers") or ()))
    if all(_DEFAULTS.keys() <= _requests(each).keys() for each in containers):
        return ()
    total, defaults = _total(spec, status, {}), _DEFAULTS
    if is_bound and _requests(spec):
        defaults = {name: amount for name, amount in defaults.items() if name not in total}
    requested, scored = dict(in_units(total)), in_units(_total(spec, status, defaults))
    return tuple((name, more) for name, amount in scored if (more := amount - requested.get(name, 0)))


def sidecar_correction(spec: ResourceSpec) -> Resources:
    """Return what to add to a running pod's scored requests for older schedulers. It is seldom above 0.

    Those take a sidecar to end as other init containers do.
    """
    if not any(map(_is_sidecar, spec.get("initContainers") or ())):
        return ()
    total: ResourceList = {}
    sidecars: ResourceList = {}
    for container in spec.get("containers") or ():
        _add(total, _DEFAULTS | _requests(container))
    for container in spec.get("initContainers") or ():
        _add(running := dict(sidecars), _requests(container))
        _raise_to(total, (_DEFAULTS | running).items())
        sidecars = running if _is_sidecar(container) else sidecars
    _add(total, spec.get("overhead") or {})
    then, now = dict(in_units(total)), dict(in_units(_total(spec, {}, _DEFAULTS)))
    return tuple((name, then.get(name, 0) - now.get(name, 0)) for name in _DEFAULTS)


def _total(spec: ResourceSpec, status: ResourceStatus, defaults: ResourceList) -> ResourceList:
    """defaults: for each container that lacks them."""
    statuses = [*(status.get("containerStatuses") or ()), *(status.get("initContainerStatuses") or ())]
    resized = {each.get("name"): each for each in statuses if each.get("resources") is not None}
    infeasible = _is_infeasible(status)

    def resizing(wanted: ResourceList, actual: _ContainerStatus | ResourceStatus | None) -> ResourceList:
        """During an in-place resize, a pod or container holds the larger of what it had and now wants."""
        if actual is None or actual.get("resources") is None:
            return wanted
        held = {} if infeasible else dict(wanted)
        _raise_to(held, _requests(actual).items())
        _raise_to(held, (actual.get("allocatedResources") or {}).items())
        return held

    def held_by(container: _Container) -> ResourceList:
        return defaults | resizing(_requests(container), resized.get(container.get("name")))

    total: ResourceList = {}
    start_up: ResourceList = {}
    for container in spec.get("initContainers") or ():
        if _is_sidecar(container):
            _add(total, held_by(container))
        else:  # runs alone, beside the sidecars listed before it
            alone = defaults | _requests(container)
            _raise_to(start_up, ((name, total.get(name, 0) + n) for name, n in alone.items()))
    for container in spec.get("containers") or ():
        _add(total, held_by(container))
    _raise_to(total, start_up.items())
    for name, amount in resizing(pod_level, status).items() if (pod_level := _requests(spec)) else ():
        if name in ("cpu", "memory") or name.startswith("hugepages-"):
            total[name] = amount
    _add(total, spec.get("overhead") or {})
    total[PODS] = 1000
    return total


def host_ports(spec: ResourceSpec) -> tuple[HostPort, ...]:
    sidecars = filter(_is_sidecar, spec.get("initContainers") or ())
    return tuple(
        HostPort(port.get("protocol") or "TCP", number, port.get("hostIP") or ANY_ADDRESS)
        for container in (*sidecars, *(spec.get("containers") or ()))
        for port in container.get("ports") or ()
        if (number := port.get("hostPort"))
    )


def is_counted(name: str) -> bool:
    return (
        name in ("cpu", "memory", "ephemeral-storage", PODS)
        or "/" in name
        or name.startswith(("hugepages-", "attachable-volumes-"))
    )


def is_extended(name: str) -> bool:
    """True for the resources that a scheduler can be told to ignore."""
    return "/" in name and "kubernetes.io/" not in name


def is_gpu(name: str) -> bool:
    """Each vendor has a name of its own, such as nvidia.com/gpu and amd.com/gpu."""
    return name.endswith("/gpu")


def _is_sidecar(container: _Container) -> bool:
    return container.get("restartPolicy") == "Always"


def _requests(holder: _Container | _ContainerStatus | ResourceSpec | ResourceStatus) -> ResourceList:
    return (holder.get("resources") or {}).get("requests") or {}


def _add(total: ResourceList, amounts: ResourceList) -> None:
    for name, amount in amounts.items():
        total[name] = total.get(name, 0) + amount


def _raise_to(total: ResourceList, amounts: Iterable[tuple[str, int]]) -> None:
    for name, amount in amounts:
        total[name] = max(total.get(name, 0), amount)
