"""What the parts of a running server share."""

import asyncio
from typing import NamedTuple

from extender.cache.cluster import Cluster
from extender.pending.writer import PodWriter
from extender.policy.reload import PolicyFile
from extender.preempt.pending import PendingPreemptions
from extender.server.metrics import Metrics
from extender.server.tasks import Tasks
from extender.sources.api import Api
from extender.sources.clock import Clock
from extender.sources.owners import OwnerWatcher


class Handle(NamedTuple):
    """Given to each part when it is made, as the scheduler gives its plugins a `framework.Handle`."""

    cluster: Cluster
    policy: PolicyFile
    preemptions: PendingPreemptions
    metrics: Metrics
    clock: Clock
    tasks: Tasks
    # Held during a preempt decision or a write of a nomination. Each must see the one before it.
    deciding: asyncio.Lock
    # These are None when the cluster comes from a snapshot, which never changes.
    api: Api | None
    writer: PodWriter | None
    owners: OwnerWatcher | None
