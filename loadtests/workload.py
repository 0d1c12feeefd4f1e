"""A seeded cluster, and the right answers on it. Run it to write the cluster as a snapshot.

Apps have 50 replicas. A fifth of them require host anti-affinity among those, and three tenths prefer it.
"""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import orjson
import typer

from extender.tools.loadtest import plan
from loadtests import objects
from loadtests.objects import HOST, PREFERRED, REQUIRED, Object

REPLICAS, TEAMS, ZONES = 50, 20, 5
CAPACITY_TYPE = "example.com/capacity-type"
SPARE_CORES = 2  # on each node, or up to one more
PREEMPTOR_CORES = 5  # so it fits on no node, and needs a few victims on each
PREEMPTOR_PRIORITY = 10_000
DEFAULT_NODES, DEFAULT_PODS = 500, 15_000


class App(NamedTuple):
    name: str
    namespace: str
    anti_affinity: str  # REQUIRED, PREFERRED or empty
    millicores: int
    mebibytes: int
    priority: int
    hosts: frozenset[str]  # of its running replicas
    prefers_spot: bool = False


class Running(NamedTuple):
    name: str
    app: App
    started: int


class Workload:
    def __init__(
        self,
        nodes: int,
        pods: int,
        seed: int = 0,
        *,
        affinity: bool = True,
        unique_labels: bool = False,
        bare: bool = False,
        budgets: bool = True,
        volumes: bool = False,
        realistic: bool = False,
        spare_cores: int = SPARE_CORES,
    ) -> None:
        """unique_labels: each pod has a label of its own, as those of a StatefulSet do.

        bare: pods have only what scheduling needs.

        volumes: the running pods of every tenth app have one each.

        realistic: apps have ReplicaSets, so default spreading applies. A fifth of them prefer spot nodes,
        which are three in ten. One node in 50 has Cluster Autoscaler's PreferNoSchedule taint.
        """
        self._realistic = realistic
        rng, self._unique_labels, self._bare = random.Random(seed), unique_labels, bare
        self._budgets, self._volumes, self._spare_cores = budgets, volumes, spare_cores
        # As long as a cloud provider's.
        self.names = [
            f"ip-10-{i // 250}-{i % 250}-{rng.randrange(250)}.region-1.internal" for i in range(nodes)
        ]
        self.on_node: dict[str, list[Running]] = {name: [] for name in self.names}
        self.apps: list[App] = []
        free: list[str] = []
        for first in range(0, pods, replicas := min(REPLICAS, nodes)):
            number, count = len(self.apps), min(replicas, pods - first)
            if len(free) < count:  # every node gets a pod before any gets another
                free = rng.sample(self.names, nodes)
            hosts = [free.pop() for _ in range(count)]
            kind = (REQUIRED, "", PREFERRED, "", PREFERRED, REQUIRED, "", PREFERRED, "", "")[
                number % 10
            ] * affinity
            size = 50 * rng.randint(1, 20), 64 * rng.randint(1, 16), rng.choice([0, 0, 100, 1000])
            prefers_spot = realistic and (number + number // 10) % 5 == 0  # so, apps of every kind
            app = App(f"app-{number}", f"team-{number % TEAMS}", kind, *size, frozenset(hosts), prefers_spot)
            self.apps.append(app)
            for i, host in enumerate(hosts):
                self.on_node[host].append(Running(f"{app.name}-{i}", app, rng.randrange(10**7)))

    def everything(self) -> Iterator[Object]:
        for team in range(TEAMS):
            yield objects.namespace(f"team-{team}")
        yield from map(self.node, range(len(self.names)))
        for i, app in enumerate(self.apps[::3] if self._budgets else ()):
            yield objects.budget(app.name, app.namespace, i % 3)
        yield from map(objects.csi_node, self.names if self._volumes else ())
        for app in self.apps if self._realistic else ():
            yield objects.replica_set(self.replica(app, app.name))
        zones = {name: f"zone-{i % ZONES}" for i, name in enumerate(self.names)}
        # In the order of a list from the API server.
        placed = [(pod, host) for host, pods in self.on_node.items() for pod in pods]
        for pod, host in sorted(placed, key=lambda each: (each[0].app.namespace, each[0].name)):
            running = self.running(pod, host)
            if self._volumes and pod.app.name.endswith("0"):
                claim = {"name": "data", "persistentVolumeClaim": {"claimName": pod.name}}
                running["spec"]["volumes"] = [*running["spec"].get("volumes", ()), claim]
                yield from objects.storage(pod.name, pod.app.namespace, host, zones[host])
            yield running

    def node(self, number: int) -> Object:
        name = self.names[number]
        cores = (self._used(name) + self.free(name)) // 1000
        node = objects.node(name, f"zone-{number % ZONES}", cores, max(110, len(self.on_node[name]) + 20))
        if self._realistic:
            node["metadata"]["labels"][CAPACITY_TYPE] = "spot" if self.is_spot(number) else "on-demand"
        if self.is_tainted(number):
            taint = {"key": "DeletionCandidateOfClusterAutoscaler", "value": str(objects.EPOCH + number)}
            node["spec"]["taints"] = [taint | {"effect": "PreferNoSchedule"}]
        return node

    def is_spot(self, number: int) -> bool:
        return self._realistic and number // ZONES % 10 < 3

    def is_tainted(self, number: int) -> bool:
        return self._realistic and number % 350 % 51 == 1  # 7 in 350, of every zone and capacity type

    def free(self, host: str) -> int:
        """Millicores."""
        return 1000 * self._spare_cores + -self._used(host) % 1000

    def replica(self, app: App, name: str) -> Object:
        """A pending pod."""
        term = {"labelSelector": {"matchLabels": {"app": app.name}}, "topologyKey": HOST}
        spec: Object = {"priority": app.priority}
        if app.anti_affinity:
            item = term if app.anti_affinity == REQUIRED else {"weight": 100, "podAffinityTerm": term}
            spec["affinity"] = {"podAntiAffinity": {app.anti_affinity: [item]}}
        if app.prefers_spot:
            spot = {"matchExpressions": [{"key": CAPACITY_TYPE, "operator": "In", "values": ["spot"]}]}
            preferred = {PREFERRED: [{"weight": 50, "preference": spot}]}
            spec.setdefault("affinity", {})["nodeAffinity"] = preferred
        labels = {"app": app.name, "team": app.namespace, "pod-template-hash": objects.digest(app.name)[:10]}
        own = {"statefulset.kubernetes.io/pod-name": name} if self._unique_labels else {}
        requests = {"cpu": f"{app.millicores}m", "memory": f"{app.mebibytes}Mi"}
        pod = objects.pod(name, app.namespace, labels | own, spec, requests)
        return objects.bare(pod) if self._bare else pod

    def running(self, pod: Running, host: str) -> Object:
        pending = self.replica(pod.app, pod.name)
        if self._bare:
            status = {"phase": "Running", "startTime": objects.timestamp(pod.started)}
            return pending | {"spec": pending["spec"] | {"nodeName": host}, "status": status}
        return objects.running(pending, host, pod.started)

    def preemptor(self, name: str) -> Object:
        app = App("urgent", "team-0", "", 1000 * PREEMPTOR_CORES, 64, PREEMPTOR_PRIORITY, frozenset())
        return self.replica(app, name)

    def sample(self, app: App, rng: random.Random, size: int) -> plan.Sample:
        """Some nodes, with the right answers for a new replica under the default policy."""
        names = plan.window(self.names, rng.randrange(len(self.names)), size)
        taken = app.hosts.intersection(names)
        failing = taken if app.anti_affinity == REQUIRED else frozenset[str]()
        is_ranked = app.anti_affinity == PREFERRED and 0 < len(taken) < len(names)
        return plan.Sample(
            names, failing, [10 * (is_ranked and name not in taken) for name in names if name not in failing]
        )

    def load_plan(self) -> plan.Plan:
        """For a server with any scorer. Every node is on offer."""
        rng, size = random.Random(0), plan.sample_size(len(self.names))
        apps = [
            plan.App(
                self.replica(app, app.name),
                [self.sample(app, rng, size)._replace(scores=None) for _ in range(4)],
            )
            for app in self.apps
        ]
        victims = {name: [objects.uid(pod.name) for pod in self.stock_victims(name)] for name in self.names}
        offer = {name: uids for name, uids in victims.items() if uids}
        urgent = plan.Preemptor(
            self.preemptor("urgent"), PREEMPTOR_PRIORITY, {"cpu": 1000 * PREEMPTOR_CORES}, offer
        )
        running = {
            objects.uid(pod.name): plan.Running(host, pod.app.priority, {"cpu": pod.app.millicores})
            for host, pods in self.on_node.items()
            for pod in pods
        }
        free = {name: {"cpu": self.free(name)} for name in self.names}
        nodes = {name: orjson.dumps(self.node(number)) for number, name in enumerate(self.names)}
        return plan.Plan(apps, [urgent] if offer else [], running, free, nodes)

    def makes_room(self, host: str, victims: Sequence[Running]) -> bool:
        return self.free(host) + sum(pod.app.millicores for pod in victims) >= 1000 * PREEMPTOR_CORES

    def stock_victims(self, host: str) -> list[Running]:
        """Much as the scheduler would offer them for the preemptor; none if no set makes room."""
        victims = sorted(self.on_node[host], key=lambda pod: (-pod.app.priority, pod.started))
        for pod in list(victims):
            if self.makes_room(host, rest := [other for other in victims if other is not pod]):
                victims = rest
        return victims if self.makes_room(host, victims) else []

    def write(self, path: Path) -> None:
        with path.open("wb") as file:
            file.write(b'{"apiVersion":"v1","kind":"List","items":[\n')
            for i, each in enumerate(self.everything()):
                file.write(b",\n" * bool(i) + orjson.dumps(each))
            file.write(b"\n]}\n")

    def _used(self, host: str) -> int:
        return sum(pod.app.millicores for pod in self.on_node[host])


def main(
    path: Path,
    nodes: Annotated[int, typer.Option(min=1)] = DEFAULT_NODES,
    pods: Annotated[int, typer.Option(min=1)] = DEFAULT_PODS,
    seed: int = 0,
    unique_labels: bool = False,
) -> None:
    """Write a generated cluster to PATH, for `reprieve serve --snapshot`."""
    Workload(nodes, pods, seed, unique_labels=unique_labels).write(path)


if __name__ == "__main__":
    typer.run(main)
