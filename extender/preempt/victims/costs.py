"""Calling the cost plugin, and bringing its answer to the form that the victim search takes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from extender.cache.storage import ints
from extender.kube.pod import Pod
from extender.policy.model import DEFAULT
from extender.policy.plugins.choice import Cost
from extender.policy.plugins.victims_view import VictimsView
from extender.policy.workloads import Workloads
from scoring.arrays import NONE, Bools, Floats, Ints, Ragged
from scoring.plugins.api import Paid, Part
from scoring.room import PLENTY
from scoring.scaling import whole_costs
from scoring.victims.costs import ROOM, UNLIMITED, Costs


class Weighed(NamedTuple):
    """The cost plugin's answer. Its view has the possible victims, then the pods that stop with them."""

    plugin: Cost
    view: VictimsView
    parts: dict[str, Part]
    costs: Costs  # for the pods of the view
    position: Ints  # by pod row: where it is in the view, or NONE

    def in_parts(self, victims: Sequence[Pod]) -> dict[str, dict[str, float]]:
        """Return what each victim adds to the cost, by UID. The first of a gang pays for all of it."""
        view, position, pods = self.view, self.position, self.view.workloads.cluster.pods
        rows = [row for pod in victims if position[row := pods.rows[pod.uid]] != NONE]
        # Each victim that competes for room has the same chance of being left with none.
        unlucky = 1 - ROOM / max(ROOM, self.costs.room[position[rows]].sum())
        found = {}
        for row, step in zip(
            rows, view.workloads.in_turn(rows, alone=not self.plugin.whole_gangs), strict=True
        ):
            at, lost = position[row], ints()
            if step.lost > step.lost_before:
                lost = np.flatnonzero(view.workload_numbers == view.workload_numbers[at])
                lost = lost[(step.lost_before < view.nth[lost]) & (view.nth[lost] <= step.lost)]
            shown = position[step.stopped][position[step.stopped] != NONE]
            parts = {}
            for name, (values, paid) in self.parts.items():
                if paid is Paid.IF_NO_ROOM_LEFT:
                    parts[name] = float(values[at] * unlucky) if self.costs.room[at] else 0.0
                else:
                    parts[name] = float(values[shown if paid is Paid.BY_POD else lost].sum())
            found[pods.records[row].uid] = parts if len(shown) or any(parts.values()) else {}
        return found


def weigh(workloads: Workloads, chosen: Cost, preemptor: Pod, victims: Ints) -> Weighed:
    """victims: at least one pod row."""
    # Rows come node by node, which jumps about in memory. In order, the view reads its columns faster.
    victims = np.sort(victims)
    for plugin in (chosen, DEFAULT.preemption.cost):
        others = workloads.stopped_with(victims) if plugin.whole_gangs else ints()
        view = VictimsView(workloads, preemptor, np.append(victims, others))
        parts: dict[str, Part] = {}
        if plugin.run(view, parts) is not None:  # the default has no guard, so it always answers
            break
    position = np.full(len(workloads.staying) + 1, NONE)  # NONE picks the last item
    position[view.rows] = np.arange(len(view))
    return Weighed(plugin, view, parts, _costs(view, position, parts, plugin.whole_gangs), position)


def for_pods(costs: Costs, at: Ints) -> Costs:
    """Return the costs of the pods at these positions. NONE stands for a pod that is leaving anyway."""

    def picked(values: Ints, otherwise: int = 0) -> Ints:
        return np.append(values, otherwise)[at]

    return costs._replace(
        own=picked(costs.own),
        workload=picked(costs.workload, NONE),
        part=picked(costs.part),
        down=picked(costs.down),
        room=picked(costs.room),
        waiting=picked(costs.waiting),
    )


def plain_costs(own: Ints) -> Costs:
    """Return the costs of pods that each cost their own, and nothing else."""
    zeros, no_steps = np.zeros(len(own), np.int64), Ragged(ints(), ints(), ints())
    return Costs(
        own,
        workload=zeros + NONE,
        part=zeros,
        down=zeros,
        room=zeros,
        waiting=zeros,
        steps=no_steps,
        whole=ints(),
        outage_at=ints(),
    )


