"""The scheduler's calls, each with the rules that its reply must keep, whatever the plugins."""

import time
import uuid
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import orjson

from extender.tools.loadtest.plan import Object, Plan, Preemptor, Sample

ONE_NODE = "?nodes=one"


class WrongAnswerError(Exception):
    """A reply breaks a rule. The message names no pod or node, so that a report can count it."""


class Call(NamedTuple):
    """A request, and its check."""

    verb: str
    body: bytes
    check: Callable[[Any], None]
    query: str = ""

    @property
    def path(self) -> str:
        return f"/{self.verb}{self.query}"

    def fault(self, reply: bytes) -> str:
        """Return what is wrong with a reply, or nothing."""
        try:
            self.check(orjson.loads(reply))
        except WrongAnswerError as error:
            return f"wrong answer: {error}"
        except (ValueError, LookupError, TypeError, AttributeError):
            return "wrong answer: the reply is not in the protocol's form"
        return ""

    def is_refusal(self, reply: bytes) -> bool:
        """True if this is a preempt call, and its reply, which must be right, names no victims."""
        return self.verb == "preempt" and not orjson.loads(reply)["NodeNameToMetaVictims"]


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise WrongAnswerError(otherwise)


def replica(pod: Object, uid: str = "") -> Object:
    uid = uid or str(uuid.uuid4())
    return pod | {"metadata": pod["metadata"] | {"name": f"{pod['metadata']['name']}-{uid[:8]}", "uid": uid}}


