"""Sorting a gang's members into shapes, and what keeps each shape off each node."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from extender.cache.affinity import matching_all, term_matches
from extender.cache.cluster import Cluster
from extender.cache.storage import ints
from extender.kube.affinity import Term
from extender.kube.incoming import Incoming
from extender.kube.pod import Pod
from extender.kube.selectors import Selector
from extender.model.fit.filters import admitting
from extender.model.fit.need import TOPOLOGY_SPREAD
from extender.model.fit.needs import Needs, needs_of
from extender.model.fit.plugins import rejected
from extender.policy.protection_index import ProtectionIndex
from extender.preempt.victims.harm import VictimAttributes, attributes_of
from scoring.arrays import Bools, Ints, IntTable

MAX_MEMBERS = 256  # in one plan, which keeps it within a second. A larger gang gets one plan after another
MAX_TABLES = 8  # each takes a pass over all the pods. A gang has a leader and workers, and seldom more
_MANY = 2**20  # more pods than any node can hold


class Shape(NamedTuple):
    """Members that can take each other's node. All the shapes of a gang share N nodes and their P pods."""

    members: list[Incoming]
    # One of them, less the constraints that depend on where the others go. `Ties` looks after those.
    incoming: Incoming
    together: tuple[Term, ...]  # its required affinity, if only other members can meet that
    over_skew: Bools  # (N,) by the bound pods alone
    needs: Needs
    attributes: VictimAttributes
    may_go: Bools  # (P,) for these members, which no protection stops
    capacity: Ints  # (N,) how many of them the node holds at most, once those pods are gone

    @property
    def rights(self) -> tuple[bool, int]:
        """A shape with more may have all the victims that one with less may."""
        return self.incoming.may_preempt, self.incoming.pod.priority

    def taken_by(self, pod: Pod) -> Ints:
        """Return (D,) what another member adds to this shape's need on its node."""
        return _taken(self.needs, pod)


def alike(members: Sequence[Incoming]) -> list[list[Incoming]]:
    """Group the members that the filters treat alike, their volumes and filter plugins aside."""
    keys = {each.key for member in members for selector in _selectors(member) for each in selector}
    groups: defaultdict[Hashable, list[Incoming]] = defaultdict(list)
    for member in members:
        pod = member.pod
        labels = tuple(label for label in pod.labels if label[0] in keys)  # most name the member itself
        terms = pod.affinity.required, pod.affinity.required_anti
        constraints = member.may_preempt, repr(member.placement), member.spread
        groups[pod.priority, pod.requests, pod.ports, terms, labels, constraints].append(member)
    return list(groups.values())


def shapes_of(
    cluster: Cluster,
    protections: ProtectionIndex,
    groups: Sequence[list[Incoming]],
    spared: Iterable[Pod],
    now: float,
) -> list[Shape]:
    """groups: from `alike`. spared: bound members, which are no victims of their own gang."""
    by_nodes = [_by_admitting_nodes(cluster, members) for members in groups]
    nodes = np.unique(np.concatenate([np.frombuffer(key, np.int64) for each in by_nodes for key in each]))
    names = list(map(cluster.nodes.names.key, nodes.tolist()))
    own_rows = ints(cluster.pods.rows[pod.uid] for pod in spared)
    gang = [members[0].pod for members in groups] + cluster.nominated()
    shapes = []
    for members, parts in zip(groups, by_nodes, strict=True):
        shape = _shape(cluster, protections, members, gang, names, own_rows, now)
        for key, part in parts.items():
            is_admitted = np.isin(nodes, np.frombuffer(key, np.int64))
            shapes.append(only_on(shape._replace(members=part), is_admitted))
    return shapes


def strongest(shapes: Iterable[Shape]) -> Shape:
    return max(shapes, key=lambda shape: shape.rights)


def only_on(shape: Shape, nodes: Bools) -> Shape:
    needs = shape.needs._replace(usable=shape.needs.usable & nodes)
    return shape._replace(needs=needs, capacity=shape.capacity * nodes)


