"""EASY backfilling: jobs start in order, but one may pass the first in line if that does not delay it."""

import math

from kube_reprieve import Cluster, Job, Queue


class Backfilling(Queue):
    def admit(self, job: Job, cluster: Cluster) -> bool:
        if not cluster.fits(job):
            return False
        first = cluster.waiting[0]
        if job is first:
            return True
        # The first in line can start once enough of the running jobs have ended.
        for wait in sorted({each.remaining for each in cluster.running}):
            ended = [each for each in cluster.running if each.remaining <= wait]
            spare = cluster.room_for(first, without=ended) - first.workers
            if spare >= 0:
                return job.remaining <= wait or _displaced(job, first) <= spare
        return False


def _displaced(job: Job, first: Job) -> int:
    """The most workers of the first in line that the job could take the room of, wherever it is placed."""
    shares = (job.requests.get(name, 0) / amount for name, amount in first.requests.items())
    return job.workers * math.ceil(max(shares))
