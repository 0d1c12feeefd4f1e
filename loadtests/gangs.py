"""Gangs that arrive in a cluster full of Jobs and gangs, on the real scheduler and Job controller."""

import math
import random
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import count, islice
from typing import NamedTuple

from extender.kube.schema import timestamp
from loadtests.objects import HOST, Object
from loadtests.rig.control_plane import ControlPlane
from loadtests.rig.kubelets import Kubelets
from loadtests.rig.processes import wait_for

NODES, CORES = 160, 8
GRACE = 3  # seconds
POOL = "example.com/pool"
GANG = "kueue.x-k8s.io/pod-group-name"
SIZE = "kueue.x-k8s.io/pod-group-total-count"
SMALL_POOL = 12  # nodes, of which some hold pods that no gang outranks
OUTRANKING = 0.2  # the share of the nodes that hold those
AGES = 5 * 60, 12 * 3600  # seconds; drawn evenly on a log scale
GIVEN_UP_AFTER = 60  # seconds, for a gang that could start
WATCHED_FOR = 3  # seconds, for one that cannot, from when its last pod is tried


class Arrival(NamedTuple):
    size: int  # pods, each of which needs a whole node
    can_start: bool = True  # if not, it is tied to the small pool


ARRIVALS = (*map(Arrival, (2, 4, 8, 16, 32, 64)), Arrival(SMALL_POOL, can_start=False))


class Result(NamedTuple):
    arrival: Arrival
    evicted: int
    core_hours_lost: float  # with the other members of each victim's gang
    seconds: float  # until its last pod was bound; infinite if that never was


class Running(NamedTuple):
    name: str
    node: str
    cores: int
    age: float  # seconds
    gang: str = ""
    priority: int = 0


def running_pods(seed: int) -> list[Running]:
    """Half of the work that can be preempted is in gangs of 2 to 16 pods. Pods have 2, 4 or 8 cores."""
    rng = random.Random(seed)
    nodes = [f"node-{i}" for i in range(NODES)]
    kept = {nodes[0], *rng.sample(nodes, round(OUTRANKING * NODES))}
    pods = [Running(f"kept-{node}", node, CORES, AGES[1], priority=10_000) for node in sorted(kept)]
    free = {node: CORES for node in nodes if node not in kept}
    cores_in_gangs = cores_alone = 0
    for number in count():
        if not any(free.values()):
            return pods
        is_gang = cores_in_gangs < cores_alone
        cores = rng.choice([4, 8, 8] if is_gang else [2, 4, 8])
        roomy = [node for node, left in free.items() if left >= cores]
        if not roomy:
            cores, is_gang, roomy = 2, False, [node for node, left in free.items() if left]
        hosts = rng.sample(roomy, min(len(roomy), rng.choice([2, 4, 8, 16]) if is_gang else 1))
        age = math.exp(rng.uniform(*map(math.log, AGES)))
        for i, node in enumerate(hosts):
            free[node] -= cores
            # Members start within a minute of each other, as their images arrive.
            pods.append(
                Running(f"job-{number}-{i}", node, cores, age - rng.uniform(0, 60), f"job-{number}" * is_gang)
            )
        cores_in_gangs += cores * len(hosts) * is_gang
        cores_alone += cores * len(hosts) * (not is_gang)
    return pods


def run(
    plane: ControlPlane, seed: int, arrivals: tuple[Arrival, ...], scheduler: AbstractContextManager[object]
) -> Iterator[Result]:
    """Each gang finds the same cluster: after it, its victims are put back as they were."""
    api = plane.api
    pods = {each.name: each for each in running_pods(seed)}
    api.create(*map(_node, range(NODES)), *map(_pod, pods.values()))
    try:
        with plane.controllers("job"), Kubelets(api).running() as kubelets, scheduler:
            for number, arrival in enumerate(arrivals):
                seconds = _arrive(plane, f"gang-{seed}-{number}", arrival)
                victims = [pods[each["metadata"]["name"]] for each in kubelets.evicted.values()]
                kubelets.evicted.clear()
                gangs = {victim.gang for victim in victims} - {""}
                stopped = (pod for pod in pods.values() if pod in victims or pod.gang in gangs)
                yield Result(
                    arrival, len(victims), sum(pod.cores * pod.age for pod in stopped) / 3600, seconds
                )
                api.delete_each(map(_pod, victims))
                api.create(*map(_pod, victims))
    finally:
        api.clear("Pod", "Node")


def _arrive(plane: ControlPlane, name: str, arrival: Arrival) -> float:
    """Create the gang, and delete it once it runs or has been watched. Return the seconds that it took."""
    api = plane.api
    job = _job(name, arrival)

    def members() -> list[Object]:
        return [each for each in api.all("Pod") if each["metadata"].get("labels", {}).get(GANG) == name]

    with api.bindings(f"{GANG}={name}", seconds=GIVEN_UP_AFTER) as bindings:
        started = time.monotonic()
        api.create(job)
        bound = len(list(islice(bindings, arrival.size))) if arrival.can_start else 0
        seconds = time.monotonic() - started if bound == arrival.size else math.inf
    if not arrival.can_start:
        wait_for(
            lambda: sum(bool(each["status"].get("conditions")) for each in members()) == arrival.size,
            "its pods",
        )
        time.sleep(WATCHED_FOR)

    def is_gone() -> bool:
        """No garbage collector runs, so finalizers are removed here."""
        left = [*filter(None, [api.get(job)]), *members()]
        api.delete_each(left)
        for each in left:
            api.patch(each, {"metadata": {"finalizers": None}}, tolerate=(404,))
        return not left

    wait_for(is_gone, "the gang to go")
    return seconds


def _node(number: int) -> Object:
    labels = {HOST: f"node-{number}", POOL: "small" if number < SMALL_POOL else "large"}
    status = {"allocatable": {"cpu": CORES, "pods": 110}}
    return {"kind": "Node", "metadata": {"name": f"node-{number}", "labels": labels}, "status": status}


def _spec(cores: int, priority: int) -> Object:
    container = {"name": "main", "image": "none", "resources": {"requests": {"cpu": cores}}}
    return {
        "containers": [container],
        "priority": priority,
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": GRACE,
    }


def _pod(pod: Running) -> Object:
    return {
        "kind": "Pod",
        "metadata": {
            "name": pod.name,
            "namespace": "default",
            "labels": {GANG: pod.gang} if pod.gang else {},
        },
        "spec": _spec(pod.cores, pod.priority) | {"nodeName": pod.node},
        "status": {"phase": "Running", "startTime": timestamp(time.time() - pod.age)},
    }


def _job(name: str, arrival: Arrival) -> Object:
    template = {
        "metadata": {"labels": {GANG: name}, "annotations": {SIZE: str(arrival.size)}},
        "spec": _spec(CORES, 1000) | ({} if arrival.can_start else {"nodeSelector": {POOL: "small"}}),
    }
    spec = {
        "parallelism": arrival.size,
        "completions": arrival.size,
        "completionMode": "Indexed",
        "template": template,
    }
    return {"kind": "Job", "metadata": {"name": name, "namespace": "default"}, "spec": spec}
