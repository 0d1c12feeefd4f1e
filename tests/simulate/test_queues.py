"""Users' queues, run times and measures. The examples are held to schedules that the comments work out."""

import json
from functools import partial

import pytest

import kube_reprieve
from kube_reprieve import PluginError, Queue
from tests.build import DEPLOY

EXAMPLES = DEPLOY.parent / "examples"
HEADER = "name,num_gpu,workers,creation_time,duration,time_limit,priority,checkpoint_interval"


@pytest.fixture
def replay(tmp_path):
    def replay(jobs, cluster="1xgpu=1", compare="bin-pack", **options):
        """Each job gives as many of the header's cells as it needs."""
        rows = (each + "," * (HEADER.count(",") - each.count(",")) for each in jobs.split())
        (tmp_path / "jobs.csv").write_text("\n".join([HEADER, *rows]))
        return kube_reprieve.simulate(
            compare,
            pods=tmp_path / "jobs.csv",
            columns="gpu=num_gpu",
            cluster=cluster,
            jobs=True,
            outcomes=True,
            **options,
        )

    return replay


def schedule(results):
    return {row["name"].partition("-")[0]: (row["started"], row["ended"]) for row in results.outcomes()}


@pytest.mark.parametrize("name", ["shortest_job_first", "least_attained_service", "backfilling"])
def test_an_example_is_short_and_uses_only_the_public_api(name):
    lines = (EXAMPLES / f"{name}.py").read_text().splitlines()
    imported = {line.split()[1] for line in lines if line.startswith(("import ", "from "))}
    assert (len(lines) < 40, imported <= {"kube_reprieve", "math"}) == (True, True)


def test_shortest_job_first(replay):
    # Of the two at 0, b is shorter. At 30 it is d, then c. e comes too late to pass c, but passes a.
    results = replay(
        "a,1,1,0,100 b,1,1,0,30 c,1,1,5,20 d,1,1,6,10 e,1,1,45,1", queues=EXAMPLES / "shortest_job_first.py"
    )
    assert schedule(results) == {"b": (0, 30), "d": (30, 40), "c": (40, 60), "e": (60, 61), "a": (61, 161)}
    assert results.rows()[0]["run"] == "bin-pack, shortest_job_first"


def test_least_attained_service(replay):
    # b takes over at 1,000, and at the next look, at 2,800, has had more than a. At 4,600 a has had 2,800
    # to b's 1,800, so b runs its last 200 s. a then runs its last 1,200 s.
    results = replay("a,1,1,0,4000 b,1,1,1000,2000", queues=EXAMPLES / "least_attained_service.py")
    assert schedule(results) == {"a": (0, 6000), "b": (1000, 4800)}
    [row] = results.rows()
    assert (row["suspensions"], row["victims"], row["makespan"]) == (3, 0, 6000)


def test_least_attained_service_counts_gpus_and_suspends_no_more_than_it_must(replay):
    # At 100 wide has had 2 x 60 GPU-seconds and old 100, so wide alone makes way, for 10 s.
    jobs = "old,1,1,0,500 wide,2,1,40,500 new,1,1,100,10"
    results = replay(jobs, "1xgpu=3", queues=EXAMPLES / "least_attained_service.py")
    assert schedule(results) == {"old": (0, 500), "wide": (40, 550), "new": (100, 110)}


def test_backfilling(replay):
    # Five nodes, and a holds three until 100. b needs four, so one node is spare then, which c may keep.
    # d could end in time, but its limit does not promise that. e's does. huge never blocks the line.
    jobs = "a,1,3,0,100 huge,1,9,0,5 b,1,4,1,50 c,1,1,2,500 d,1,1,3,10,200 e,1,1,4,80,90"
    assert schedule(replay(jobs, "5xgpu=1", queues=EXAMPLES / "backfilling.py")) == {
        "a": (0, 100),
        "huge": (None, None),
        "b": (100, 150),
        "c": (2, 502),
        "d": (150, 160),
        "e": (4, 84),
    }
    assert schedule(replay(jobs, "5xgpu=1", queues=EXAMPLES / "first_come_first_served.py"))["e"][0] == 150


class FairShare(Queue):
    """Once it opens, the user who has had the least time goes first. A name begins with its user."""

    def __init__(self, opens=0):
        self.opens, self.used = opens, {}

    def order(self, job, cluster):
        return self.used.get(job.name[0], 0)

    def admit(self, job, cluster):
        if cluster.now < self.opens:
            cluster.wake_at(self.opens)
        return cluster.now >= self.opens

    def ended(self, job, cluster):
        self.used[job.name[0]] = self.used.get(job.name[0], 0) + job.attained


