"""Which schedulers' pods the policy's filters hold for.

Only under the offload profile does a scheduler ask before it places a pod. Under another, preemption alone
would obey, and a pod could wait for a node that the scheduler would have let it use.
"""

import logging

from extender.cache.cluster import Cluster
from extender.kube.pod import Pod
from extender.policy.plugins.filtering import rejections
from extender.policy.reload import PolicyFile
from scoring.arrays import Bools

log = logging.getLogger(__name__)


class LiveFilters:
    """Turns the filters on for each scheduler whose calls show that it has the offload profile."""

    def __init__(self, cluster: Cluster, policy: PolicyFile) -> None:
        self._cluster = cluster
        self._policy = policy
        self._obeying: set[str] = set()  # by scheduler name
        self._warned: set[str] = set()  # the same, under the policy in force
        cluster.rejections = self._rejections
        policy.listeners.append(self._warned.clear)

    def note_call(self, pod: Pod, *, shows_offload: bool) -> None:
        """Call this before a verb judges any node."""
        name = pod.scheduler
        if shows_offload:
            self._obeying.add(name)
        filters = self._policy.loaded.policy.filters
        if filters and name not in self._obeying and name not in self._warned:
            self._warned.add(name)
            log.warning(
                "the policy's filters have no effect on the pods of %r, whose calls do not show the offload "
                "profile: %s",
                name,
                ", ".join(each.name for each in filters),
            )

    def _rejections(self, pod: Pod) -> dict[str, Bools]:
        filters = self._policy.loaded.policy.filters if pod.scheduler in self._obeying else ()
        return rejections(self._cluster, filters, pod)
