"""The whole audit: its tables, and the checks that it shares with doctor."""

from collections.abc import Iterator, Sequence

from typing_extensions import TypedDict

from extender.kube.schema import timestamp
from extender.policy.file import Loaded
from extender.policy.plugins.filtering import obey
from extender.policy.protection_index import ProtectionIndex
from extender.tools.audit.evictions import Evictions, evictions
from extender.tools.audit.exposure import Exposure, exposures
from extender.tools.audit.gangs import waiting_gangs
from extender.tools.audit.held_back import HeldBack, Room
from extender.tools.audit.preemptors import preemptors
from extender.tools.audit.workloads import workloads_of
from extender.tools.doctor import kubelets, owners, protection
from extender.tools.doctor.findings import CLUSTER, HELD_BACK, POLICY, Finding, some
from extender.tools.doctor.pod_counts import PodCounts
from extender.tools.explain.dry_run import guarded
from extender.tools.gangs import GangAnswer
from extender.tools.state import ClusterState


class PreemptorClass(TypedDict):
    """A priority class whose pods can preempt some pod."""

    name: str
    priority: int
    workloads: list[str]


class Audit(TypedDict):
    """What `reprieve audit -o json` prints, less the findings."""

    time: str
    policy: str
    nodes: int
    workloads: list[Exposure]
    preemptors: list[PreemptorClass]
    heldBack: list[HeldBack]
    evictions: Evictions
    gangs: list[GangAnswer]


def audit(state: ClusterState, loaded: Loaded) -> tuple[Audit, list[Finding]]:
    cluster, specs, now = state.cluster, state.specs, state.now
    failures: list[str] = []
    loaded = guarded(loaded, failures)
    obey(cluster, loaded.policy.filters)
    protections, workloads = ProtectionIndex(cluster, loaded.policy), workloads_of(cluster, specs)
    classes = preemptors(cluster, protections, specs, workloads)
    exposed = list(exposures(cluster, protections, workloads, classes, now))
    able = {name for each in exposed for name in each["preemptibleBy"]}
    found = Audit(
        time=timestamp(now),
        policy=loaded.digest,
        nodes=len(cluster.nodes.records),
        workloads=exposed,
        preemptors=[
            PreemptorClass(name=each.name, priority=each.priority, workloads=each.workloads)
            for each in classes
            if each.name in able
        ],
        heldBack=list(Room(cluster, protections, specs, now).held_back(workloads)),
        evictions=evictions(cluster, protections, specs, workloads, now),
        gangs=list(waiting_gangs(cluster, protections, specs, now)),
    )
    left_out = (POLICY.unchecked(each, "The server's answers may differ from these.") for each in failures)
    return found, [*_shared_checks(state, loaded), *left_out, *_held_back(found["heldBack"], found["gangs"])]


def _shared_checks(state: ClusterState, loaded: Loaded) -> Iterator[Finding]:
    cluster, policy = state.cluster, loaded.policy.preemption
    for note in state.notes:
        yield CLUSTER.unchecked(
            note.rstrip("."), "Without that, this audit is of another cluster than yours."
        )
    counts = PodCounts(policy, cluster.owners, state.now)
    counts.add_cluster(cluster, state.specs)
    for raw in state.priority_classes:
        counts.add_priority_class(raw)
    yield from protection.policy_warnings(loaded.policy)
    yield from protection.against_cluster(counts)
    yield from owners.states(counts.owners, {kind.group_kind for kind in policy.owner_kinds()})
    yield from kubelets.check(counts.kubelets)


def _held_back(entries: Sequence[HeldBack], gangs: Sequence[GangAnswer]) -> Iterator[Finding]:
    fix = (
        "Add room, or narrow those rules. Pods of a trusted namespace pass a rule from its overridePriority."
    )
    for pending, which in ((True, "pending pods"), (False, "the next pod")):
        if own := [each for each in entries if each["pending"] == pending]:
            rules = some({rule for each in own for rule in each["heldBy"]})
            names = some({each["workload"] for each in own})
            yield HELD_BACK.warning(f"Pods protected by {rules} leave no place for {which} of {names}.", fix)
    if held := [each for each in gangs if each["heldBy"]]:
        rules = some({rule for each in held for rule in each["heldBy"]})
        names = some({each["name"] for each in held})
        yield HELD_BACK.warning(f"Pods protected by {rules} keep these gangs from starting: {names}.", fix)
    if not (entries or held):
        yield HELD_BACK.ok("Where stock would make room for a workload's next pod, so would this policy.")
