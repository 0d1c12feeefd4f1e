"""Clearing nominations that lead nowhere.

One reserves room on its node, keeps node autoscalers from acting on the pod, and can keep the scheduler from
letting the pod preempt again. The scheduler clears none after an empty reply, or for a victim that is stuck.
"""

import logging
from collections.abc import Callable

from extender.cluster.mirror import Cluster
from extender.kube.incoming import Incoming
from extender.kube.placement import read_placement
from extender.kube.pod import Pod
from extender.server.events import Write
from extender.sources.api import Api
from extender.verbs.decision import Decision
from extender.verbs.ledger import Ledger
from extender.verbs.room import is_stale, waiting_on_stuck_pods

log = logging.getLogger(__name__)


class Nominations:
    def __init__(
        self, cluster: Cluster, ledger: Ledger, api: Api, write: Write, clock: Callable[[], float]
    ) -> None:
        self._cluster, self._ledger, self._api, self._write, self._clock = cluster, ledger, api, write, clock
        self._schedulers: set[str] = (
            set()
        )  # those that have called us; the pods of others are not ours to change
        self._calls: dict[
            str, tuple[Incoming, bool]
        ] = {}  # by UID: the last call, and whether it was refused
        self._suspects: set[str] = set()

    def note(self, incoming: Incoming, decision: Decision) -> None:
        self._schedulers.add(incoming.pod.scheduler)
        self._calls[incoming.pod.uid] = incoming, not decision.victims

    def stale(self) -> list[Pod]:
        """Those that were stale at the last look too. The first look may be halfway through a change."""
        pending = self._cluster.pending
        self._calls = {uid: call for uid, call in self._calls.items() if uid in pending.records}
        waiting = waiting_on_stuck_pods(self._cluster, self._clock())
        uids = {pod.uid for pod in waiting if pod.scheduler in self._schedulers}
        uids |= {uid for uid, (_, refused) in self._calls.items() if refused and uid in pending.nominated}
        before, self._suspects = (
            self._suspects,
            {uid for uid in uids if self._is_stale(pending.nominated[uid])},
        )
        # One on each node: the others there may be stale only because of it.
        pods = (pending.nominated[uid] for uid in sorted(before & self._suspects))
        return list({pod.nominated_node: pod for pod in pods}.values())

    async def clear(self, pod: Pod) -> None:
        if self._cluster.pod(pod.uid) == pod and self._is_stale(pod):
            self._suspects.discard(pod.uid)
            if await self._write("clear-nomination", self._api.clear_nomination(pod)):
                log.info("cleared the nomination of %r to %r", pod.full_name, pod.nominated_node)

    def _is_stale(self, pod: Pod) -> bool:
        if pod.uid in self._calls:
            incoming, _ = self._calls[pod.uid]
        else:  # nominated before we started, so its tolerations and spread constraints are not known
            incoming = Incoming(pod, True, read_placement({"tolerations": [{"operator": "Exists"}]}), ())
        return is_stale(self._cluster, self._ledger, incoming, pod.nominated_node, self._clock())
