"""The gangs that are waiting to start."""

from collections.abc import Iterator
from itertools import islice

from extender.cache.cluster import Cluster
from extender.kube.groups import Group
from extender.kube.incoming import Incoming
from extender.policy.protection_index import ProtectionIndex
from extender.preempt.gang.members import named_by
from extender.tools.engine import Engine
from extender.tools.gangs import GangAnswer, answer_for
from extender.tools.specs import Specs

MAX_GANGS = 20  # each takes a second or two in the largest cluster


def waiting_gangs(
    cluster: Cluster, protections: ProtectionIndex, specs: Specs, now: float
) -> Iterator[GangAnswer]:
    """Yield an answer for each, the highest priority first. Each is tried alone."""
    firsts: dict[Group, Incoming] = {}
    waiting = (pod for pod in cluster.pending.records.values() if pod.due is None and not pod.nominated_node)
    for pod in sorted(waiting, key=lambda pod: (-pod.priority, pod.full_name)):
        named = named_by(cluster, protections, pod)
        if named and named.group not in firsts and not pod.gated and (incoming := specs.incoming(pod)):
            firsts[named.group] = incoming
    engine = Engine(cluster, protections)
    gangs = (engine.gang([incoming]) for incoming in firsts.values())
    for gang in islice((gang for gang in gangs if gang and gang.size + gang.to_come > 1), MAX_GANGS):
        yield answer_for(engine, gang, now)
