"""Letting the last pod's binding reach the cache before the next pod is scored.

The scheduler binds in the background, and in a burst it runs dozens of pods ahead of any watch. A scorer that
goes by how full nodes are would then see none of them.
"""

import asyncio
import time
from collections.abc import Sequence

from prometheus_client import Counter

from extender.cache.cluster import Cluster
from extender.kube.pod import Pod
from extender.policy.plugins.choice import Scorer
from extender.verbs.preempt.pending import is_settled

# Seconds. The rest follows a wait in vain, so that pods that are held, as by a permit, cost little.
PATIENCE, REST = 0.25, 1.0
POLL = 0.001


class LastBinding:
    def __init__(self, cluster: Cluster, waited: Counter) -> None:
        self._cluster, self._waited = cluster, waited
        self._uid, self._until, self._rest_until = "", 0.0, 0.0

    def expect(self, pod: Pod, scorers: Sequence[Scorer]) -> None:
        """The scheduler is about to place this pod."""
        # Affinity is chosen for speed, and has offload for when it must be exact. A claim can take minutes.
        worth_it = any(scorer.name != "affinity" for scorer in scorers) and not pod.has_claims
        now = time.monotonic()
        self._uid, self._until = pod.uid if worth_it and now >= self._rest_until else "", now + PATIENCE

    async def wait(self, pod: Pod) -> None:
        started = now = time.monotonic()
        while self._uid not in ("", pod.uid) and not is_settled(self._cluster, self._uid):
            if now >= self._until:
                self._uid, self._rest_until = "", now + REST * (now > started)
                break
            await asyncio.sleep(POLL)
            now = time.monotonic()
        if now > started:
            self._waited.inc(now - started)
