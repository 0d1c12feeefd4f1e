"""The objects of tenants who go as far as the API server lets them. None matches another tenant's pod."""

from collections.abc import Callable, Iterator

from loadtests import objects
from loadtests.objects import Object

NAMESPACE = "large"


def _pod(number: int, metadata: Object, spec: Object) -> Object:
    name = f"large-{number}"
    metadata = {"name": name, "namespace": NAMESPACE, "uid": objects.uid(name), **metadata}
    spec = {"containers": [{"name": "main", "image": "none"}], "priority": 0, **spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _annotations(hosts: list[str], scale: float) -> Iterator[Object]:
    """Keys and values may have 256 KiB in all."""
    for i in range(int(120 * scale)):
        annotations = {f"{i:02x}{key:04x}": "x" for key in range(30_000)}
        yield _pod(i, {"annotations": annotations}, {"schedulingGates": [{"name": "example.com/wait"}]})


def _labels(hosts: list[str], scale: float) -> Iterator[Object]:
    for i in range(int(120 * scale)):
        labels = {f"{i:02x}{key:04x}": "x" for key in range(30_000)}
        yield _pod(i, {"labels": labels}, {"nodeName": hosts[i % len(hosts)]})


def _terms(hosts: list[str], scale: float) -> Iterator[Object]:
    """They reach every namespace. A third need no label to be there, so no index can rule them out."""
    for i in range(int(100 * scale)):
        terms = [
            {
                "labelSelector": {"matchExpressions": _expressions(f"key-{i}-{number}")[number % 3]},
                "namespaceSelector": {},
                "topologyKey": objects.HOST,
            }
            for number in range(500)
        ]
        affinity = {"podAntiAffinity": {objects.REQUIRED: terms}}
        yield _pod(i, {}, {"nodeName": hosts[i % len(hosts)], "affinity": affinity})


def _expressions(key: str) -> list[list[Object]]:
    return [
        [{"key": key, "operator": "In", "values": ["x"]}],
        [{"key": key, "operator": "Exists"}],
        [{"key": key, "operator": "DoesNotExist"}, {"key": "app", "operator": "DoesNotExist"}],
    ]


def _budgets(hosts: list[str], scale: float) -> Iterator[Object]:
    for i in range(int(300 * scale)):
        yield _pod(i, {"labels": {"app": "large", "index": str(i)}}, {"nodeName": hosts[i % len(hosts)]})
    for i in range(int(1500 * scale)):
        yield {
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {"name": f"large-{i}", "namespace": NAMESPACE},
            "spec": {"selector": {"matchLabels": {"app": "large"}}},
            "status": {"disruptionsAllowed": 1},
        }


# Each takes the nodes' names, and the share of its objects to make.
TENANTS: dict[str, Callable[[list[str], float], Iterator[Object]]] = {
    "annotations": _annotations,
    "labels": _labels,
    "anti-affinity": _terms,
    "PDBs": _budgets,
}
