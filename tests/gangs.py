"""Builders of gangs, and of clusters that are full of Jobs."""

from tests.build import JOBSET, node, pod, reported

NAME = "kueue.x-k8s.io/pod-group-name"
COUNT = "kueue.x-k8s.io/pod-group-total-count"
HOUR = 3600


def members(count, gang="new", minimum="all", first=0, **fields):
    """Pending pods that each need a whole node, unless `cpu` says otherwise."""
    stated = {COUNT: str(count if minimum == "all" else minimum)} if minimum else {}
    labels = {NAME: gang, "app": gang} | fields.pop("labels", {})
    fields = {"cpu": 4, "priority": 1000, "labels": labels, "annotations": stated} | fields
    return [pod(f"{gang}-{i}", **fields) for i in range(first, first + count)]


def job(name, on, hours, cpu=4, gang=None, **fields):
    labels = {"app": name} | ({JOBSET: gang} if gang else {}) | fields.pop("labels", {})
    age = round(hours * HOUR)
    return pod(
        name, on, cpu, labels=labels, owner=f"Job/{gang or name}", age=age, status=reported(ran=age), **fields
    )


def jobs(*hours, prefix="job", gang=None, **fields):
    """A node for each, which is named as its pod is."""
    names = [f"{gang or prefix}-{i}" for i in range(len(hours))]
    pods = [job(name, name, age, gang=gang, **fields) for name, age in zip(names, hours, strict=True)]
    return [*map(node, names), *pods]
