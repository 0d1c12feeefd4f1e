"""What a load test sends, and what it knows of the cluster to check the replies by."""

from typing import Any, NamedTuple

from pydantic import ConfigDict, TypeAdapter

PREEMPT_EVERY = 100  # of the pods that a scheduler sees, one in this many preempts
LATENCY_GOAL = 250  # milliseconds, for the 99th percentile
MANY_PREEMPTORS = 20  # fewer can all find the room held by an earlier run
FOLDER = "REPRIEVE_LOADTEST"  # the environment variable that tells locust where these two files are
PLAN_FILE, RESULT_FILE = "plan.json", "result.json"

Object = dict[str, Any]
Amounts = dict[str, int]  # by resource


class Sample(NamedTuple):
    """The nodes of one call."""

    names: list[str]
    failing: frozenset[str]  # those where required affinity or anti-affinity does not hold
    scores: list[int] | None = None  # of the others, where the scorers are known to repeat themselves
    rejected: frozenset[str] = frozenset()  # by the policy's filters, which only offload's filter asks

    def feasible(self) -> list[str]:
        return [name for name in self.names if name not in self.failing]


class App(NamedTuple):
    """A workload that is given new replicas."""

    pod: Object
    samples: list[Sample]


class Running(NamedTuple):
    """A bound pod."""

    node: str
    priority: int
    requests: Amounts
    protected_until: float = 0  # seconds since the epoch


class Preemptor(NamedTuple):
    """A pod that fits on no node."""

    pod: Object
    priority: int
    requests: Amounts
    offer: dict[str, list[str]]  # the victims' UIDs, by node
    all_nodes: bool = False  # the nodes that are not offered may be used too
    may_preempt: bool = True
    may_override: bool = False  # some protection
    rejected: frozenset[str] = frozenset()  # the nodes that the policy's filters keep it off


class Plan(NamedTuple):
    """It is made once, and handed to each process that sends load."""

    apps: list[App]
    preemptors: list[Preemptor]
    running: dict[str, Running]  # by UID
    free: dict[str, Amounts]  # by node
    nodes: dict[str, bytes]  # their JSON
    is_shadow: bool = False
    expects_victims: bool = True  # some preemptor has an offered set that nothing protects
    policy_hash: str = ""  # of the policy that the server must have, if that is known
    queries: dict[str, str] | None = None  # of each verb that the profile has. None: any verb is called

    def has_verb(self, verb: str) -> bool:
        return self.queries is None or verb in self.queries


# JSON and not pickle, since a worker reads it from the network. A protection may end at infinity.
_JSON = TypeAdapter(Plan, config=ConfigDict(ser_json_inf_nan="constants"))


def encode(plan: Plan) -> bytes:
    return _JSON.dump_json(plan)


def decode(text: bytes) -> Plan:
    return _JSON.validate_json(text)


def sample_size(nodes: int) -> int:
    """How many feasible nodes the scheduler stops at, by default."""
    return min(nodes, max(100, nodes * max(5, 50 - nodes // 125) // 100))


def window(names: list[str], start: int, size: int) -> list[str]:
    """The scheduler goes round the nodes, from where it last stopped."""
    return (names[start : start + size] + names[: min(start, size)])[:size]
