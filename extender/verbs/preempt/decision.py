"""What the preempt verb returns: a reply, with its reasons and its effects."""

from collections.abc import Mapping
from enum import StrEnum
from types import MappingProxyType
from typing import Any, NamedTuple

from extender.kube.budget import Budget
from extender.kube.pod import Pod

_EMPTY: Mapping[str, Any] = MappingProxyType({})


class Outcome(StrEnum):
    EVICT = "evict"
    NEVER = "preemption-policy-never"
    NOT_PENDING = "preemptor-not-pending"
    AWAITING_VICTIMS = "awaiting-victims"
    FITS = "fits-without-victims"
    HELD_BACK = "held-back"
    IN_FLIGHT = "placements-in-flight"
    NO_VICTIMS = "no-victims-will-do"
    UNCONFIRMED = "victims-unconfirmed"


class Mismatch(StrEnum):
    UNKNOWN_NODE = "unknown-node"
    UNKNOWN_POD = "unknown-pod"
    TOO_FEW_VICTIMS = "too-few-victims"
    SPARE_VICTIM = "spare-victim"
    PENDING_CLAIM = "pending-claim"


class Unknown(NamedTuple):
    node: str
    uid: str | None  # None if the node itself is unknown


class Decision(NamedTuple):
    outcome: Outcome
    node: str = ""
    victims: tuple[Pod, ...] = ()  # highest priority first
    violations: int = 0  # of PDBs
    exact: bool = True  # false if the search ran out of steps
    cost: str | None = None  # the plugin that weighed the victims
    doubt: Mismatch | None = None  # why only the offered sets were considered
    unknown: Unknown | None = None  # the first part of the offer that the cache lacks
    short_of: Mapping[str, int] = _EMPTY  # what the node lacked
    held_by: tuple[str, ...] = ()  # the rules that stood in the way, for HELD_BACK
    # By a pod's UID.
    protected: Mapping[str, str] = _EMPTY  # the rule that covers each of the scheduler's victims, if any
    overridden: Mapping[str, str] = _EMPTY  # the same for our victims
    charges: Mapping[str, tuple[Budget, ...]] = _EMPTY  # the hard PDBs that our victims spend
