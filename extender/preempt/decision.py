"""What the preempt verb returns: the victims, and the reasons for them."""

from collections.abc import Iterator, Mapping
from enum import StrEnum
from types import MappingProxyType
from typing import Any, NamedTuple

from extender.cache.expected import Change, ExpectedNomination, ExpectedPlan, ExpectedPreemption
from extender.kube.budget import Budget
from extender.kube.groups import Group
from extender.kube.pod import Pod

_EMPTY: Mapping[str, Any] = MappingProxyType({})


class Outcome(StrEnum):
    """Why a reply names victims or none. The values are in the record and the metrics."""

    EVICT = "evict"
    NEVER = "preemption-policy-never"
    NOT_PENDING = "preemptor-not-pending"
    AWAITING_VICTIMS = "awaiting-victims"
    AWAITING_SIBLINGS = "awaiting-siblings"
    AWAITING_ROOM = "awaiting-room"
    AWAITING_MEMBERS = "awaiting-gang-members"
    GANG_CANNOT_START = "gang-cannot-start"
    DELAYED = "delayed"
    BACKING_OFF = "backing-off"
    FITS = "fits-without-victims"
    HELD_BACK = "held-back"
    CACHE_MISMATCH = "cache-mismatch"
    ASSUMED_POD = "placements-in-flight"
    NO_VICTIMS = "no-victims-will-do"
    UNCONFIRMED = "victims-unconfirmed"


class Mismatch(StrEnum):
    """How the scheduler's offer disagrees with the cache. The record and the metrics call it `doubt`."""

    UNKNOWN_NODE = "unknown-node"
    UNKNOWN_POD = "unknown-pod"
    TOO_FEW_VICTIMS = "too-few-victims"
    SPARE_VICTIM = "spare-victim"
    PENDING_CLAIM = "pending-claim"
    EARLIER_EXTENDER = "earlier-extender"


class Unknown(NamedTuple):
    """A part of an offer that the cache lacks."""

    node: str
    uid: str | None  # None if the node itself is unknown


class Hold(NamedTuple):
    """The protections that hold a preemptor back."""

    rules: tuple[str, ...] = ()
    until: float | None = None  # when enough of them end on some node, in seconds since the epoch
    budgets: tuple[str, ...] = ()  # the keys of the hard PDBs among them


class GangSummary(NamedTuple):
    """How a preemptor's gang stands."""

    group: Group
    minimum: int | None  # None if it states none
    members: int  # that exist
    placeable: int | None = None  # with those that have a node already. None if no plan was made


class Decision(NamedTuple):
    """The answer for one preemptor. `victims` is empty unless the outcome is EVICT."""

    outcome: Outcome
    node: str = ""  # without victims, the one where its room is made or is coming, if any
    victims: tuple[Pod, ...] = ()  # highest priority first
    violations: int = 0  # of PDBs
    exact: bool = True  # false if the search ran out of steps
    cost: str | None = None  # the plugin that weighed the victims
    mismatch: Mismatch | None = None  # why the choice was limited: on its node or, with none, on some node
    unknown: Unknown | None = None  # the first part of the offer that the cache lacks
    short_of: Mapping[str, int] = _EMPTY  # what the node lacked
    hold: Hold = Hold()  # for HELD_BACK and GANG_CANNOT_START
    awaited: tuple[Pod, ...] = ()  # terminating pods that it counts on, and that it has no right to preempt
    delayed_until: float | None = None  # seconds since the epoch
    gang: GangSummary | None = None
    plan: ExpectedPlan | None = None  # for its gang's other members
    all_nodes: bool = False  # the nodes that were not offered were searched too
    uncounted: frozenset[str] = frozenset()  # the preemptor's resources that the scheduler does not count
    # By a pod's UID.
    protected: Mapping[str, str] = _EMPTY  # the rule that covers each of the scheduler's victims, if any
    overridden: Mapping[str, str] = _EMPTY  # the same for our victims
    cost_parts: Mapping[str, dict[str, float]] = _EMPTY  # what each of our victims adds to the cost
    stock_cost_parts: Mapping[str, dict[str, float]] = _EMPTY  # the same for those of stock's choice
    budgets: Mapping[str, tuple[Budget, ...]] = _EMPTY  # the PDBs that our victims spend

    def changes(self, preemptor: Pod) -> Iterator[Change]:
        """Yield what follows from this reply, for the cache to expect."""
        if self.victims:
            yield self.as_expected(preemptor)
        elif self.outcome is Outcome.AWAITING_ROOM:
            yield ExpectedNomination(preemptor._replace(nominated_node=self.node))
        if self.plan:
            yield self.plan

    def as_expected(self, preemptor: Pod) -> ExpectedPreemption:
        """Return what the scheduler does with a reply that names these victims."""
        return ExpectedPreemption(
            preemptor=preemptor._replace(nominated_node=self.node),
            victims=self.victims,
            budgets=self.budgets,
            overrides=bool(self.overridden),
            uncounted=self.uncounted,
        )
