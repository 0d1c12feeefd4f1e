"""NodeVolumeLimits: how many volumes of one CSI driver a node can have."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from extender.cache.storage import ints
from extender.cache.volumes import Attached
from extender.kube.pod import Pod
from extender.model.fit.need import Attempt, Need
from scoring.arrays import Ints

ATTACH_LIMIT = "attach-limit"
_MESSAGE = "node(s) exceed max volume count"
_NO_LIMIT = 2**31


class _Driver(NamedTuple):
    """One driver of the incoming pod's volumes, on N nodes."""

    name: str
    wanted: set[Attached]
    limits: Ints  # (N,)
    attachments: defaultdict[int, set[Attached]]  # by the node's position


def attach_limits(attempt: Attempt) -> Iterator[Need]:
    """A volume that several pods share is freed only if all of them go, so none is said to give it."""
    pods = attempt.cluster.pods
    for driver in _drivers(attempt):
        rows, bounds = pods.on_nodes(attempt.nodes)
        counts = pods.facts["volumes"][rows]
        nominated: defaultdict[int, list[Pod]] = defaultdict(list)
        for i, other in attempt.ahead:
            nominated[i].append(other)
        # Most nodes are under the limit even if every volume on them is distinct, and of this driver.
        most = np.diff(np.append(0, np.cumsum(counts))[bounds]) + len(driver.wanted)
        most[list(driver.attachments)] += ints(map(len, driver.attachments.values()))
        most[list(nominated)] = _NO_LIMIT

        short, gives = np.zeros(len(most), np.int64), np.zeros(len(pods.serials), np.int64)
        for i in np.flatnonzero(most > driver.limits).tolist():
            if _adds_none(attempt, driver, i):
                continue
            here = slice(bounds[i], bounds[i + 1])
            users = rows[here][counts[here] > 0].tolist()
            held = [
                _of(attempt, driver, pod) for pod in chain(map(pods.records.__getitem__, users), nominated[i])
            ]
            holders = Counter(chain.from_iterable(held))
            lingering = driver.attachments[i] - holders.keys()
            short[i] = len(holders.keys() | driver.wanted) + len(lingering) - driver.limits[i]
            gives[users] = [sum(holders[v] == 1 for v in own - driver.wanted) for own in held[: len(users)]]
        yield Need(f"{ATTACH_LIMIT}/{driver.name}", _MESSAGE, short, gives.take)


def attachments(attempt: Attempt) -> Iterator[Need]:
    """From 1.32, a victim's volume counts for as long as its VolumeAttachment does, so no eviction helps."""
    for driver in _drivers(attempt):
        counts = np.full(len(attempt.nodes), len(driver.wanted))
        counts[list(driver.attachments)] = [len(each | driver.wanted) for each in driver.attachments.values()]
        for i in np.flatnonzero(counts > driver.limits).tolist():
            if _adds_none(attempt, driver, i):
                counts[i] = 0
        yield Need(ATTACH_LIMIT, _MESSAGE, counts - driver.limits)


def _drivers(attempt: Attempt) -> Iterator[_Driver]:
    """Yield the drivers of the pod's volumes that have a limit on some node."""
    nodes, volumes = attempt.cluster.nodes, attempt.cluster.volumes
    wanted = volumes.attached_by(attempt.incoming.pod)
    position = {nodes.names.key(row): i for i, row in enumerate(attempt.nodes.tolist())} if wanted else {}
    for name in sorted({driver for driver, _ in wanted}):
        csi_nodes = map(volumes.csi_nodes.get, position)
        limits = ints(each.limits.get(name, _NO_LIMIT) if each else _NO_LIMIT for each in csi_nodes)
        if (limits < _NO_LIMIT).any():
            attached: defaultdict[int, set[Attached]] = defaultdict(set)
            for _, node, volume_name in volumes.attachments.values():
                if (
                    node in position
                    and (volume := volumes.volumes.get(volume_name))
                    and volume.driver == name
                    and not volume.in_tree  # which counts only while a pod has it
                ):
                    attached[position[node]].add((name, volume.handle))
            yield _Driver(name, {each for each in wanted if each[0] == name}, limits, attached)


def _adds_none(attempt: Attempt, driver: _Driver, i: int) -> bool:
    """True if pods that stay on this node have all the pod's volumes. It then passes even over the limit."""
    pods = attempt.cluster.pods
    rows, _ = pods.on_nodes(attempt.nodes[i : i + 1])
    missing = set(driver.wanted)
    for other in map(pods.records.__getitem__, rows[pods.facts["volumes"][rows] > 0].tolist()):
        if not attempt.preempting or other.priority >= attempt.incoming.pod.priority:
            missing -= _of(attempt, driver, other)
    return not missing


def _of(attempt: Attempt, driver: _Driver, pod: Pod) -> set[Attached]:
    return {each for each in attempt.cluster.volumes.attached_by(pod) if each[0] == driver.name}
