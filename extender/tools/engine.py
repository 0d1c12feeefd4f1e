"""The engine of every what-if: it stands in for kube-scheduler, with the extender or without it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.shared_gpus import WHOLE, share_of
from extender.kube.incoming import Incoming
from extender.kube.kinds import Kind, Record
from extender.kube.pod import Pod
from extender.model import default_preemption
from extender.model.cycle import Cycle, by_zone_in_turn
from extender.model.default_preemption import MIN_CANDIDATE_NODES, NO_CANDIDATE, Candidate
from extender.model.fit.filters import fits_under_stock
from extender.policy.plugins.choice import PluginError
from extender.policy.plugins.filtering import obey
from extender.policy.plugins.views import CandidatesView
from extender.policy.prioritize import weighted_sum
from extender.policy.protection_index import ProtectionIndex
from extender.policy.workloads import Workloads
from extender.preempt.decide import preempt
from extender.preempt.decision import Decision, Outcome
from extender.preempt.gang.members import Gang, gang_of_preemptor
from extender.preempt.gang.plan import Plan, plan_for
from extender.preempt.request import Scope
from scoring.arrays import Floats, Ints
from scoring.scaling import whole_scores

_SCOPE = Scope(is_modelled=True, may_await_members=False)  # every node is offered, and no time passes


class Preemptions(NamedTuple):
    """One pod's victims, with the extender and without it."""

    candidates: dict[str, Candidate]  # the scheduler's, on every node
    ours: Decision
    stock: Candidate