def capacity_without(cluster: Cluster, incoming: Incoming, needs: Needs, victims: Bools) -> Ints:
    """Return (N,) how many pods like this one each node holds, once these pods are gone."""
    pod = incoming.pod
    held = copies(-needs.left_short(victims), _taken(needs, pod)) * needs.usable
    is_alone = pod.ports or any(term_matches(cluster, term, pod) for term in pod.affinity.required_anti)
    return held.clip(max=1 if is_alone else _MANY)


def copies(spare: IntTable, taken: Ints) -> Ints:
    """Return how many members each node holds. spare: (N, D) what is left after the first. taken: (D,)"""
    more = (spare[:, taken > 0] // taken[taken > 0]).min(axis=1, initial=_MANY)
    held: Ints = (spare >= 0).all(axis=1) * (1 + more)
    return held


def _shape(
    cluster: Cluster,
    protections: ProtectionIndex,
    members: list[Incoming],
    gang: list[Pod],
    names: list[str],
    own_rows: Ints,
    now: float,
) -> Shape:
    incoming = members[0]
    pod = incoming.pod
    together = pod.affinity.required
    is_met_within = together and any(requires(cluster, together, other) for other in gang)
    if is_met_within and not len(matching_all(cluster, together)):
        incoming = incoming._replace(pod=pod._replace(affinity=pod.affinity._replace(required=())))
    else:
        together = ()
    needs = needs_of(cluster, incoming, names, in_tree_only=True)  # plugins are asked for each member
    attributes = attributes_of(cluster, protections, pod, needs.pods, now)
    eligible = attributes.eligible & (incoming.may_preempt | ~attributes.harmful)
    eligible[np.isin(needs.pods, own_rows)] = False
    attributes = attributes._replace(eligible=eligible, harmful=attributes.harmful & eligible)
    may_go = eligible & protections.passable(attributes.overrides)[attributes.protection]
    may_go &= ~attributes.under_spent_budget()

    # The skew changes with each member, so it is no fixed need.
    spread = needs.columns(TOPOLOGY_SPREAD)
    over_skew = needs.need[:, spread].max(axis=1, initial=0) > 0
    needs.need[:, spread] = 0
    if needs.gives[:, spread][eligible].any():  # victims change it too, so it is left to each member's call
        incoming = incoming._replace(spread=())
        over_skew[:] = False
    capacity = capacity_without(cluster, incoming, needs, may_go)
    return Shape(members, incoming, together, over_skew, needs, attributes, may_go, capacity)


def requires(cluster: Cluster, terms: tuple[Term, ...], pod: Pod) -> bool:
    return bool(terms) and all(term_matches(cluster, term, pod) for term in terms)


def _by_admitting_nodes(cluster: Cluster, members: list[Incoming]) -> dict[bytes, list[Incoming]]:
    """Volumes and filter plugins can give each member its own nodes. The key is the bytes of those rows."""
    by_volumes: dict[Hashable, Ints] = {}
    parts: defaultdict[bytes, list[Incoming]] = defaultdict(list)
    for member in members:
        if len(by_volumes) >= MAX_MEMBERS:  # its volumes are left for a later plan
            member = member._replace(pod=member.pod._replace(claims=(), disks=()))
        volumes = member.pod.claims, member.pod.disks
        if volumes not in by_volumes:
            by_volumes[volumes] = admitting(cluster, member, cluster.nodes.all_rows())
        nodes = by_volumes[volumes]
        parts[nodes[~rejected(cluster, member.pod, nodes)].tobytes()].append(member)
    return parts


def _selectors(member: Incoming) -> Iterable[Selector]:
    affinity = member.pod.affinity
    yield from (term.selector for term in affinity.required + affinity.required_anti)
    yield from (spread.selector for spread in member.spread)


def _taken(needs: Needs, pod: Pod) -> Ints:
    requests = dict(pod.requests)
    taken = np.zeros(needs.need.shape[1], np.int64)
    taken[: len(needs.resources)] = [requests.get(name, 0) for name in needs.resources]
    return taken
