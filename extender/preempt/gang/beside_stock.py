"""Keeping the promise for a plan as a whole: it ranks no lower than stock's victims for each member."""

from collections.abc import Sequence

import numpy as np

from extender.cache.cluster import Cluster
from extender.cache.storage import ints
from extender.kube.groups import Group
from extender.model.one_by_one import one_by_one
from extender.preempt.gang.drafts import Draft, Drafter, Start
from extender.preempt.gang.ledger import Victim
from extender.preempt.gang.pool import Pool
from extender.preempt.gang.search import Judged, Search, judged
from extender.preempt.gang.shapes import Shape, capacity_without
from extender.preempt.gang.ties import Ties
from scoring.arrays import NONE
from scoring.victims.problem import FORBIDDEN

SAMPLE = 500  # nodes. Stock itself compares no more, in the largest cluster


def held_to_stock(
    cluster: Cluster,
    group: Group,
    pool: Pool,
    shapes: Sequence[Shape],
    ties: Ties,
    search: Search,
    draft: Draft,
) -> Draft:
    """Return the draft, or one that keeps the promise where it does not."""
    ours = judged(pool, draft)
    if not (
        ours.overrides or ours.rank.violations or ours.rank.outages or _might_go_lower(cluster, shapes, ours)
    ):
        return draft
    theirs = _draft_of_stock(cluster, group, pool, shapes, search.drafter, draft.start)
    if theirs is None or (stock := judged(pool, theirs)).overrides:
        return draft
    # Another cost is its author's own measure of harm, so only the default is held to stock's outages.
    limit = stock.rank if pool.is_default_cost else None
    choices = [ours, stock]
    if ours.harm(limit) > ours.harm() and (careful := Search(pool.avoiding_outages(), shapes, ties).best()):
        choices.append(judged(pool, careful))
    return min(choices, key=lambda each: each.harm(limit)).draft


def _might_go_lower(cluster: Cluster, shapes: Sequence[Shape], ours: Judged) -> bool:
    """True if victims of lower priority than the draft's highest might do, or more members be placed."""
    if any(ours.draft.left) or not any(ours.rest):
        return any(ours.draft.left)
    for shape in shapes:
        is_lower = cluster.pods.facts["priority"][shape.needs.pods] < ours.rank.priority
        victims = shape.may_go & (is_lower | ~shape.attributes.harmful)
        if capacity_without(cluster, shape.incoming, shape.needs, victims).sum() < len(shape.members):
            return False
    return True


def _draft_of_stock(
    cluster: Cluster, group: Group, pool: Pool, shapes: Sequence[Shape], drafter: Drafter, like: Start
) -> Draft | None:
    """Return None if stock's victims are protected, or its pods could not all be bound where it puts them."""
    nodes = shapes[0].needs.nodes
    could_help = np.any([shape.capacity > 0 for shape in shapes], axis=0)
    sample = nodes if len(nodes) <= SAMPLE else nodes[could_help][:SAMPLE]
    chosen = one_by_one(cluster, group, [shape.members for shape in shapes], sample)
    position = np.full(len(cluster.pods.serials), NONE)  # in the pool, by pod row
    position[pool.rows] = np.arange(len(pool.rows))
    places = []
    victims: dict[int, set[int]] = {}
    for number, shape in enumerate(shapes):
        for pick in filter(None, (chosen.get(member.pod.uid) for member in shape.members)):
            node = int(np.searchsorted(nodes, cluster.nodes.names.ids[pick.node]))
            places.append((number, node))
            rows = ints(cluster.pods.rows[pod.uid] for pod in pick.victims)
            victims.setdefault(node, set()).update(position[rows].tolist())
    if any(NONE in each for each in victims.values()):
        return None
    by_node = {node: tuple(Victim.of(pool, at) for at in sorted(each)) for node, each in victims.items()}
    draft = drafter.begin(Start(like.order, like.nodes, places=places, victims=by_node))
    problem = pool.problem
    overspent = (budget for budget, spent in draft.ledger.spent.items() if spent > problem.allowed[budget])
    is_forbidden = any(problem.breach[budget] == FORBIDDEN for budget in overspent)
    return (
        draft if len(draft.places) == len(places) and drafter.has_room(draft) and not is_forbidden else None
    )