class Calls:
    """whole: with nodeCacheCapable false, the scheduler sends objects and not names."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._offer = cache(self._encode_offer)  # so that the load generator is not the bottleneck

    def for_pod(self, pod: Object, sample: Sample, *, whole: bool = False) -> list[Call]:
        """Return the calls for a pod that needs no victims, in the scheduler's order."""
        if self.plan.queries and "offload/filter" in self.plan.queries:
            return [self.offload_filter(pod, sample)]  # it passes one node, so nothing is left to score
        calls = [self.filter(pod, sample, whole=whole)] if self.plan.has_verb("filter") else []
        if len(feasible := sample.feasible()) > 1:
            calls.append(self.prioritize(pod, feasible, sample.scores, whole=whole))
        return calls

    def filter(self, pod: Object, sample: Sample, *, whole: bool = False) -> Call:
        def check(reply: Any) -> None:
            passed = _passed(reply, sample, whole)
            _require(passed == sample.feasible(), "a node that can take the pod did not pass")
            _require(len(_failed(reply)) == len(sample.failing), "a node both passed and failed")

        return Call("filter", self._about_nodes(pod, sample.names, whole), check)

    def offload_filter(self, pod: Object, sample: Sample) -> Call:
        def check(reply: Any) -> None:
            passed = _passed(reply, sample, False)
            failing = sample.failing | sample.rejected
            _require(sample.rejected.isdisjoint(passed), "a node passed that a filter rejects")
            _require(_failed(reply).keys() <= failing, "a node that can take the pod failed")
            _require(_failed(reply).keys() == failing, "a node that a filter rejects is not among the failed")
            _require(len(passed) == (len(failing) < len(sample.names)), "it does not name one node")

        body = self._about_nodes(pod, sample.names, False)
        return Call("offload/filter", body, check, self._query("offload/filter", ONE_NODE))

    def prioritize(
        self, pod: Object, names: list[str], scores: list[int] | None, *, whole: bool = False
    ) -> Call:
        def check(reply: Any) -> None:
            given = {each["Host"]: each["Score"] for each in reply}
            _require(len(reply) == len(names) and given.keys() == set(names), "the nodes are not those sent")
            _require(all(type(n) is int and 0 <= n <= 10 for n in given.values()), "a score is not 0 to 10")
            _require(max(given.values()) == 10 or not any(given.values()), "the best node does not score 10")
            _require(scores in (None, list(map(given.get, names))), "the scores are not the policy's")

        return Call("prioritize", self._about_nodes(pod, names, whole), check)

    def preempt(self, number: int, *, whole: bool = False) -> Call:
        """For a new pod like this preemptor. No victims is right too: earlier ones may hold all the room."""
        preemptor, field = (
            self.plan.preemptors[number],
            "NodeNameToVictims" if whole else "NodeNameToMetaVictims",
        )

        def check(reply: Any) -> None:
            _require(not reply.get("Error"), "the reply has an Error")
            chosen = {
                node: [each["UID"] for each in victims["Pods"]]
                for node, victims in reply["NodeNameToMetaVictims"].items()
            }
            if self.plan.is_shadow:
                _require(
                    all(preemptor.offer.get(node) == chosen[node] for node in chosen), "the offer changed"
                )
                return
            _require(len(chosen) <= 1, "it names more than one node")
            for node, uids in chosen.items():
                self._check_victims(preemptor, node, uids)

        body = orjson.dumps({"Pod": replica(preemptor.pod), field: self._offer(number, whole)})
        return Call("preempt", body, check, self._query("preempt", "?nodes=all" * preemptor.all_nodes))

    def _query(self, verb: str, without_profile: str) -> str:
        return self.plan.queries[verb] if self.plan.queries else without_profile

    def _check_victims(self, preemptor: Preemptor, node: str, uids: list[str]) -> None:
        victims = [pod for uid in set(uids) if (pod := self.plan.running.get(uid)) and pod.node == node]
        _require(preemptor.may_preempt, "a pod with preemptionPolicy: Never got victims")
        _require(preemptor.all_nodes or node in preemptor.offer, "the node was not offered")
        obeys_filters = "offload/filter" in (self.plan.queries or ())
        _require(not (obeys_filters and node in preemptor.rejected), "a filter rejects the victims' node")
        _require(0 < len(victims) == len(uids), "a victim is not on the node, or is named twice")
        _require(all(pod.priority < preemptor.priority for pod in victims), "a victim's priority is too high")
        is_protected = any(pod.protected_until > time.time() for pod in victims)
        _require(preemptor.may_override or not is_protected, "a victim is protected")
        room = Counter(self.plan.free[node])
        for pod in victims:
            room.update(pod.requests)
        _require(all(room[name] >= n for name, n in preemptor.requests.items()), "the victims make no room")

    def _about_nodes(self, pod: Object, names: list[str], whole: bool) -> bytes:
        nodes = {"items": [orjson.Fragment(self.plan.nodes[name]) for name in names]} if whole else None
        return orjson.dumps({"Pod": pod, "Nodes": nodes, "NodeNames": None if whole else names})

    def _encode_offer(self, number: int, whole: bool) -> orjson.Fragment:
        def victim(uid: str) -> Object:
            return replica(self.plan.apps[0].pod, uid) if whole else {"UID": uid}  # only the UID is read

        offer = self.plan.preemptors[number].offer
        by_node = {
            node: {"Pods": list(map(victim, uids)), "NumPDBViolations": 0} for node, uids in offer.items()
        }
        return orjson.Fragment(orjson.dumps(by_node))


def _failed(reply: Any) -> dict[str, str]:
    return {**reply["FailedNodes"], **reply["FailedAndUnresolvableNodes"]}


def _passed(reply: Any, sample: Sample, whole: bool) -> list[str]:
    """Check what holds for both filters."""
    _require(not reply["Error"], "the reply has an Error")
    names = [each["metadata"]["name"] for each in reply["Nodes"]["items"]] if whole else reply["NodeNames"]
    passed = set(names)
    _require(passed.isdisjoint(sample.failing), "a node passed that breaks a required term")
    _require(len(passed) == len(names) and passed.issubset(sample.names), "a node passed that was not sent")
    _require(
        sample.failing <= _failed(reply).keys(), "a node that breaks a required term is not among the failed"
    )
    return list(names)
