"""What would become of a gang, for `explain` and `audit`: its plan, beside what stock would do."""

from collections.abc import Iterable, Mapping

from typing_extensions import TypedDict

from extender.kube.pod import Pod
from extender.kube.schema import timestamp
from extender.model.one_by_one import one_by_one
from extender.preempt.gang.members import Gang
from extender.preempt.gang.shapes import MAX_TABLES, alike
from extender.preempt.record.losses import Losses, Totals, totals_of
from extender.tools.engine import Engine


class GangSide(TypedDict):
    """What one scheduler does for the members that have no node."""

    nodes: dict[str, str]  # by a member's name
    victims: list[str]  # namespace/name, less those that are leaving already
    evicted: Totals


class GangAnswer(TypedDict):
    """A gang with unbound members."""

    name: str  # namespace/name
    minimum: int | None
    members: int
    canStart: bool
    placeable: int  # under the policy, with the members that have a node already
    heldBy: list[str]
    heldUntil: str | None
    ours: GangSide  # empty if it cannot start
    stock: GangSide


def answer_for(engine: Engine, gang: Gang, now: float) -> GangAnswer:
    cluster = engine.cluster
    preemptor = gang.unbound[0].pod
    losses = Losses(cluster, engine.protections, now)

    def side(nodes: Mapping[str, str], victims: Iterable[Pod]) -> GangSide:
        pods = sorted(set(victims), key=lambda pod: (-pod.priority, pod.full_name))
        lost = losses.of(preemptor, pods)
        return GangSide(
            nodes=dict(sorted(nodes.items())),
            victims=[pod.full_name for pod in pods if pod.uid in lost],
            evicted=totals_of(list(lost.values())),
        )

    plan = engine.plan(gang, now)
    waiting = [each for each in gang.unbound if each.pod is preemptor or not each.pod.nominated_node]
    picks = one_by_one(cluster, gang.group, alike(waiting)[:MAX_TABLES], cluster.nodes.all_rows())
    names = {each.pod.uid: each.pod.name for each in waiting}
    return GangAnswer(
        name=gang.group.full_name,
        minimum=gang.minimum,
        members=gang.size,
        canStart=plan.can_start,
        placeable=plan.placeable,
        heldBy=list(plan.hold.rules),
        heldUntil=timestamp(plan.hold.until) if plan.hold.until else None,
        ours=side(
            {pod.name: pod.nominated_node for pod, _ in plan.nominees if pod.uid in names}, plan.victims
        ),
        stock=side(
            {names[uid]: pick.node for uid, pick in picks.items()},
            (victim for pick in picks.values() for victim in pick.victims),
        ),
    )
