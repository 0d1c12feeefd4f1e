"""What a pending pod's own status says of its past. It is how waiting outlives a restart."""

import re
from functools import lru_cache

from extender.kube.pod import SCHEDULER_ERROR, Failure, Pod
from extender.pending.writer import GIVEN_NODE

# What DefaultPreemption says when a call to an extender failed, or its reply was empty.
_FAILED_PREEMPT = re.compile(r'/preempt(\?\S*)?": |failed preempt(\?\S*)? with extender')
_EMPTY_REPLY = "no candidate node for preemption"
_FAILED_FILTER = re.compile("offload/filter|kube-reprieve is not ready")


def shows_a_failed_call(failure: Failure | None) -> bool:
    return failure is not None and _FAILED_PREEMPT.search(failure.message) is not None


@lru_cache(maxsize=1024)
def shows_a_refusal(failure: Failure | None) -> bool:
    return failure is not None and (_EMPTY_REPLY in failure.message or shows_a_failed_call(failure))


def lost_node(pod: Pod) -> str:
    """Return the node of a nomination that the scheduler cleared because offload's filter failed, if any."""
    failure = pod.failure
    if pod.nominated_node or failure is None or failure.reason != SCHEDULER_ERROR:
        return ""
    return dict(pod.annotations).get(GIVEN_NODE, "") if _FAILED_FILTER.search(failure.message) else ""
