"""What ties a gang's members to each other: host ports, spread, and affinity."""

from collections.abc import Iterator, Sequence

import numpy as np

from extender.cache.affinity import term_matches
from extender.cache.cluster import Cluster
from extender.kube.affinity import Term
from extender.kube.pod import Pod
from extender.kube.resources import PortSet
from extender.model.fit.filters import ruled_out_by
from extender.preempt.gang.shapes import Shape, requires
from extender.preempt.room import spreads_over
from scoring.arrays import NONE, Bools, Ints

Place = tuple[int, int]  # one member: the number of its shape, and the position of its node


class Ties:
    """For the shapes of one gang, and their N nodes."""

    def __init__(self, cluster: Cluster, shapes: Sequence[Shape]) -> None:
        self._cluster = cluster
        self._shapes = shapes
        self._nodes = shapes[0].needs.nodes
        self._nominated = cluster.nominated()
        self._priority = max(shape.incoming.pod.priority for shape in shapes)
        self._planned: dict[Place, Pod] = {}
        self._at_first: dict[int, Bools] = {}  # by shape
        # Members that differ only in their volumes share one `incoming`.
        pods = list({id(shape.incoming): shape.incoming for shape in shapes}.values())
        self.are_any = any(
            one.pod.ports
            or any(each.counts(other.pod.namespace, other.pod.labels) for each in one.spread)
            or any(term_matches(cluster, term, other.pod) for term in one.pod.affinity.required_anti)
            for one in pods
            for other in pods
        )

    def ruled_out(self, shape: int, places: Sequence[Place]) -> Bools:
        """Mark the nodes where one more member could not be bound, once these and the nominated pods are."""
        if self.are_any and places:
            return self._ruled_out(shape, places)
        if shape not in self._at_first:
            self._at_first[shape] = self._ruled_out(shape, ())
        return self._at_first[shape]

    def domains(self, order: Ints) -> Iterator[list[Bools]]:
        """Yield, for each topology domain that the members could share, the nodes that it leaves each shape.

        order: of the nodes, the most promising first. A gang that needs no domain has one, with every node.
        """
        shapes = self._shapes
        terms = {shape.together for shape in shapes if shape.together}
        everywhere = np.ones(len(self._nodes), np.bool_)
        if not terms:
            yield [everywhere] * len(shapes)
            return
        is_tied = [bool(each.together) or self._is_required(each.incoming.pod, terms) for each in shapes]
        domain = self._domain_of_nodes({term.topology_key for each in terms for term in each})
        hosts = [pod.nominated_node for pod in self._nominated if self._is_required(pod, terms)]
        taken = domain[np.isin(self._nodes, self._cluster.nodes.rows(hosts))]

        # First the domains that hold the most members, and of those the one that `order` fills soonest.
        held = np.zeros(domain.max() + 2, np.int64)  # NONE picks the last item
        filled_at = np.zeros(len(held), np.int64)
        for shape in (shape for shape, tied in zip(shapes, is_tied, strict=True) if tied):
            left = np.full(len(held), len(shape.members))
            for turn, node in enumerate(order[shape.capacity[order] > 0].tolist()):
                if left[domain[node]] > 0:
                    left[domain[node]] -= shape.capacity[node]
                    filled_at[domain[node]] = max(filled_at[domain[node]], turn)
            held += len(shape.members) - left.clip(min=0)
        for number in np.lexsort((filled_at[:-1], -held[:-1])).tolist():
            if not len(taken) or number in taken:
                yield [domain == number if tied else everywhere for tied in is_tied]

    def _is_required(self, pod: Pod, terms: set[tuple[Term, ...]]) -> bool:
        return any(requires(self._cluster, each, pod) for each in terms)

    def _domain_of_nodes(self, keys: set[str]) -> Ints:
        """Return (N,) a number for each node's domain under all of these keys, or NONE."""
        domains = np.column_stack([self._cluster.nodes.domains(key)[self._nodes] for key in keys])
        numbers = np.unique(domains, axis=0, return_inverse=True)[1].ravel()
        return np.where((domains == NONE).any(axis=1), NONE, numbers)

    def _ruled_out(self, number: int, places: Sequence[Place]) -> Bools:
        shape = self._shapes[number]
        pod = shape.incoming.pod
        coming = self._nominated + list(map(self._pod_at, places))
        ruled_out = ruled_out_by(coming, self._cluster, shape.incoming, self._nodes)
        if shape.over_skew.any() and not any(spreads_over(pod, other) for other in coming):
            ruled_out |= shape.over_skew
        wanted = PortSet(pod.ports)
        for other, node in places if pod.ports else ():
            ruled_out[node] |= wanted.conflicts(self._shapes[other].incoming.pod.ports)
        return ruled_out

    def _pod_at(self, place: Place) -> Pod:
        if place not in self._planned:
            shape, node = place
            name = self._cluster.nodes.names.key(self._nodes[node])
            pod = self._shapes[shape].incoming.pod
            self._planned[place] = pod._replace(uid="", nominated_node=name, priority=self._priority)
        return self._planned[place]