class Engine:
    """Places pods and chooses victims, who go at once. The cluster's nodes must not change."""

    def __init__(
        self,
        cluster: Cluster,
        protections: ProtectionIndex,
        random: np.random.Generator | None = None,
        *,
        stock_scoring: bool = False,
        with_filters: bool = True,
    ) -> None:
        """stock_scoring: nodes are chosen by the scheduler's scorers, in place of the policy's.

        with_filters: the cluster obeys the policy's filters from now on. Stock's side has none.
        """
        obey(cluster, protections.policy.filters if with_filters else ())
        self.cluster = cluster
        self.protections = protections
        self._random = random or np.random.default_rng(0)
        self._scores_as_stock = stock_scoring
        self._cycle = Cycle(cluster, by_zone_in_turn(cluster) if stock_scoring else cluster.nodes.all_rows())
        self._undo: ExitStack | None = None

    def free(self, resource: str) -> Ints:
        """Return what is left of a resource, by node row."""
        allocatable = self.cluster.nodes.allocatable_of(resource)
        return allocatable - self.cluster.pods.requested(resource)[: len(allocatable)]

    def choose(self, incoming: Incoming, node: str = "") -> Pod | None:
        """Return the pod with its node and its devices, if it fits anywhere. A given node must have room."""
        cluster, pod = self.cluster, incoming.pod
        if node:
            nodes = cluster.nodes.rows([node])
        else:
            nodes = self._cycle.sample(incoming) if self._scores_as_stock else self._cycle.feasible(incoming)
        if not len(nodes):
            return None
        view, at = CandidatesView(cluster, pod, nodes), 0
        count, share = share_of(pod) if cluster.shared_gpus else (0, 0)
        # With a single node the scheduler asks for no scores, but a share still needs its device picked.
        if len(nodes) > 1 or 0 < share < WHOLE:
            scores: Floats | Ints
            if self._scores_as_stock:
                scores = self._cycle.totals(incoming, nodes)
            else:
                scores = whole_scores(weighted_sum(view, self.protections.policy.scoring))
            best = (scores == scores[scores.argmax()]).nonzero()[0]
            at = best[self._random.integers(len(best))] if len(best) > 1 else best[0]
        name, devices = cluster.nodes.names.key(nodes[at]), []
        if count and cluster.shared_gpus:
            free = cluster.shared_gpus.free[nodes[at]].tolist()
            devices = sorted((i for i, left in enumerate(free) if left >= share), key=free.__getitem__)
            if view.picked is not None and share < WHOLE:
                if (picked := int(view.picked[at])) not in devices:
                    raise PluginError(
                        f"a scorer picked GPU {picked} of {name}, which has no room for the share"
                    )
                devices = [picked]
        return pod._replace(node=name, gpus=sum(1 << each for each in devices[:count]))

    def preemptions(self, incoming: Incoming, now: float) -> Preemptions:
        """For a pod that fits nowhere. Every node is offered."""
        found = default_preemption.candidates(self.cluster, incoming) if incoming.may_preempt else {}
        offer, violations = default_preemption.as_offer(found)
        ours = preempt(self.cluster, self.protections, incoming, offer, now, _SCOPE, violations)
        if self.protections.policy.filters and fits_under_stock(self.cluster, incoming):
            return Preemptions(found, ours, NO_CANDIDATE)
        return Preemptions(found, ours, default_preemption.pick(self.cluster, offer, violations, ours.node))

    def make_room(self, incoming: Incoming, now: float, as_stock: bool) -> Decision:
        """Choose the victims of one side, for a pod that fits nowhere."""
        pods = self.cluster.pods
        if not incoming.may_preempt:
            return Decision(Outcome.NEVER)
        if not (pods.facts["priority"][pods.serials > 0] < incoming.pod.priority).any():
            return Decision(Outcome.NO_VICTIMS)
        found = default_preemption.candidates(self.cluster, incoming)
        if not found:
            return Decision(Outcome.NO_VICTIMS)
        # Only stock is held to a sample. The extender searches the nodes that are not offered too.
        if as_stock and len(found) > MIN_CANDIDATE_NODES:
            names = list(map(self.cluster.nodes.names.key, self._cycle.admitting(incoming).tolist()))
            found = default_preemption.sample(found, names, int(self._random.integers(len(names))))
        offer, violations = default_preemption.as_offer(found)
        if not as_stock:
            return preempt(self.cluster, self.protections, incoming, offer, now, _SCOPE, violations)
        stock = default_preemption.pick(self.cluster, offer, violations)
        return Decision(Outcome.EVICT, stock.node, stock.victims, stock.violations)

    def gang(self, members: Sequence[Incoming]) -> Gang | None:
        """Return the gang of these unbound pods, with its other members from the cache; or None."""
        gang = gang_of_preemptor(self.cluster, self.protections, members[0])
        if gang is None:
            return None
        given = {member.pod.uid for member in members}
        return gang._replace(
            unbound=[*members, *(each for each in gang.unbound if each.pod.uid not in given)]
        )

    def plan(self, gang: Gang, now: float) -> Plan:
        """Return the nodes and victims that the extender would give the gang's members."""
        return plan_for(Workloads(self.cluster, self.protections, now), self.protections, gang)

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Undo, at the end of the block, all that the methods below change."""
        with ExitStack() as self._undo:
            yield
        self._undo = None

    def put(self, pod: Pod) -> None:
        self._change("Pod", {pod.uid: pod})

    def remove(self, pod: Pod) -> None:
        self._change("Pod", {pod.uid: None})

    def disrupt(self, victim: Pod) -> list[str]:
        """Count a pod's eviction in its PDBs, as their controller would. Return their keys."""
        budgets = self.cluster.budgets.covering(self.cluster.pods.rows[victim.uid]) if victim.ready else []
        keys = [each.key for each in budgets]
        self._add_healthy(keys, -1)
        return keys

    def recover(self, budgets: Iterable[str]) -> None:
        """Count a victim's replacement in the PDBs that have these keys."""
        self._add_healthy(budgets, 1)

    def _add_healthy(self, keys: Iterable[str], pods: int) -> None:
        budgets = (self.cluster.budgets.records[key] for key in keys)
        changes = {
            each.key: each._replace(allowed=each.allowed + pods, healthy=each.healthy + pods)
            for each in budgets
        }
        self._change("PodDisruptionBudget", changes)

    def _change(self, kind: Kind, changes: Mapping[str, Record | None]) -> None:
        if self._undo is None:
            self.cluster.apply(kind, changes)
        else:
            self._undo.enter_context(self.cluster.overlay(kind, changes))
