"""`explain --replicas`: which workload is scaled, which pods that adds, and the answer for both sides."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from typing_extensions import TypedDict

from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.kube.schema import InputError, quote
from extender.kube.workload import workload_of
from extender.policy.file import Loaded
from extender.tools.explain.controllers import GROUP_KEY
from extender.tools.explain.dry_run import caveats, guarded
from extender.tools.explain.manifest import Subject, subject_of
from extender.tools.explain.scale_up import Side, play
from extender.tools.state import ClusterState, ObjectName

MAX_NEW = 5000  # pods. Each takes a search of the whole cluster, for each side
_SCALABLE = {"Deployment": "deploy", "StatefulSet": "sts", "ReplicaSet": "rs"}


class ScaleUp(TypedDict):
    """What `explain --replicas -o json` prints."""

    workload: str
    priority: int
    policy: str
    replicas: int
    podsPerReplica: int  # each side counts pods
    running: int  # whole replicas, before
    ours: Side
    stock: Side
    notes: list[str]


class Target(NamedTuple):
    """A workload to scale."""

    name: ObjectName
    template: Subject


def named(text: str, namespace: str | None) -> ObjectName:
    """Read KIND/NAME as kubectl does, or NAMESPACE/KIND/NAME as audit prints it."""
    match text.strip().split("/"):
        case [word, name]:
            own = namespace or "default"
        case [own, word, name] if namespace in (None, own):
            pass
        case _:
            word = name = ""
    word = word.lower().removesuffix(".apps")
    for kind, short in _SCALABLE.items():
        if name and word in (short, kind.lower(), f"{kind.lower()}s"):
            return ObjectName(own, kind, name)
    raise InputError(
        f"{quote(text)}: with --replicas, give deploy/NAME, sts/NAME or rs/NAME, in one namespace"
    )


def of_manifest(subjects: list[Subject]) -> Target:
    if len(subjects) > 1:
        titles = ", ".join(each.title for each in subjects)
        raise InputError(f"--replicas is for one workload. Pick one with --name: {titles}")
    [subject] = subjects
    kind, pod = subject.title.partition("/")[0], subject.incoming.pod
    if kind.lower() == "daemonset":
        raise InputError("a DaemonSet has no replicas. `reprieve audit` shows where its pods have no place")
    return Target(ObjectName(pod.namespace, kind, pod.name), subject)


def of_cluster(state: ClusterState, name: ObjectName) -> Target:
    """Its newest pod is a better pattern than its template, since admission has added to it."""
    newest = max(_pods_of(state, name), key=lambda pod: (pod.created or 0, pod.name), default=None)
    if newest and (incoming := state.specs.another(newest, "")):
        return Target(name, Subject(incoming, []))
    if not state.wanted:
        cause = f"found no {name.kind} {name.namespace}/{name.name}, nor any pod of one."
        raise InputError(" ".join([cause, "Give --namespace, or its manifest with -f.", *state.notes]))
    return Target(name, subject_of(name.kind, state.wanted, state))


def scale_up(state: ClusterState, loaded: Loaded, target: Target, replicas: int) -> ScaleUp:
    cluster, template = state.cluster, target.template.incoming
    size = target.template.per_replica
    pods = list(_pods_of(state, target.name, target.template.selector))
    bound = sum(bool(pod.node) for pod in pods)
    running = bound // size if size else 0
    if replicas * size - bound > MAX_NEW:
        raise InputError(f"--replicas may add at most {MAX_NEW:,} pods")
    new = [_replica(target, number) for number in range(bound, replicas * size)]
    notes = [
        *target.template.notes,
        *caveats(cluster, loaded, template),
        *_notes_on_counting(target, replicas),
        *_notes(template, running, replicas),
    ]
    policy = guarded(loaded, notes).policy
    # Its pending pods are among the new ones, so their nominations must not keep those out.
    with cluster.overlay("Pod", {pod.uid: None for pod in pods if not pod.node}):
        ours, stock = (
            play(cluster, state.specs, policy, new, state.now, as_stock=each) for each in (False, True)
        )
    return ScaleUp(
        workload="/".join(target.name),
        priority=template.pod.priority,
        policy=loaded.digest,
        replicas=replicas,
        podsPerReplica=size,
        running=running,
        ours=ours,
        stock=stock,
        notes=notes,
    )


def _pods_of(
    state: ClusterState, name: ObjectName, selector: Mapping[str, str] | None = None
) -> Iterator[Pod]:
    for pod in (*state.cluster.pods.records.values(), *state.cluster.pending.records.values()):
        if pod.namespace != name.namespace or pod.due is not None:
            continue
        if selector:
            if selector.items() <= set(pod.labels):
                yield pod
        elif name.kind in _SCALABLE and "/".join(name) in (
            f"{pod.namespace}/{pod.controller}",
            workload_of(pod),
        ):
            yield pod


def _replica(target: Target, number: int) -> Incoming:
    """Each replica of a LeaderWorkerSet is a group of its own."""
    template, name = target.template.incoming, target.name
    labels = template.pod.labels
    if name.kind.lower() == "leaderworkerset":
        group = f"{name.name}-{number // target.template.per_replica}"
        labels = tuple((key, group if key == GROUP_KEY else value) for key, value in labels)
    pod = template.pod._replace(uid=f"replica-{number}", name=f"{name.name}-{number}", labels=labels)
    return template._replace(pod=pod)


def _notes_on_counting(target: Target, replicas: int) -> Iterator[str]:
    size = target.template.per_replica
    if size != 1:
        yield f"Each replica is {size:,} pods, so that is {replicas * size:,} in all. The table counts pods."
    if not target.template.selector and target.name.kind not in (*_SCALABLE, "Pod"):
        yield "The manifest does not tell which running pods are its own, so all count as new."


def _notes(template: Incoming, running: int, replicas: int) -> Iterator[str]:
    if running >= replicas:
        yield "That adds no replica. As for `kubectl scale`, --replicas is the total."
    elif template.spread or template.pod.affinity.required or template.pod.affinity.required_anti:
        yield (
            "When replicas with a spread or affinity arrive at once, stock makes room for some where they "
            "then cannot go. It can evict several times what is shown."
        )