@pytest.mark.parametrize("queue", [FairShare(opens=7), partial(FairShare, opens=7)])
def test_a_queue_has_the_clock_hears_of_ends_and_starts_afresh_in_each_replay(replay, queue):
    results = replay("x1,1,1,0,30 x2,1,1,0,10 y1,1,1,0,10", queues=queue, seeds=2, resample=False)
    assert [row["started"] for row in results.outcomes()] == [7, 47, 37] * 2


def test_a_queue_that_asks_to_be_woken_for_ever_does_not_hang_or_stretch_the_makespan(replay):
    class Restless(Queue):
        def admit(self, job, cluster):
            cluster.wake_at(cluster.now + 1)
            return job.name == "a"

    [row] = replay("a,1,1,0,30 b,1,1,0,30", queues=Restless).rows()
    assert (row["makespan"], row["jobs.stillWaiting"]) == (30, 1)


def test_the_base_queue_schedules_as_the_schedulers_own(replay):
    jobs = "a,1,2,0,90,,0,20 b,1,1,5,40,,0 c,1,2,30,10,,9 d,1,3,35,10,,5 e,1,1,36,50,,0"
    own, plugged = (schedule(replay(jobs, "3xgpu=1", preempt=True, queues=[each])) for each in (None, Queue))
    assert own == plugged


def test_a_run_time_depends_on_the_placement_and_saved_work_carries_over(replay):
    # low has saved 40 of its 100 s on the fast node when high takes that. The other 60% take 120 s.
    def run_time(job):
        return job.duration * (2 if job.nodes[0].labels["model"] == "slow" else 1)

    cluster = ["1xgpu=2,model=fast", "1xgpu=1,model=slow"]
    results = replay(
        "low,1,1,0,100,,0,20 high,2,1,50,500,,9", cluster, "least-allocated", preempt=True, run_time=run_time
    )
    assert schedule(results) == {"low": (0, 170), "high": (50, 550)}


def test_the_command_takes_each_from_a_file_and_records_it(simulate, tmp_path):
    simulate.csv("name,num_gpu,creation_time,duration a,1,0,30 b,1,0,10")
    (tmp_path / "mine.py").write_text(
        "def twice(job):\n    return 2 * job.duration\n"
        "def slowdown(jobs):\n    return max((job.finished - job.arrived) / job.attained for job in jobs)\n"
    )
    options = "--jobs --columns gpu=num_gpu --cluster 1xgpu=1 --compare stock --run-time mine.py:twice"
    options += f" --queue default,{EXAMPLES}/shortest_job_first.py --measure mine.py:slowdown"
    answer = simulate.json(options)
    assert {run["name"]: run["measures"] for run in answer["runs"]} == {
        "stock": {"slowdown": 4},
        "stock, shortest_job_first": {"slowdown": round(80 / 60, 6)},
    }
    assert "mine.py" in json.dumps(answer["inputs"])
    assert {"slowdown", "4.00", "1.33"} <= set(simulate(options).stdout.split())
    assert "defines twice, slowdown; name one" in simulate.refusal(f"{options} --measure mine.py")
    assert "defines no subclass of kube_reprieve.Queue" in simulate.refusal(f"{options} --queue mine.py")


def queue(**methods):
    return type("Mine", (Queue,), methods)


def swap(self, job, cluster):
    for other in cluster.running:
        cluster.suspend(other)
    return True


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"queues": queue(order=lambda *_: 1 / 0)}, "queue Mine raised ZeroDivisionError"),
        ({"queues": queue(admit=lambda *_: None)}, "admit.. returned None"),
        ({"queues": queue(admit=lambda _, job, cluster: cluster.suspend(job))}, "a is not running"),
        ({"queues": queue(admit=lambda _, job, cluster: cluster.wake_at(0))}, "is not later than now"),
        ({"queues": queue(admit=swap, order=lambda _, job, c: job.started is not None)}, "no time passes"),
        ({"run_time": lambda job: -1}, "returned -1, where a finite number of 0 or more"),
        ({"measures": {"mine": lambda jobs: "high"}}, "measure mine returned 'high'"),
    ],
)
def test_a_fault_in_a_users_code_is_named(replay, options, cause):
    with pytest.raises(PluginError, match=cause):
        replay("a,1,1,0,30 b,1,1,0,30", **options)
