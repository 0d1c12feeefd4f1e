"""Letting the last pod's binding reach the cache before the next pod is scored.

The scheduler binds in the background, and in a burst it runs dozens of pods ahead of any watch. A scorer that
goes by how full nodes are would then see none of them.
"""

from functools import partial

from prometheus_client import Counter

from extender.cache.cluster import Cluster
from extender.kube.pod import Pod
from extender.policy.reload import PolicyFile
from extender.sources.clock import Clock, Deadline, wait_for_cache

# Seconds.
MAX_WAIT = 0.25  # a binding shows in milliseconds, so one that takes this long is being held
# If a wait times out, say in a gang's Permit phase, waiting is off for this long. Such pods then cost the
# scheduler a fifth of its time at most.
OFF_AFTER_TIMEOUT = 1.0


class LastBinding:
    """Remembers the pod that was scored last, and makes the next call wait until the cache shows it bound."""

    def __init__(self, cluster: Cluster, policy: PolicyFile, clock: Clock, waited: Counter) -> None:
        """waited: counts the seconds."""
        self._cluster = cluster
        self._policy = policy
        self._now = clock.monotonic
        self._waited = waited
        self._uid = ""
        self._until = 0.0
        self._off_until = 0.0

    def note(self, pod: Pod) -> None:
        """Note that the scheduler is about to place this pod."""
        # Affinity is chosen for speed, and has offload for when it must be exact. A claim can take minutes.
        scorers = self._policy.loaded.policy.scoring
        is_worth_it = any(each.name != "affinity" for each in scorers) and not pod.has_claims
        self._uid = pod.uid if is_worth_it and self._now() >= self._off_until else ""
        self._until = self._now() + MAX_WAIT

    async def wait(self, pod: Pod, deadline: Deadline) -> None:
        is_bound = partial(self._cluster.is_settled, self._uid)
        started = self._now()
        if self._uid in ("", pod.uid) or started >= self._until or is_bound():
            return
        if not await wait_for_cache(self._cluster, is_bound, deadline.no_later_than(self._until)):
            self._uid = ""
            self._off_until = self._now() + OFF_AFTER_TIMEOUT
        self._waited.inc(self._now() - started)
