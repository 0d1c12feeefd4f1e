"""The scheduler's calls on a generated cluster, each with a check of its reply."""

import random
import uuid
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import orjson

from loadtests.objects import Object, uid
from loadtests.workload import App, Workload


class Call(NamedTuple):
    verb: str
    body: bytes
    is_right: Callable[[Any], bool]


def sample_size(nodes: int) -> int:
    """How many feasible nodes the scheduler stops at, by default."""
    return min(nodes, max(100, nodes * max(5, 50 - nodes // 125) // 100))


class Calls:
    """whole: with nodeCacheCapable false, the scheduler sends objects and not names."""

    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self._numbers = {name: number for number, name in enumerate(workload.names)}
        # Encoded once, so that the load generator is not the bottleneck.
        self._node = cache(lambda name: orjson.Fragment(orjson.dumps(workload.node(self._numbers[name]))))
        self._offer = cache(self._make_offer)

    def sample(self, rng: random.Random, size: int) -> list[str]:
        names, start = self.workload.names, rng.randrange(len(self.workload.names))
        return (names[start:] + names[:start])[:size]

    def replica(self, app: App) -> Object:
        return self.workload.replica(app, f"{app.name}-{uuid.uuid4().hex[:12]}")

    def filter(self, app: App, pod: Object, names: list[str], *, whole: bool = False) -> Call:
        feasible = self.workload.feasible(app, names)

        def is_right(reply: Any) -> bool:
            passed = (
                [each["metadata"]["name"] for each in reply["Nodes"]["items"]]
                if whole
                else reply["NodeNames"]
            )
            failed = set(names).difference(feasible) if len(feasible) < len(names) else set()
            return passed == feasible and reply["FailedNodes"].keys() == failed and not reply["Error"]

        return Call("filter", self._about_nodes(pod, names, whole), is_right)

    def offload_filter(self, app: App, pod: Object, names: list[str]) -> Call:
        """With no other pod assumed. It may leave out all but 100 of the feasible nodes."""
        feasible = self.workload.feasible(app, names)

        def is_right(reply: Any) -> bool:
            passed = reply["NodeNames"]
            return len(passed) >= min(100, len(feasible)) and set(feasible).issuperset(passed)

        return Call("offload/filter", self._about_nodes(pod, names, False), is_right)

    def prioritize(self, app: App, pod: Object, names: list[str], *, whole: bool = False) -> Call:
        def is_right(reply: Any) -> bool:
            scores = {each["Host"]: each["Score"] for each in reply}
            return scores == dict(zip(names, self.workload.scores(app, names), strict=True))

        return Call("prioritize", self._about_nodes(pod, names, whole), is_right)

    def preempt(self, names: list[str], *, whole: bool = False) -> Call:
        """For a new preemptor. An empty reply is right too: earlier ones may be holding all the room."""
        offer = {name: victims for name in names if (victims := self._offer(name, whole))}
        pod = self.workload.preemptor(f"urgent-{uuid.uuid4().hex}")
        forms = {
            "NodeNameToVictims": offer if whole else None,
            "NodeNameToMetaVictims": None if whole else offer,
        }

        def is_right(reply: Any) -> bool:
            chosen = reply["NodeNameToMetaVictims"]
            if len(chosen) != 1:
                return not chosen and not reply.get("Error")
            [(host, victims)] = chosen.items()
            uids = [victim["UID"] for victim in victims["Pods"]]
            there = [pod for pod in self.workload.on_node.get(host, ()) if uid(pod.name) in uids]
            return host in offer and len(there) == len(uids) and self.workload.makes_room(host, there)

        return Call("preempt", orjson.dumps({"Pod": pod, **forms}), is_right)

    def _about_nodes(self, pod: Object, names: list[str], whole: bool) -> bytes:
        nodes = {"metadata": {}, "items": list(map(self._node, names))} if whole else None
        return orjson.dumps({"Pod": pod, "Nodes": nodes, "NodeNames": None if whole else names})

    def _make_offer(self, host: str, whole: bool) -> orjson.Fragment | None:
        victims = self.workload.stock_victims(host)
        pods = [self.workload.running(pod, host) if whole else {"UID": uid(pod.name)} for pod in victims]
        return orjson.Fragment(orjson.dumps({"Pods": pods, "NumPDBViolations": 0})) if victims else None
