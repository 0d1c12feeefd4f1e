"""Building one plan greedily: each next member goes where it adds the least harm."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from extender.preempt.gang.ledger import FIRST_COST, Ledger, Victim
from extender.preempt.gang.one_node import Members, OneNode
from extender.preempt.gang.pool import Pool
from extender.preempt.gang.prospects import Prospects
from extender.preempt.gang.shapes import Shape
from extender.preempt.gang.ties import Place, Ties
from scoring.arrays import NONE, Bools, Ints

SPARE_NODES = 24  # that are looked at, beyond one for each member
# A step is one look at a node, which takes some tens of microseconds. These take more.
STEPS_TO_SEARCH = 10
STEPS_FOR_TIES = 30


class Start(NamedTuple):
    """What a draft is built from."""

    order: tuple[int, ...]  # of the shapes
    nodes: list[Bools]  # by shape: those that it may use
    # With this, the harm of a large victim or of a gang is shared by the members that it makes room for.
    in_bulk: bool = True
    places: Sequence[Place] = ()
    victims: Mapping[int, tuple[Victim, ...]] = MappingProxyType({})  # by node; else they are searched for
    prepaid: Collection[int] = ()  # gangs
    banned: Collection[int] = ()  # nodes


@dataclass
class Draft:
    """A plan in the making."""

    start: Start
    ledger: Ledger
    left: list[int]  # by shape: the members that have no node
    places: list[Place] = field(default_factory=list)
    members: dict[int, Members] = field(default_factory=dict)  # by node
    victims: dict[int, tuple[Victim, ...]] = field(default_factory=dict)  # by node

    def add(self, node: int, shapes: Members, victims: tuple[Victim, ...]) -> None:
        """Put more members on a node. These victims replace those that it had."""
        self.ledger.remove(self.victims.get(node, ()))
        self.ledger.add(victims)
        self.victims[node] = victims
        self.members[node] = tuple(sorted(self.members.get(node, ()) + shapes))
        for shape in shapes:
            self.left[shape] -= 1

    def all_victims(self) -> list[Victim]:
        return list(chain.from_iterable(self.victims.values()))


class _Option(NamedTuple):
    """More members of one shape on one node."""

    harm: list[float]  # for each of them
    node: int
    added: int
    victims: tuple[Victim, ...]


class Drafter:
    """Builds drafts for one gang, and counts the steps that they take."""

    def __init__(self, pool: Pool, shapes: Sequence[Shape], ties: Ties, steps: int) -> None:
        self.prospects = Prospects(pool, shapes)
        self._pool = pool
        self._shapes = shapes
        self._ties = ties
        self._one_node = OneNode(pool, shapes)
        self._steps = steps

    @property
    def has_steps(self) -> bool:
        return self._steps > STEPS_TO_SEARCH * self._one_node.searches

    def build(self, start: Start) -> Draft:
        draft = self.begin(start)
        for shape in start.order:
            if draft.left[shape]:
                self._fill(draft, shape)
        return draft

    def begin(self, start: Start) -> Draft:
        """Return a draft with the start's places, less those that break a constraint or get no room."""
        draft = Draft(start, Ledger(self._pool), [len(shape.members) for shape in self._shapes])
        for gang in start.prepaid:
            draft.ledger.prepay(gang)
        by_node: dict[int, list[int]] = {}
        for shape, node in start.places:
            if self._usable(draft, shape)[node]:
                draft.places.append((shape, node))
                by_node.setdefault(node, []).append(shape)
        for node, shapes in by_node.items():
            members = tuple(sorted(shapes))
            victims = start.victims.get(node)
            if victims is None and (found := self._one_node.victims(node, members, draft.ledger)):
                victims = found.victims
            if victims is not None:
                draft.add(node, members, victims)
        draft.places = [place for place in draft.places if place[1] in draft.members]
        return draft

    def has_room(self, draft: Draft) -> bool:
        """For a draft whose victims were given: true if they are enough."""
        return all(
            self._one_node.are_enough(node, draft.members[node], each) for node, each in draft.victims.items()
        )

    def _usable(self, draft: Draft, shape: int) -> Bools:
        self._steps -= STEPS_FOR_TIES if self._ties.are_any else 1
        ruled_out = self._ties.ruled_out(shape, draft.places)
        usable: Bools = draft.start.nodes[shape] & (self._shapes[shape].capacity > 0) & ~ruled_out
        return usable

    def _fill(self, draft: Draft, shape: int) -> None:
        """An option is worked out again only when it seems the best, since most can only get dearer."""
        options: dict[int, _Option] = {}  # by node
        is_open = np.ones(
            len(self._shapes[shape].capacity), np.bool_
        )  # it is worth a look, or had a good one
        is_open[list(draft.start.banned)] = False
        order = self.prospects.order(shape, +draft.ledger.hits)
        usable = self._usable(draft, shape)

        def look_at(node: int) -> _Option | None:
            options.pop(node, None)
            if option := self._option(draft, shape, node):
                options[node] = option
            # A node that takes a breach leaves its turn to another, for as long as there are steps.
            is_open[node] = bool(option and not (any(option.harm[:FIRST_COST]) and self.has_steps))
            return option

        while draft.left[shape]:
            wanted = order[(usable & is_open)[order]][: draft.left[shape] + SPARE_NODES].tolist()
            unseen = [node for node in wanted if node not in options]
            for node in unseen:
                look_at(node)
            if not is_open[unseen].all():
                continue
            best = self._best(options, usable)
            if best is None:
                return
            if look_at(best.node) != best:
                continue
            gang = self._cheaper_gang(draft, shape, best)
            if gang == NONE:
                gangs = {victim.gang for victim in best.victims if not draft.ledger.hits[victim.gang]} - {
                    NONE
                }
                draft.add(best.node, (shape,) * best.added, best.victims)
                draft.places += [(shape, best.node)] * best.added
                usable = self._usable(draft, shape)
                del options[best.node]
            else:
                gangs = {gang}
                draft.ledger.prepay(gang)
            if gangs:  # their other nodes are cheaper now
                order = self.prospects.first(order, gangs)
                for node in self.prospects.nodes_of(gangs).tolist():
                    options.pop(node, None)
                    is_open[node] = node not in draft.start.banned

    def _best(self, options: dict[int, _Option], usable: Bools) -> _Option | None:
        if not self._ties.are_any:  # so a node that was usable stays so
            return min(options.values(), default=None)
        nodes: Ints = np.fromiter(options, np.int64)
        return min(map(options.__getitem__, nodes[usable[nodes]].tolist()), default=None)

    def _cheaper_gang(self, draft: Draft, shape: int, best: _Option) -> int:
        """Return a gang of victims that would make room at less harm for each member, or NONE."""
        if draft.start.in_bulk:
            for gang, harm in self.prospects.gangs(shape, draft.left[shape], draft.ledger.hits, most=1):
                if harm[:-2] < best.harm[:-2]:
                    return gang
        return NONE

    def _option(self, draft: Draft, shape: int, node: int) -> _Option | None:
        self._steps -= 1
        members = draft.members.get(node, ())
        most = min(int(self._shapes[shape].capacity[node]) - members.count(shape), draft.left[shape])
        if most < 1:
            return None
        ledger = draft.ledger
        earlier = draft.victims.get(node, ())
        ledger.remove(earlier)
        before = ledger.harm_of(earlier) if earlier else 0
        members = tuple(sorted((*members, shape)))
        found = self._one_node.victims(node, members, ledger)
        ledger.add(earlier)
        if found is None:
            return None
        added = 1
        if most > 1 and draft.start.in_bulk and not self._ties.are_any:
            added = min(most, 1 + self._one_node.room_left(found, members, shape))
        return _Option(((found.harm - before) / added).tolist(), node, added, found.victims)
