"""Finding out where a pod is going while it waits for a volume: the scheduler writes that on the claim."""

import logging
import math

from extender.cache.cluster import Cluster
from extender.kube.kinds import read
from extender.kube.storage import Claim
from extender.offload.assumed import AssumedPod
from extender.runtime.clock import Deadline
from extender.sources.api import Api, path_of
from scoring.arrays import NONE

log = logging.getLogger(__name__)

# Seconds.
FIRST_READ = 0.03  # after our answer; most pods are bound by then, and need no read
TIMEOUT = 0.3  # the scheduler places nothing meanwhile, and doing without the answer is safe


def next_read(assumed: AssumedPod) -> float:
    """Return the monotonic time at which its claims are due to be read. Each interval doubles the last."""
    if not assumed.pod.claims or len(assumed.nodes) <= 1:
        return math.inf
    return assumed.since + max(FIRST_READ, 2 * assumed.claims_read)


async def read_claims(api: Api, cluster: Cluster, assumed: AssumedPod, deadline: Deadline) -> bool:
    """Narrow an assumed pod to one node, if its claims name one. Return false if they could not be read."""
    assumed.claims_read, pod = deadline.clock.monotonic() - assumed.since, assumed.pod
    try:
        async with deadline.within(TIMEOUT).enforced():
            for name in pod.claims:
                raw = await api.get(path_of("v1", pod.namespace, "persistentvolumeclaims", name))
                claim = raw and read("PersistentVolumeClaim", raw)
                # The scheduler accepts only the selected node until the claim has a volume.
                node = claim.selected_node if isinstance(claim, Claim) and not claim.volume else ""
                [row] = rows = cluster.nodes.rows([node])
                if row != NONE and (assumed.recovered or row in assumed.nodes):
                    assumed.nodes = rows
                    break
    except Exception as error:  # it then stays assumed on all its nodes, which is safe
        log.warning("cannot read the claims of %r: %r", pod.full_name, error)
        return False
    return True
