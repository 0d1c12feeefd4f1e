"""Reading a container's file from the ConfigMap that is mounted there."""

import base64
from collections.abc import Iterator
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from extender.sources.api import path_of
from extender.tools.sidecar.replicas import Replica
from extender.tools.sidecar.session import RemoteError, Session, trying_to


class Mounted(NamedTuple):
    """The content of a file that a container reads, and where it came from."""

    data: bytes
    source: str  # for a message
    follows_edits: bool = True  # a subPath mount does not
    written: float | None = None  # when the ConfigMap's data was last written, if it holds no other file


def volume_of(replica: Replica, container: str, path: str) -> tuple[Any, Any, PurePosixPath]:
    """Return the mount and the volume that hold a path (both empty for the image), and the path inside."""
    found = replica.container(container)
    file = PurePosixPath(found.get("workingDir", "/"), path)
    mounts = [each for each in found.get("volumeMounts", ()) if file.is_relative_to(each["mountPath"])]
    if not mounts:
        return {}, {}, file
    mount = max(mounts, key=lambda each: len(each["mountPath"]))
    volume = next(each for each in replica.pod["spec"]["volumes"] if each["name"] == mount["name"])
    return mount, volume, PurePosixPath(mount.get("subPath", ""), file.relative_to(mount["mountPath"]))


async def read(session: Session, replica: Replica, container: str, path: str) -> Mounted:
    """Read a container's file from its ConfigMap. Raises RemoteError if none holds it."""
    mount, volume, inside = volume_of(replica, container, path)
    for name, key in _candidates(volume, str(inside)):
        with trying_to(f"read the ConfigMap {replica.namespace}/{name}"):
            found = await session.get(path_of("v1", replica.namespace, "configmaps", name))
        files = {key: base64.b64decode(text) for key, text in found.get("binaryData", {}).items()}
        files |= {key: text.encode() for key, text in found.get("data", {}).items()}
        if key in files:
            source = f"{key} in the ConfigMap {replica.namespace}/{name}"
            written = _written(found) if len(files) == 1 else None
            return Mounted(files[key], source, "subPath" not in mount, written)
    if "hostPath" in volume:
        on_host = PurePosixPath(volume["hostPath"]["path"], inside)
        raise RemoteError(f"it is the file {on_host} on the node {replica.pod['spec'].get('nodeName')}")
    raise RemoteError(f"no ConfigMap of the pod {replica.full_name} holds {path}")


def _candidates(volume: Any, inside: str) -> Iterator[tuple[str, str]]:
    """Yield each ConfigMap that could hold the file, and the file's key there."""
    for source in (volume, *volume.get("projected", {}).get("sources", ())):
        if found := source.get("configMap"):
            for item in found.get("items") or [{"key": inside, "path": inside}]:
                if item["path"] == inside:
                    yield found["name"], item["key"]


def _written(config_map: Any) -> float | None:
    writes = config_map["metadata"].get("managedFields", ())
    times = (each["time"] for each in writes if "time" in each and "f:data" in each.get("fieldsV1", {}))
    return max((datetime.fromisoformat(time).timestamp() for time in times), default=None)
