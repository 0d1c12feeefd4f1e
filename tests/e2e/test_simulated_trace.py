"""One trace with gangs and preemption, in the simulator and on the real scheduler.

Jobs arrive one at a time. The only ties are between the two nodes of one size, so a node goes by its size.
"""

import csv
from collections import Counter
from typing import NamedTuple

import pytest

from extender.kube.groups import GANG_KEYS, MINIMUM_KEYS
from kube_reprieve import simulate
from loadtests.rig.control_plane import STOCK_CONFIG
from loadtests.rig.kube_api import failure
from loadtests.rig.processes import wait_for
from tests import build


class Job(NamedTuple):
    name: str
    cpu: int
    workers: int
    priority: int
    age: int  # seconds from its arrival until the last job's
    is_placed: bool  # in full, with the extender


CORES = {"n0": 9, "n1": 9, "n2": 7, "n3": 6}
TRACE = [
    Job("pair", 6, 2, 0, 3600, True),  # on n0 and n1
    Job("single", 6, 1, 0, 600, True),  # on n2
    Job("top", 6, 1, 1000, 500, True),  # on n3
    Job("urgent", 7, 2, 100, 100, True),  # the extender takes pair's nodes, and stock takes single's first
    Job("small", 2, 1, 0, 50, True),  # beside urgent, or on the node that stock emptied
    Job("wide", 6, 3, 50, 0, False),  # no evictions would make room for all three
]


def simulated(folder, run):
    """Return the node sizes of each job's bound workers, and the jobs that were evicted."""
    for name, rows in {
        "nodes.csv": [("name", "cpu", "memory"), *((name, cores, 16) for name, cores in CORES.items())],
        "pods.csv": [
            ("name", "cpu", "workers", "priority", "creation_time", "deletion_time"),
            *((*job[:4], 3600 - job.age, "") for job in TRACE),
        ],
    }.items():
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    results = simulate(
        "default",
        nodes=folder / "nodes.csv",
        node_columns="name=name,cpu=cpu,memory=memory:GiB",
        pods=folder / "pods.csv",
        columns="cpu=cpu",
        timestamps=True,
        preempt=True,
        outcomes=True,
    )
    rows = [row for row in results.outcomes() if row["run"] == run]
    bound = (row for row in rows if row["outcome"] in ("running", "idle"))
    places = Counter((job_of(row["name"]), CORES[row["node"]]) for row in bound)
    return places, {job_of(row["name"]) for row in rows if row["outcome"] == "evicted"}


def job_of(name):
    return name.partition("-")[0]


def pods_of(job):
    gang = {GANG_KEYS[0]: job.name, MINIMUM_KEYS[0]: str(job.workers)} if job.workers > 1 else None
    return [
        build.pod(f"{job.name}-{i}", None, job.cpu, job.priority, annotations=gang)
        for i in range(job.workers)
    ]


def replay(api):
    """Stand in for the kubelets, and for a controller that stops a job when it loses a worker."""
    victims = set()

    def present():
        pods = {build.name_of(each): each for each in api.all("Pod")}
        for job in TRACE[: TRACE.index(arriving)]:
            if not all(build.name_of(each) in pods for each in pods_of(job)):
                victims.add(job.name)
        return pods

    for arriving in TRACE:
        api.create(*pods_of(arriving))
        wait_for(lambda job=arriving: is_settled(job, workers(job, present())), f"{arriving.name} to settle")
        for each in present().values():
            if job_of(build.name_of(each)) in victims:
                api.delete(each)
            elif job_of(build.name_of(each)) == arriving.name and each["spec"].get("nodeName"):
                started = {"startTime": build.timestamp(-arriving.age)}
                api.report_status(each, build.reported(ran=arriving.age) | started)
    pods = [each for each in present().values() if each["spec"].get("nodeName")]
    return Counter((job_of(build.name_of(each)), CORES[each["spec"]["nodeName"]]) for each in pods), victims


def workers(job, pods):
    return [each for name, each in pods.items() if job_of(name) == job.name]


def is_settled(job, pods):
    """Each worker is bound or, in the job that cannot start, is one that preemption has given up on."""

    def is_refused(pod):
        return "preemption:" in failure(pod) and not pod["status"].get("nominatedNodeName")

    return all(each["spec"].get("nodeName") or (not job.is_placed and is_refused(each)) for each in pods)


@pytest.mark.parametrize("run", ["default", "stock"])
def test_the_placements_and_the_victims_agree(plane, start, wire_up, tmp_path, run):
    nodes = [build.node(name, cores) for name, cores in CORES.items()]
    if run == "stock":
        plane.api.create(*nodes)
        start(plane.scheduler(STOCK_CONFIG))
    else:
        wire_up(nodes)
    expected = simulated(tmp_path, run)
    assert expected[1] == ({"pair"} if run == "default" else {"pair", "single"})
    assert replay(plane.api) == expected
