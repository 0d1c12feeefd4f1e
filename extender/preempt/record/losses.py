"""What a set of victims takes from their owners, whichever cost chose it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NotRequired

from typing_extensions import TypedDict

from extender.cache.cluster import Cluster
from extender.cache.storage import ints
from extender.kube.pod import Pod
from extender.kube.resources import is_gpu
from extender.policy.plugins.victims_view import VictimsView
from extender.policy.protection_index import ProtectionIndex
from extender.policy.workloads import Step, Workloads
from extender.preempt.budgets import allowances_of

Outage = Literal["last-ready-pod", "majority"]


class Loss(TypedDict):
    """It is in the record of a decision, so its keys are public. Older records have only the first six."""

    requests: dict[str, int]
    workSeconds: int  # 0 for a service that is replaced
    willBeReplaced: bool
    tiedToNode: bool
    fitsElsewhere: bool
    gangSize: int
    dependents: NotRequired[int]
    localData: NotRequired[bool]
    graceSeconds: NotRequired[int]
    # Of its service, before any of the set is evicted. Both are 0 for a pod that is not a ready replica.
    replicas: NotRequired[int]
    readyReplicas: NotRequired[int]
    # The rest are what it adds to the victims before it, so they can be summed.
    outage: NotRequired[Outage | None]
    pdbViolations: NotRequired[int]
    coreSeconds: NotRequired[float]  # of work: its own, and that of the pods that stop with it
    gpuSeconds: NotRequired[float]


class Totals(TypedDict):
    """The pods, what they requested, and what their owners lose."""

    pods: int
    cores: float
    gpus: float
    coreHoursLost: float
    gpuHoursLost: float
    outages: int
    pdbViolations: int


class Losses:
    """Says what any set of victims would lose, while the cache stays as it is."""

    def __init__(self, cluster: Cluster, protections: ProtectionIndex, now: float) -> None:
        self._named = cluster.expected.victims()
        self._workloads = Workloads(cluster, protections, now)
        self._allowances = allowances_of(cluster, protections)

    def of(self, preemptor: Pod, victims: Iterable[Pod]) -> dict[str, Loss]:
        """By UID, for the victims that are not leaving already."""
        [losses] = self.of_each(preemptor, victims)
        return losses

    def of_each(self, preemptor: Pod, *sets: Iterable[Pod]) -> list[dict[str, Loss]]:
        """As `of`, for sets that are alternatives. They share the work of finding room."""
        bound = self._workloads.cluster.pods.rows
        running = [
            [pod for pod in each if pod.uid in bound and pod.due is None and pod.uid not in self._named]
            for each in sets
        ]
        alone = self._alone(preemptor, [pod for each in running for pod in each])
        return [dict(self._in_turn(each, alone)) for each in running]

    def _alone(self, preemptor: Pod, pods: list[Pod]) -> dict[str, Loss]:
        """Return the keys that do not depend on the other victims."""
        if not pods:
            return {}
        cluster = self._workloads.cluster
        view = VictimsView(self._workloads, preemptor, ints(cluster.pods.rows[pod.uid] for pod in pods))
        on_nodes = cluster.nodes.unit_sizes()  # a pod can name thousands of other resources
        work, tied, fits, gang = view.work_seconds, view.tied_to_node, view.fits_elsewhere, view.gang_size
        dependents, grace, services = view.dependents, view.grace_seconds, view.services
        return {
            pod.uid: Loss(
                requests={name: amount for name, amount in pod.requests if name in on_nodes},
                workSeconds=round(work[i]),
                willBeReplaced=pod.controlled,
                tiedToNode=bool(tied[i]),
                fitsElsewhere=bool(fits[i]),
                gangSize=int(gang[i]),
                dependents=int(dependents[i]),
                localData=pod.has_local_data,
                graceSeconds=int(min(grace[i], 2**31)),
                replicas=int(services.replicas[i] * view.serving[i]),
                readyReplicas=int(services.ready[i] * view.serving[i]),
            )
            for i, pod in enumerate(pods)
        }

    def _in_turn(self, pods: list[Pod], alone: dict[str, Loss]) -> Iterator[tuple[str, Loss]]:
        """Add what each victim takes beyond those before it."""
        if not pods:
            return
        workloads, cluster = self._workloads, self._workloads.cluster
        rows = ints(cluster.pods.rows[pod.uid] for pod in pods)
        resources = ["cpu", *filter(is_gpu, cluster.nodes.unit_sizes())]
        services, is_stopping = workloads.services(rows), workloads.is_stopping(rows)
        violations = list(self._allowances.violations(cluster, rows))
        for i, step in enumerate(workloads.in_turn(rows.tolist())):
            # If its leader or a member of its gang is being evicted, that eviction has counted this work.
            seconds = workloads.work_seconds(step.stopped) * (not is_stopping[i])
            work = seconds @ cluster.pods.requests.amounts(step.stopped, resources)
            loss = alone[pods[i].uid].copy()
            loss["outage"] = _outage(step, int(services.outage_at[i]), int(services.ready[i]))
            loss["pdbViolations"] = violations[i]
            loss["coreSeconds"] = round(float(work[0]) / 1000, 1)
            loss["gpuSeconds"] = round(float(work[1:].sum()), 1)
            yield pods[i].uid, loss


def _outage(step: Step, outage_at: int, ready: int) -> Outage | None:
    if not step.lost_before < outage_at <= step.lost:
        return None
    return "last-ready-pod" if outage_at == ready else "majority"


def totals_of(victims: Sequence[Loss | None]) -> Totals:
    """None stands for a victim whose loss was not recorded."""
    losses = [each for each in victims if each]
    cores = [each["requests"].get("cpu", 0) / 1000 for each in losses]
    gpus = [sum(n for name, n in each["requests"].items() if is_gpu(name)) for each in losses]
    core_seconds = (
        each.get("coreSeconds", n * each["workSeconds"]) for n, each in zip(cores, losses, strict=True)
    )
    gpu_seconds = (
        each.get("gpuSeconds", n * each["workSeconds"]) for n, each in zip(gpus, losses, strict=True)
    )
    return Totals(
        pods=len(victims),
        cores=round(sum(cores), 3),
        gpus=sum(gpus),
        coreHoursLost=round(sum(core_seconds) / 3600, 3),
        gpuHoursLost=round(sum(gpu_seconds) / 3600, 3),
        outages=sum(bool(each.get("outage")) for each in losses),
        pdbViolations=sum(each.get("pdbViolations", 0) for each in losses),
    )
