"""Jobs with several workers, which the scheduler binds one at a time. Cases are worked out in comments."""

import random
from collections import Counter

import pytest

from tests.build import GPU

HEADER = "name,num_gpu,creation_time,duration,priority,workers"
JOBS = "--jobs --columns gpu=num_gpu --cluster"


def test_bound_workers_hold_their_room_idle_until_the_job_runs(simulate):
    # gang takes two GPUs at 10 and the third at 100. small cannot pass it, and runs from 150 to 200.
    simulate.csv(f"{HEADER} first,1,0,100,0,1 gang,1,10,50,0,3 small,1,20,50,0,1")
    assert simulate.outcomes(f"{JOBS} 3xgpu=1 --compare stock")["small"]["started"] == "150"
    run = simulate.runs(f"{JOBS} 3xgpu=1 --compare stock")["stock"]
    assert (run["utilisation"], run["heldIdle"]) == ({GPU: 300 / 600}, {GPU: 180 / 600})
    run = simulate.runs(f"{JOBS} 3xgpu=1 --compare stock --all-at-once")["stock, all at once"]
    assert (run["makespan"], run["heldIdle"]) == (150, {GPU: 0})


def test_a_deadlock_ends_the_replay_and_is_reported(simulate):
    # low holds one GPU from 10. At 100 the other goes to high, which came later but is ahead in the queue.
    simulate.csv(f"{HEADER} first,1,0,100,0,1 low,1,10,50,0,2 high,1,20,50,5,2")
    answer = simulate.json(f"{JOBS} 2xgpu=1 --compare stock")
    [run] = answer["runs"]
    assert (run["partlyBound"], run["jobs"]["stillWaiting"], run["placed"]) == (2, 2, 3)
    assert any("deadlock" in note for note in answer["notes"])
    outcomes = Counter(row["outcome"] for row in simulate.outcomes(f"{JOBS} 2xgpu=1").values())
    assert outcomes == {"finished": 1, "idle": 2, "unplaced": 2}
    for way_out in ("--all-at-once", "--preempt"):
        answer = simulate.json(f"{JOBS} 2xgpu=1 --compare stock {way_out}")
        assert (answer["runs"][0]["jobs"]["finished"], "deadlock" in str(answer["notes"])) == (3, False)


@pytest.mark.parametrize("options", ["", "--all-at-once", "--share-gpus"])
def test_the_extender_plans_a_gang_as_a_whole_and_stock_evicts_for_each_worker(simulate, options):
    # pair's two nodes are room enough. Stock first takes the newest pod, and then pair as well.
    simulate.csv(f"{HEADER} pair,4,0,9000,0,2 single,4,500,9000,0,1 urgent,4,600,10,9,2")
    runs = simulate.runs(f"{JOBS} 3xgpu=4 --preempt --compare default {options}")
    assert [run["victims"] for run in runs.values()] == [3, 2]


def test_only_stock_evicts_for_a_gang_that_cannot_start(simulate):
    # top keeps one of the two GPUs until 100, and low would have finished at 50.
    simulate.csv(f"{HEADER} low,1,0,50,1,1 top,1,0,100,99,1 gang,1,10,50,9,2")
    runs = simulate.runs(f"{JOBS} 2xgpu=1 --preempt --compare default")
    assert {name: run["victims"] for name, run in runs.items()} == {"stock": 1, "default": 0}


def test_a_victim_can_preempt_in_its_turn(simulate):
    simulate.csv(f"{HEADER} middle,2,0,100,5,1 low,1,1,100,0,1 high,3,10,500,9,1")
    rows = simulate.outcomes(f"{JOBS} 1xgpu=3 --cluster 1xgpu=2 --preempt --compare least-allocated")
    assert (rows["middle"]["ended"], rows["low"]["preemptor"]) == ("110", "default/middle")


def test_a_partly_bound_job_that_is_deleted_frees_its_room(simulate):
    simulate.csv(f"{HEADER} first,1,0,100,0,1 gang,1,10,30,0,2 small,1,20,200,0,1")
    rows = simulate.outcomes("--timestamps --columns gpu=num_gpu --cluster 2xgpu=1")
    assert (rows["gang-0"]["outcome"], rows["small"]["started"]) == ("unplaced", "40")


@pytest.mark.parametrize("options", ["", "--preempt", "--preempt --share-gpus"])
@pytest.mark.parametrize("seed", range(2))
def test_time_is_accounted_for_and_only_a_deadlock_leaves_a_job_waiting(simulate, seed, options):
    rng = random.Random(seed)
    jobs = {
        f"j{i}": (rng.choice([1, 2]), rng.randrange(600), rng.randrange(90), rng.randrange(3), 1 + i % 3)
        for i in range(30)
    }
    simulate.csv(" ".join([HEADER, *(f"{name},{','.join(map(str, job))}" for name, job in jobs.items())]))
    options = f"{JOBS} 6xgpu=2 --compare bin-pack {options}"
    rows, run = simulate.outcomes(options), simulate.runs(options)["bin-pack"]
    finished = [jobs[name.partition("-")[0]] for name, row in rows.items() if row["outcome"] == "finished"]
    work = sum(gpus * duration for gpus, _, duration, *_ in finished) + 3600 * run["workLost"][GPU]
    assert 12 * run["makespan"] * run["utilisation"][GPU] == pytest.approx(work, abs=0.1)
    assert (len(finished) < len(rows)) == (run["partlyBound"] > 1)