def _costs(view: VictimsView, position: Ints, parts: dict[str, Part], whole_gangs: bool) -> Costs:
    def total(paid: Paid) -> Floats:
        return sum((each.values for each in parts.values() if each.paid is paid), np.zeros(len(view)))

    own, step, waiting = whole_costs(
        total(Paid.BY_POD), total(Paid.BY_READY_POD_LOST), total(Paid.IF_NO_ROOM_LEFT)
    )
    costs = plain_costs(own.clip(min=1))
    if waiting.any():
        is_scarce = (view.places > 0) & (view.places < PLENTY)
        room = np.where(is_scarce, ROOM // view.places.clip(min=1), 0)
        costs = costs._replace(room=room, waiting=waiting * is_scarce)
    shares_whole = _sharing_a_whole(view) if whole_gangs else np.zeros(len(view), np.bool_)
    if shares_whole.any() or view.serving.any():
        costs = _with_services(view, costs, step)
    return _with_wholes(view, position, costs, shares_whole) if shares_whole.any() else costs


def _with_services(view: VictimsView, costs: Costs, step: Ints) -> Costs:
    """Give each workload its steps, and the number of them that make an outage."""
    workload, serving = view.workload_numbers, np.flatnonzero(view.serving)
    ready = np.bincount(workload[serving], minlength=workload.max() + 1)
    stop, values = np.cumsum(ready), np.zeros(len(serving), np.int64)
    values[(stop - ready)[workload[serving]] + view.nth[serving] - 1] = step[serving]
    outage_at = np.zeros(len(ready), np.int64)
    outage_at[workload[serving]] = view.services.outage_at[serving]
    return costs._replace(
        workload=np.where(view.serving, workload, NONE),
        down=view.serving.astype(np.int64),
        steps=Ragged(stop - ready, stop, values),
        whole=np.full(len(ready), UNLIMITED),
        outage_at=outage_at,
    )


def _sharing_a_whole(view: VictimsView) -> Bools:
    """Mark the pods of the workloads in which one pod can stop another."""
    stops_others = view.workloads.stops_others(view.rows)
    if not stops_others.any():
        return stops_others
    is_marked = np.zeros(view.workload_numbers.max() + 1, np.bool_)
    is_marked[view.workload_numbers[stops_others]] = True
    return is_marked[view.workload_numbers] & view.workloads.staying[view.rows]


def _with_wholes(view: VictimsView, position: Ints, costs: Costs, shares_whole: Bools) -> Costs:
    """Make each of these pods pay for all that stops with it, and its workload pay for each pod once.

    Their own costs become their parts, which the whole caps. As their own they keep only a tie-break.
    """
    workloads, workload, count = view.workloads, view.workload_numbers, len(costs.whole)
    own = costs.own.astype(np.float64)
    part, down, tie_break = own.copy(), costs.down.copy(), np.ones(len(view), np.int64)
    start, stop, steps = costs.steps
    whole = np.bincount(workload, own * shares_whole, count).astype(np.float64)
    is_capped = whole > 0
    whole += np.bincount(np.repeat(np.arange(count), stop - start), steps, count)

    if workloads.leader is not None:  # a leader pays for its dependents
        leaders = position[workloads.leader[view.rows]]
        led = np.flatnonzero(leaders != NONE)
        is_inside = workload[led] == workload[leaders[led]]
        np.add.at(part, leaders[led], own[led])
        np.add.at(down, leaders[led], costs.down[led] * is_inside)
        np.add.at(whole, workload[leaders[led]], own[led] * ~is_inside)
    if workloads.gang is not None:  # a member pays for its gang
        members = np.flatnonzero(workloads.gang[view.rows] != NONE)
        gang = workloads.gang[view.rows[members]]
        tie_break[members] = _within_gangs(gang, part[members])
        part[members] = np.bincount(gang, part[members])[gang]
        down[members] = np.bincount(gang, down[members])[gang]

    # Scaled again, since a whole can be more than any pod's cost.
    part = np.minimum(part, whole[workload]) * shares_whole
    scaled = whole_costs(own, part, whole, steps.astype(float), costs.waiting.astype(float))
    return costs._replace(
        own=np.where(shares_whole, tie_break, scaled[0].clip(min=1)),
        workload=np.where(shares_whole, workload, costs.workload),
        part=scaled[1],
        down=down,
        whole=np.where(is_capped, scaled[2], UNLIMITED),
        steps=Ragged(start, stop, scaled[3]),
        waiting=scaled[4],
    )


def _within_gangs(gang: Ints, costs: Floats) -> Ints:
    """Give members the least whole costs that put fewer of a gang's pods first, and then the cheaper ones."""
    order = np.lexsort((costs, gang))
    gang, rank = gang[order], np.cumsum(np.diff(costs[order], prepend=0) != 0)
    lowest, highest = rank[np.searchsorted(gang, gang)], rank[np.searchsorted(gang, gang, "right") - 1]
    small = np.zeros(len(gang), np.int64)
    small[order] = (highest - lowest + 1) + (rank - lowest)
    return small
