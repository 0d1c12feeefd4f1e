"""Running the victim search over one preemptor's candidates."""

from typing import NamedTuple

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.storage import ints
from extender.model.fit.needs import Needs
from extender.policy.protection_index import ProtectionIndex
from extender.preempt.victims.candidates import Candidates
from extender.preempt.victims.costs import Weighed, for_pods, plain_costs
from extender.preempt.victims.harm import VictimAttributes, problem_for
from scoring.arrays import NONE, Bools, Ints
from scoring.victims.costs import Costs
from scoring.victims.search import least_harmful

# For one request, over all its nodes. A count and not a time, so that answers can be repeated.
SEARCH_STEPS = 200_000


class Choice(NamedTuple):
    """What one search found."""

    node: int  # its position, or NONE
    pods: Ints  # their positions
    exact: bool
    overridden: dict[str, str]

    @property
    def falls_short(self) -> int:
        """0 for unprotected victims, 1 for an override, and 2 for none at all."""
        return 2 if self.node == NONE else bool(self.overridden)


class Search:
    """Holds who may be a victim, and the needs: `modelled`, `cautious`, and `needs` with the limits too."""

    def __init__(
        self,
        cluster: Cluster,
        protections: ProtectionIndex,
        found: Candidates,
        attributes: VictimAttributes,
        weighed: Weighed | None,
        stock: Ints,
    ) -> None:
        """weighed: for the harmful pods. stock: the nodes that the scheduler might pick."""
        self._cluster, self._protections, self._found = cluster, protections, found
        self._costs, self._stock = weighed.costs if weighed else plain_costs(ints()), stock
        self._position = np.full(len(attributes.rows), NONE)  # in those costs
        if weighed:
            self._position[attributes.harmful] = weighed.position[attributes.rows[attributes.harmful]]
        offered, node = found.offered, found.modelled.node
        self.attributes = attributes._replace(eligible=attributes.eligible & found.nameable)
        self.protected = self._rules_against(np.flatnonzero(offered & found.modelled.usable[node]))
        # The offered members of scheduling groups go together or, if one is protected, not at all.
        members = np.flatnonzero(offered)
        members = members[cluster.pods.facts["grouped"][attributes.rows[members]]]
        barred = [at for at in members if self._uid(at) in self.protected or not self.attributes.eligible[at]]
        self.attributes.eligible[members[np.isin(node[members], node[barred])]] = False
        members = members[self.attributes.eligible[members]]
        self._together = together = np.zeros_like(offered)
        together[members[np.bincount(node[members])[node[members]] > 1]] = True

        self.modelled, self.cautious = (
            each.insisting_on(together) for each in (found.modelled, found.cautious)
        )
        self.needs = self.cautious.insisting_on(offered & found.limited[node])
        self.considered = offered | ~found.limited[node]

    def on(self, nodes: Bools) -> Choice:
        return self._least(self.attributes, self.needs, nodes, self.considered)

    def by_cache_alone(self, nodes: Bools) -> Choice:
        """Search for unprotected victims, with no allowance for what the cache cannot see."""
        nodes, everyone = nodes & (self.modelled.need > 0).any(axis=1), np.ones_like(self.considered)
        return self._least(self.attributes._replace(overrides=frozenset()), self.modelled, nodes, everyone)

    def _least(self, attributes: VictimAttributes, needs: Needs, nodes: Bools, considered: Bools) -> Choice:
        needs = needs._replace(usable=needs.usable & nodes)
        problem, pods = problem_for(
            self._cluster,
            self._protections,
            attributes,
            self._costs_of,
            needs,
            self._found.offered,
            self._stock,
            considered,
        )
        node, chosen, exact = least_harmful(problem, SEARCH_STEPS)
        victims = self._sparing_groups(node, pods[chosen])
        return Choice(int(node), victims, bool(exact), self._rules_against(victims))

    def _costs_of(self, pods: Ints) -> Costs:
        return for_pods(self._costs, self._position[pods])

    def _sparing_groups(self, node: int, victims: Ints) -> Ints:
        """The needs insist on a node's offered members. Spare them all if the other victims are enough."""
        others = victims[~self._together[victims]]
        if len(others) in (0, len(victims)) or self._found.limited[node]:
            return victims
        needs = self._found.cautious
        return others if (needs.gives[others].sum(axis=0) >= needs.need[node]).all() else victims

    def _rules_against(self, pods: Ints) -> dict[str, str]:
        rules = self.attributes.rules_against(self._protections, pods, self._found.modelled.node)
        return {self._uid(at): rule for at, rule in rules}

    def _uid(self, at: int) -> str:
        return self._cluster.pods.records[self.attributes.rows[at]].uid
