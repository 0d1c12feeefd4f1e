"""What the scheduler or this server has done, and the watch has yet to show.

`Cluster.expect` takes these changes in, and the cluster's readers then see them as if the watch had.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import MappingProxyType
from typing import NamedTuple

from extender.kube.budget import Budget
from extender.kube.groups import Group
from extender.kube.pod import Pod

# Seconds.
# The scheduler's own timeout for a call. By then the watch shows a change, or the change was never made.
SHOWN_WITHIN = 5.0
# For a PDB's status to count an eviction. The Eviction API gives the disruption controller the same. A victim
# that is not terminating counts for as long, since the scheduler's delete may only be slow.
STATUS_TIMEOUT = 120
# Since the last call of a gang's member. It is twice the default grace period, which a member may have to sit
# out before the scheduler lets it call.
PLAN_LASTS = 60


class ExpectedBinding(NamedTuple):
    """An assumed pod. It counts on this node until the watch shows it bound or gone, or it is forgotten."""

    pod: Pod
    node: str


class ExpectedNomination(NamedTuple):
    """Our own write of a pod's `status.nominatedNodeName`."""

    pod: Pod  # with the new `nominated_node`, which is empty if we clear it
    is_queued: bool = False  # the write waits for its turn, so it counts for as long as that takes
    was_lost: bool = False  # the scheduler cleared it while we were down, and would give the room away


class ExpectedPreemption(NamedTuple):
    """A preempt reply that named victims. The scheduler nominates the preemptor and deletes them."""

    preemptor: Pod  # with its new `nominated_node`
    victims: tuple[Pod, ...]
    budgets: Mapping[str, tuple[Budget, ...]]  # by a victim's UID: the PDBs that count it as healthy
    overrides: bool = False  # some victim is protected
    uncounted: frozenset[str] = frozenset()  # the preemptor's resources that the scheduler does not count


class Nominee(NamedTuple):
    """A gang's member, and the node that the plan has for it."""

    pod: Pod  # with that `nominated_node`
    shape: int  # members with the same number can take each other's node


class ExpectedPlan(NamedTuple):
    """The nodes and victims for those members of a gang that have yet to call. Their room is held."""

    group: Group
    nominees: tuple[Nominee, ...] = ()  # with none, the gang has no plan any more
    victims: Mapping[str, tuple[str, ...]] = MappingProxyType({})  # UIDs, by node
    violations: int = 0  # of PDBs, by those victims
    placeable: int = 0  # members in all, when it was made
    uncounted: frozenset[str] = frozenset()  # their resources that the scheduler does not count


Change = ExpectedBinding | ExpectedNomination | ExpectedPreemption | ExpectedPlan


class Disruption(NamedTuple):
    """The eviction of one pod, which its PDBs' status may not count yet."""

    preemptor: str  # UID
    budgets: tuple[Budget, ...]  # the cache's records at that time
    since: float  # monotonic


class _Nomination(NamedTuple):
    change: ExpectedNomination
    since: float  # monotonic


class _Preemption(NamedTuple):
    change: ExpectedPreemption
    since: float  # monotonic


class _Plan(NamedTuple):
    change: ExpectedPlan
    since: float  # monotonic


class Expected:
    """The changes that still count, by the pod's UID."""

    def __init__(self, is_settled: Callable[[str], bool]) -> None:
        """is_settled: whether the watch has shown a pod bound or gone."""
        self.monotonic: Callable[[], float] = time.monotonic  # a server sets its own clock
        self.bindings: dict[str, str] = {}  # the node of each assumed pod
        self._is_settled = is_settled
        self._nominations: dict[str, _Nomination] = {}
        self._preemptions: dict[str, _Preemption] = {}
        self._disruptions: dict[str, Disruption] = {}  # by victim, so that none counts twice
        self._plans: dict[Group, _Plan] = {}

    def add_nomination(self, change: ExpectedNomination) -> None:
        self._nominations[change.pod.uid] = _Nomination(change, self.monotonic())

    def forget_nomination(self, uid: str) -> None:
        self._nominations.pop(uid, None)

    def add_preemption(self, change: ExpectedPreemption) -> None:
        uid = change.preemptor.uid
        now = self.monotonic()
        self.forget_nomination(uid)
        self._preemptions[uid] = _Preemption(change, now)
        for victim, budgets in change.budgets.items():
            self._disruptions[victim] = Disruption(uid, budgets, now)

    def add_plan(self, change: ExpectedPlan) -> None:
        self._plans[change.group] = _Plan(change, self.monotonic())

    def plans(self) -> dict[Group, ExpectedPlan]:
        if not self._plans:
            return {}
        oldest = self.monotonic() - PLAN_LASTS
        self._plans = {
            group: each
            for group, each in self._plans.items()
            if each.since > oldest and not all(self._is_settled(one.pod.uid) for one in each.change.nominees)
        }
        return {group: each.change for group, each in self._plans.items()}

    def nominees(self) -> dict[str, Pod]:
        """Return the unbound members of every plan, by UID."""
        pods = (nominee.pod for plan in self.plans().values() for nominee in plan.nominees)
        return {pod.uid: pod for pod in pods if not self._is_settled(pod.uid)}

    def planned_victims(self) -> set[str]:
        return {uid for plan in self.plans().values() for uids in plan.victims.values() for uid in uids}

    @contextmanager
    def showing(self, plan: ExpectedPlan) -> Iterator[None]:
        """Put this in place of its gang's plan, for a block that must not await."""
        plans = self._plans
        self._plans = plans | {plan.group: _Plan(plan, self.monotonic())}
        try:
            yield
        finally:
            self._plans = plans

    def nominations(self) -> dict[str, ExpectedNomination]:
        self._nominations = {
            uid: each
            for uid, each in self._nominations.items()
            if (each.change.is_queued or self._is_recent(each.since)) and not self._is_settled(uid)
        }
        return {uid: each.change for uid, each in self._nominations.items()}

    def preemptions(self) -> dict[str, ExpectedPreemption]:
        self._preemptions = {uid: each for uid, each in self._preemptions.items() if self.preemption_of(uid)}
        return {uid: each.change for uid, each in self._preemptions.items()}

    def preemption_of(self, uid: str) -> ExpectedPreemption | None:
        found = self._preemptions.get(uid)
        if found and self._is_recent(found.since) and not self._is_settled(uid):
            return found.change
        return None

    def victims(self) -> set[str]:
        return {victim.uid for each in self.preemptions().values() for victim in each.victims}

    def victims_gone_within(self, seconds: float) -> Iterator[str]:
        """Protected victims are left out. If that reply was never acted on, they must not seem free."""
        for uid, preemption in self.preemptions().items():
            if not preemption.overrides:
                age = self.monotonic() - self._preemptions[uid].since
                yield from (victim.uid for victim in preemption.victims if victim.grace - age <= seconds)

    def disruptions(self) -> dict[str, Disruption]:
        oldest = self.monotonic() - STATUS_TIMEOUT
        self._disruptions = {uid: each for uid, each in self._disruptions.items() if each.since > oldest}
        return self._disruptions

    @contextmanager
    def without_preemptions(self) -> Iterator[None]:
        """For a block that must not await. In shadow mode, preemptions are only forecasts."""
        preemptions = self._preemptions
        disruptions = self._disruptions
        plans = self._plans
        self._preemptions = {}
        self._disruptions = {}
        self._plans = {}
        try:
            yield
        finally:
            self._preemptions = preemptions
            self._disruptions = disruptions
            self._plans = plans

    def _is_recent(self, since: float) -> bool:
        return self.monotonic() - since < SHOWN_WITHIN
