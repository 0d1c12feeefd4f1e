"""Reading the whole cluster once, for `explain` and `audit`, from a snapshot or from the API server."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp

from extender.cache.cluster import Cluster
from extender.kube.documents import naming
from extender.kube.incoming import Incoming, read_incoming
from extender.kube.pod import pod_uid
from extender.kube.schema import InputError, printable
from extender.policy.model import Preemption
from extender.sources import snapshot
from extender.sources.api import Api, ApiError, connect, path_of
from extender.sources.clock import Clock
from extender.sources.owners import OwnerReflector
from extender.sources.reflector import metadata
from extender.sources.watch import Watcher
from extender.tools.specs import Specs

TIMEOUT = 30  # seconds, for one small read. Ample for a busy API server, and a person is waiting


class ObjectName(NamedTuple):
    """A pod, or an object of the group `apps`."""

    namespace: str
    kind: str
    name: str

    def is_of(self, kind: str, raw: Any) -> bool:
        own = metadata(raw, "namespace") or "default", kind.lower(), metadata(raw, "name")
        return own == (self.namespace, self.kind.lower(), self.name)


class ClusterState(NamedTuple):
    """A cluster at one moment, with the object that was asked about."""

    cluster: Cluster
    specs: Specs
    wanted: Any  # its JSON; None if there was none, or it was not found
    priority_classes: list[Any]  # their JSON
    now: float
    notes: Sequence[str] = ()  # on what could not be read

    def pending_pod(self, wanted: ObjectName) -> Incoming:
        name = f"{wanted.namespace}/{wanted.name}"
        if self.wanted is None:
            pending = self.cluster.pending.records.values()
            namesakes = (pod.full_name for pod in pending if pod.name == wanted.name)
            guesses = (f"Did you mean {each}?" for each in namesakes)
            advice = next(guesses, "If it was evicted, use --evicted. For a workload, give --replicas.")
            raise InputError(" ".join([f"there is no pod {name}.", advice, *self.notes]))
        incoming = read_incoming(self.wanted)
        if incoming.pod.node or incoming.pod.finished:
            state = f"is on {incoming.pod.node} already" if incoming.pod.node else "has finished"
            raise InputError(f"{name} {state}. To explain a new pod like it, give its manifest with -f")
        return incoming


def from_snapshot(path: Path, wanted: ObjectName | None) -> ClusterState:
    specs, classes, asked = Specs(), [], []

    def note(found: snapshot.Found) -> None:
        if found.kind.lower() == "pod":
            specs.add(pod_uid(found.raw["metadata"]), found.raw)
        elif found.kind.lower() == "priorityclass":
            classes.append(found.raw)
        if wanted and wanted.is_of(found.kind, found.raw):
            asked.append(found.raw)

    records = snapshot.load(path, note)
    with naming(path):
        cluster, saved = Cluster(records), snapshot.saved_at(path)
    return ClusterState(cluster, specs, next(iter(asked), None), classes, saved, list(snapshot.gaps(records)))


async def from_cluster(
    kubeconfig: Path | None, wanted: ObjectName | None, policy: Preemption, *, scoring: bool = False
) -> ClusterState:
    """scoring: also read what only the scheduler's scorers need."""
    api, cluster, clock = await connect(kubeconfig), Cluster(), Clock()
    specs = Specs()
    api.on_date = clock.observe
    try:
        watcher = Watcher(api, cluster, on_pod=specs.add)
        if scoring:
            watcher.want_scoring()
        await watcher.list_once()
        notes = [note async for note in _list_owners(api, cluster, policy)]
        async with asyncio.timeout(TIMEOUT):
            raw = await _get(api, wanted) if wanted else None
            classes = [] if wanted and wanted.kind == "Pod" else await _priority_classes(api)
        return ClusterState(cluster, specs, raw, classes, clock.wall(), notes)
    except (ApiError, aiohttp.ClientError, OSError, ValueError) as error:
        raise InputError(f"cannot read the cluster: {str(error) or 'it timed out'}") from None
    finally:
        await api.close()


async def _list_owners(api: Api, cluster: Cluster, policy: Preemption) -> AsyncIterator[str]:
    """Yield a note for each kind that cannot be listed. As in the server, its pods are then protected."""
    for kind in sorted(policy.owner_kinds()):
        reflector = OwnerReflector(api, cluster, kind)
        try:
            await reflector.list_once()
            failure = reflector.refusal
        except ApiError as error:
            failure = error
        if failure:
            yield printable(f"No {kind.kind} could be listed with your credentials: {failure}")


async def _get(api: Api, wanted: ObjectName) -> Any:
    if wanted.kind == "Pod":
        return await api.pod(wanted.namespace, wanted.name)
    path = path_of("apps/v1", wanted.namespace, f"{wanted.kind.lower()}s", wanted.name)
    return await _unless_forbidden(api.get(path))


async def _priority_classes(api: Api) -> list[Any]:
    return await _unless_forbidden(api.items("scheduling.k8s.io/v1", "priorityclasses")) or []


async def _unless_forbidden(call: Awaitable[Any]) -> Any:
    """For what the scheduler's own role cannot read, and the pods can often stand in for."""
    try:
        return await call
    except ApiError as error:
        if error.status != 403:
            raise
        return None
