"""Least attained service: a job that has had less GPU time takes the place of those that have had more."""

from kube_reprieve import Cluster, Job, Queue


def _service(job: Job) -> float:
    """GPU-seconds so far. A worker with no GPU counts as one."""
    return job.attained * job.workers * job.requests.get("nvidia.com/gpu", 1)


class LeastAttainedService(Queue):
    def __init__(self, quantum: float = 1800) -> None:
        self.quantum = quantum  # the most seconds between two looks at the queue

    def order(self, job: Job, cluster: Cluster) -> float:
        return _service(job)

    def admit(self, job: Job, cluster: Cluster) -> bool:
        if cluster.fits(job):
            return True
        ahead = sorted((each for each in cluster.running if _service(each) > _service(job)), key=_service)
        if not cluster.fits(job, without=ahead):
            cluster.wake_at(cluster.now + self.quantum)
            return False
        for other in list(ahead):  # spare each that can stay, the least served first
            rest = [each for each in ahead if each is not other]
            if cluster.fits(job, without=rest):
                ahead = rest
        for other in ahead:
            cluster.suspend(other)
        return True
