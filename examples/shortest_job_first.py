"""Shortest job first: of the jobs that fit, start the one that is expected to take the least time."""

from kube_reprieve import Cluster, Job, Queue


class ShortestJobFirst(Queue):
    def order(self, job: Job, cluster: Cluster) -> float:
        return job.estimate

    def admit(self, job: Job, cluster: Cluster) -> bool:
        return cluster.fits(job)  # or some of its workers would be bound, and hold their room idle
