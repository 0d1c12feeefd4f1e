"""A gang in `explain`: giving the cache a manifest's members, and the answer as lines of text."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from extender.cache.cluster import Cluster
from extender.kube.pod import Pod
from extender.kube.schema import InputError
from extender.policy.protection_index import ProtectionIndex
from extender.preempt.gang.members import gang_of_preemptor, named_by
from extender.tools.doctor.findings import some
from extender.tools.explain.manifest import Subject
from extender.tools.explain.totals import rows_of
from extender.tools.gangs import GangAnswer
from extender.tools.table import table

MAX_MEMBERS = 20_000  # of a manifest's gang: four times the nodes of the largest cluster


@contextmanager
def with_its_members(
    cluster: Cluster, protections: ProtectionIndex, subject: Subject, subjects: Sequence[Subject]
) -> Iterator[None]:
    """Show the subject's gang as the manifest would create it, in place of any members that it has now."""
    pod = subject.incoming.pod
    gang = gang_of_preemptor(cluster, protections, subject.incoming)
    changes: dict[str, Pod | None] = {}
    if gang and pod.uid not in cluster.pending.records:
        changes = dict.fromkeys(each.uid for each in (*gang.bound, *(one.pod for one in gang.unbound[1:])))
        members = [each for each in subjects if _group_of(cluster, protections, each) == gang.group]
        if sum(each.count for each in members) > MAX_MEMBERS:
            raise InputError(f"{subject.title}: its gang has more than {MAX_MEMBERS:,} pods")
        for each in members:
            changes |= {copy.uid: copy for copy in _copies(each)}
    with cluster.overlay("Pod", changes):
        yield
    for uid in changes:  # or the next answer would take them to have been deleted
        cluster.departed.pop(uid, None)


def _group_of(cluster: Cluster, protections: ProtectionIndex, subject: Subject) -> object:
    named = named_by(cluster, protections, subject.incoming.pod)
    return named and named.group


def _copies(subject: Subject) -> Iterator[Pod]:
    pod = subject.incoming.pod
    part = subject.title.split("/", 2)[2:]
    name = "-".join([pod.name, *part])
    for number in range(subject.count):
        yield pod._replace(uid=f"{pod.uid}-{number}", name=f"{name}-{number}") if number else pod


def lines(found: GangAnswer) -> Iterator[str]:
    ours = found["ours"]
    stock = found["stock"]
    needs = f"needs {found['minimum']:,}" if found["minimum"] else "states no minimum"
    yield f"Its gang {found['name']} has {found['members']:,} pods, and {needs}."
    if found["members"] < (found["minimum"] or 0):
        yield "The others are waited for. This answer is for the pods that exist."
    if found["canStart"]:
        where = f" Those with no node yet go to {some(set(ours['nodes'].values()))}." * bool(ours["nodes"])
        yield f"{found['placeable']:,} can be placed.{where}"
    else:
        rules = ", ".join(found["heldBy"])
        cause = f"held back by {rules}" if rules else "there is no room for the rest, whoever is evicted"
        until = f" Enough pods lose their protection at {found['heldUntil']}." * bool(found["heldUntil"])
        yield f"It cannot start, so it evicts nobody. {found['placeable']:,} could be placed: {cause}.{until}"
    if ours["victims"] or stock["victims"]:
        placed: Sequence[object] = ["Members given a node", len(ours["nodes"]), len(stock["nodes"])]
        rows = [placed, *rows_of(ours["evicted"], stock["evicted"])]
        yield from ("", *table(["FOR THE WHOLE GANG", "KUBE-REPRIEVE", "STOCK"], rows), "")
        for who, side in (("kube-reprieve", ours), ("Stock", stock)):
            yield f"{who} would evict {some(side['victims']) or 'nobody'}."
