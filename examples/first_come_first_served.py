"""First come, first served: no job passes the first in line."""

from kube_reprieve import Cluster, Job, Queue


class FirstComeFirstServed(Queue):
    def admit(self, job: Job, cluster: Cluster) -> bool:
        return job is cluster.waiting[0] and cluster.fits(job)
