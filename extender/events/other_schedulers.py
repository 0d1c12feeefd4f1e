"""Protected pods that another scheduler preempts. We cannot stop that, but it must not go unseen."""

import logging
from collections.abc import Callable, Collection

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge

from extender.cache.cluster import Cluster
from extender.kube.pod import DEFAULT_SCHEDULER, Pod
from extender.pending.events import Events
from extender.policy.model import BuiltIn
from extender.policy.reload import PolicyFile
from extender.sources.clock import Clock
from scoring.arrays import NONE

log = logging.getLogger(__name__)

REASON = "ProtectedPodPreempted"
MAX_SCHEDULERS = 20  # with a label of their own. Whoever may write a pod's status can make up names


class OtherSchedulers:
    """Follows the pods that get the condition DisruptionTarget from a scheduler."""

    def __init__(
        self,
        cluster: Cluster,
        policy: PolicyFile,
        clock: Clock,
        registry: CollectorRegistry,
        events: Events | None,
        own_names: Callable[[], Collection[str]],
        has_judged: Callable[[], bool],
    ) -> None:
        """own_names: of the schedulers that are known to call this server."""
        self._has_judged = has_judged  # until then, one look at a pod would have to judge them all
        self._cluster = cluster
        self._policy = policy
        self._clock = clock
        self._events = events
        self._own_names = own_names
        self._count = Counter(
            "reprieve_protected_preempted",
            "Protected pods that another scheduler preempted.",
            ["scheduler"],
            registry=registry,
        )
        self._last = Gauge(
            "reprieve_protected_preempted_timestamp_seconds",
            "When it last did.",
            ["scheduler"],
            registry=registry,
        )
        self._labelled = {DEFAULT_SCHEDULER}
        self._count.labels(DEFAULT_SCHEDULER)
        self._last.labels(DEFAULT_SCHEDULER)
        cluster.preemption_listeners.append(self._note)

    def _note(self, victim: Pod, scheduler: str) -> None:
        # A standby gets no calls, and must not take its own leader's overrides for another's doing.
        is_ours = scheduler in (self._own_names() or {DEFAULT_SCHEDULER})
        if is_ours or not self._has_judged() or self._policy.is_shadow:
            return
        rule = self._rule_of(victim)
        if not rule:
            return
        if len(self._labelled) < MAX_SCHEDULERS:
            self._labelled.add(scheduler)
        label = scheduler if scheduler in self._labelled else "other"
        self._count.labels(label).inc()
        self._last.labels(label).set(self._clock.wall())
        log.warning("the scheduler %r preempted %r, which %r protects", scheduler, victim.full_name, rule)
        if self._events:
            message = (
                f"The scheduler {scheduler} preempted this pod, although {rule} protects it. "
                "That scheduler does not ask kube-reprieve"
            )
            self._events.once(victim, REASON, message)

    def _rule_of(self, victim: Pod) -> str:
        protections = self._policy.protections
        row = self._cluster.pods.rows[victim.uid]
        number = protections.protection(np.array([row]), self._clock.wall())[0]
        if number != NONE:
            return str(protections.names[number])
        budgets = self._cluster.budgets.covering(row) if victim.ready else []
        is_spent = any(protections.is_hard(each) and not each.allowed for each in budgets)
        return BuiltIn.BUDGET.value if is_spent else ""
