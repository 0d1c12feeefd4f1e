"""Deployments with spread or anti-affinity that scale up in a full cluster, on the real control plane."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import NamedTuple

from extender.kube.schema import timestamp
from loadtests.objects import HOST, REQUIRED, ZONE, Object
from loadtests.rig.control_plane import ControlPlane
from loadtests.rig.kubelets import Kubelets

CORES = 12  # of a node, each taken by one pod of the filler
REPLICA_CORES = 4
GRACE = 3  # seconds


class Burst(NamedTuple):
    nodes_by_zone: tuple[int, ...] = (8, 8, 8)
    deployments: int = 1
    replicas: int = 30  # of each
    spread: tuple[str, ...] = (ZONE,)  # topology keys, each with a maxSkew of 1
    apart: str = ""  # the topology key of a required anti-affinity term
    together: str = ""  # and of a required affinity term

    @property
    def placeable(self) -> int:
        return self.deployments * (len(self.nodes_by_zone) if self.apart else self.replicas)

    @property
    def fewest_victims(self) -> int:
        return self.placeable * REPLICA_CORES


BURSTS = {
    "zone spread": Burst(),
    "zone and host spread": Burst(spread=(ZONE, HOST)),
    "zone anti-affinity": Burst((2,) * 12, replicas=15, spread=(), apart=ZONE),
    "zone affinity": Burst(replicas=12, spread=(), together=ZONE),
    "two Deployments": Burst(deployments=2, replicas=15),
    "unequal zones": Burst((12, 8, 4)),
}


class Result(NamedTuple):
    evicted: int
    bound: int
    seconds: float  # until the last replica was bound, or until it was given up


def run(plane: ControlPlane, burst: Burst, scheduler: AbstractContextManager[object], limit: float) -> Result:
    """Fill the cluster, start the scheduler, and scale up. Victims come back through their ReplicaSet."""
    api = plane.api
    with _filled(plane, burst), Kubelets(api).running() as kubelets, scheduler:
        with api.bindings("role=burst", seconds=limit) as bindings:
            started, bound = time.monotonic(), 0
            api.create(*(_deployment(burst, f"web-{i}") for i in range(burst.deployments)))
            with suppress(StopIteration):
                while bound < burst.placeable and next(bindings):
                    bound += 1
            seconds = time.monotonic() - started
        time.sleep(1)  # for evictions that were under way
        return Result(len(kubelets.evicted), bound, seconds)


@contextmanager
def _filled(plane: ControlPlane, burst: Burst) -> Iterator[None]:
    zones = [f"zone-{i}" for i, count in enumerate(burst.nodes_by_zone) for _ in range(count)]
    filler = _replica_set("filler", "filler", len(zones) * CORES, cores=1, priority=0)
    template, objects = filler["spec"]["template"], []
    for i, zone in enumerate(zones):
        metadata = {"name": f"node-{i}", "labels": {HOST: f"node-{i}", ZONE: zone}}
        objects.append(
            {"kind": "Node", "metadata": metadata, "status": {"allocatable": {"cpu": CORES, "pods": 110}}}
        )
        objects += [
            {
                "kind": "Pod",
                "metadata": template["metadata"] | {"name": f"filler-{i}-{j}", "namespace": "default"},
                "spec": template["spec"] | {"nodeName": f"node-{i}"},
                "status": {"phase": "Running", "startTime": timestamp(time.time() - 3600 - i * CORES - j)},
            }
            for j in range(CORES)
        ]
    try:
        plane.api.create(*objects, filler)
        with plane.controllers("replicaset"):
            plane.api.wait_until_adopted(filler)
            yield
    finally:
        plane.api.clear("ReplicaSet", "Pod", "Node")


def _deployment(burst: Burst, name: str) -> Object:
    """A Deployment scales through its ReplicaSet, which is all that the scheduler sees of it."""
    workload = _replica_set(name, "burst", burst.replicas, REPLICA_CORES, priority=1000)
    own = {"labelSelector": {"matchLabels": {"app": name}}}
    terms = {"podAntiAffinity": burst.apart, "podAffinity": burst.together}
    workload["spec"]["template"]["spec"] |= {
        "topologySpreadConstraints": [
            own | {"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
            for key in burst.spread
        ],
        "affinity": {side: {REQUIRED: [own | {"topologyKey": key}]} for side, key in terms.items() if key},
    }
    return workload


def _replica_set(name: str, role: str, replicas: int, cores: int, priority: int) -> Object:
    labels = {"app": name, "role": role}
    container = {"name": "main", "image": "none", "resources": {"requests": {"cpu": cores}}}
    spec = {"containers": [container], "priority": priority, "terminationGracePeriodSeconds": GRACE}
    return {
        "kind": "ReplicaSet",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": spec},
        },
    }
