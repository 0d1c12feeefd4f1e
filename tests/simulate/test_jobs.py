"""--jobs, on cases that are worked out in their comments, and against queueing theory."""

import math
import random

import numpy as np
import pytest

from tests import build
from tests.build import GPU

HEADER = "name,num_gpu,creation_time,duration,priority,workers,checkpoint_interval"
JOBS = "--jobs --columns gpu=num_gpu --compare bin-pack --cluster"


def times(rows):
    return {
        name: tuple(float(row[key] or "nan") for key in ("started", "ended", "waited"))
        for name, row in rows.items()
    }


def test_a_job_keeps_its_duration_however_long_it_waits(simulate):
    # One GPU. b waits for a until 1,000 and runs its 1,000 s. c then runs its 100 s.
    simulate.trace(
        {"n": (8, 1)}, {"a": (1, 1, "BE", 0, 1000), "b": (1, 1, "BE", 10, 1010), "c": (1, 1, "BE", 20, 120)}
    )
    assert times(simulate.outcomes("--jobs")) == {
        "a": (0, 1000, 0),
        "b": (1000, 2000, 990),
        "c": (2000, 2100, 1980),
    }
    run = simulate.runs("--jobs")["bin-pack"]
    assert run["makespan"] == 2100
    assert run["jobs"] == {
        "count": 3,
        "finished": 3,
        "stillWaiting": 0,
        "wait": {"mean": 990, "median": 990, "p99": 1960.2},
        "completion": {"mean": 1690, "median": 1990, "p99": 2078.2},
    }
    assert "16.5 min" in simulate("--jobs").stdout


@pytest.mark.parametrize(
    ("interval", "lost", "end"), [("", 1500, 4600), ("600", 300, 3400), ("500", 0, 3100)]
)
def test_a_victim_queues_again_from_its_last_checkpoint(simulate, interval, lost, end):
    # low has run 1,500 s of 3,000 when high takes its GPU for 100 s. It keeps its place ahead of later.
    simulate.csv(f"{HEADER} low,1,0,3000,1,1,{interval} later,1,5,10,1,1, high,1,1500,100,9,1,")
    options = f"{JOBS} 1xgpu=1 --preempt"
    rows = simulate.outcomes(options)
    assert times(rows) == {"low": (0, end, 100), "later": (end, end + 10, end - 5), "high": (1500, 1600, 0)}
    assert (rows["low"]["outcome"], rows["low"]["evictions"]) == ("finished", "1")
    for run in simulate.runs(options).values():
        assert (run["placed"], run["victims"], run["workLost"][GPU]) == (3, 1, round(lost / 3600, 6))
        assert {key: each["wait"]["mean"] for key, each in run["jobsByPriority"].items()} == {
            "9": 0,
            "1": (end + 95) / 2,
        }
    assert {1500: "0.417", 300: "0.0833", 0: "0"}[lost] in simulate(options).stdout.split()


def test_a_victim_moves_at_once_if_another_node_has_room(simulate):
    simulate.csv(f"{HEADER} low,1,0,100,1,1, high,2,10,500,9,1,")
    options = f"{JOBS} 1xgpu=2 --cluster 1xgpu=1 --preempt --compare least-allocated"
    assert times(simulate.outcomes(options))["low"] == (0, 110, 0)


def test_the_cost_sees_checkpoints_and_stock_takes_the_newest(simulate):
    # At 1,210 the old job has 10 s to lose, and the new one 610.
    simulate.csv(f"{HEADER} old,1,0,9000,1,1,300 new,1,600,9000,1,1, high,1,1210,10,9,1,")
    runs = simulate.runs("--jobs --columns gpu=num_gpu --cluster 1xgpu=2 --preempt --compare default")
    assert {name: round(3600 * run["workLost"][GPU]) for name, run in runs.items()} == {
        "stock": 610,
        "default": 10,
    }


def test_all_at_once_workers_start_together_and_hold_nothing_while_they_wait(simulate):
    # gang needs all three GPUs. small passes it at 20, so it starts only when small ends at 220.
    simulate.csv(f"{HEADER} first,1,0,100,0,1, gang,1,10,50,0,3, small,1,20,200,0,2,")
    rows = simulate.outcomes(f"{JOBS} 3xgpu=1 --all-at-once")
    assert times(rows) == {"first": (0, 100, 0)} | {f"gang-{i}": (220, 270, 210) for i in range(3)} | {
        f"small-{i}": (20, 220, 0) for i in range(2)
    }
    assert len({rows[f"gang-{i}"]["node"] for i in range(3)}) == 3


def test_evicting_one_worker_stops_them_all(simulate):
    simulate.csv(f"{HEADER} gang,1,0,100,1,2, high,1,40,10,9,1,")
    assert times(simulate.outcomes(f"{JOBS} 2xgpu=1 --preempt"))["gang-0"] == (0, 150, 10)
    run = simulate.runs(f"{JOBS} 2xgpu=1 --preempt")["bin-pack"]
    assert (run["victims"], round(3600 * run["workLost"][GPU])) == (2, 80)


def test_a_job_that_cannot_get_all_its_workers_evicts_nobody(simulate):
    # Until 100, top holds one of the two GPUs that gang needs.
    simulate.csv(f"{HEADER} low,1,0,500,1,1, top,1,0,100,99,1, gang,1,10,50,9,2,")
    rows = simulate.outcomes(f"{JOBS} 2xgpu=1 --preempt")
    assert (times(rows)["gang-1"], times(rows)["low"], rows["low"]["evictions"]) == (
        (100, 150, 90),
        (0, 650, 50),
        "1",
    )


def test_room_that_comes_free_at_one_time_goes_to_the_highest_priority(simulate):
    simulate.csv(f"{HEADER} a,1,0,100,0,1, b,1,0,100,0,1, low,1,1,10,0,1, high,2,2,10,9,1, new,1,100,10,0,1,")
    started = {name: each[0] for name, each in times(simulate.outcomes(f"{JOBS} 1xgpu=2")).items()}
    assert started == {"a": 0, "b": 0, "high": 100, "low": 110, "new": 110}


def test_a_job_with_no_end_never_finishes_and_those_behind_it_are_counted(simulate):
    simulate.csv(f"{HEADER} service,1,,,0,1, stuck,1,50,10,0,1,")
    answer = simulate.json(f"{JOBS} 1xgpu=1")
    jobs = answer["runs"][0]["jobs"]
    assert (jobs["finished"], jobs["stillWaiting"], jobs["completion"]["mean"]) == (0, 1, None)
    assert "Jobs with no duration or deletion time, which never finish: 1." in answer["notes"]
    assert simulate(f"{JOBS} 1xgpu=1 --seeds 2 --html page.html").exit_code == 0


@pytest.mark.parametrize("arrives", [0, 550, 9000])
def test_a_job_that_can_never_run_adds_no_time(simulate, arrives):
    simulate.csv(f"{HEADER} a,1,500,100,0,1, huge,9,{arrives},5,0,1,")
    run = simulate.runs(f"{JOBS} 1xgpu=2")["bin-pack"]
    assert (run["makespan"], run["utilisation"][GPU]) == (100, 0.5)


def test_load_scales_the_time_between_arrivals(simulate):
    # 300 GPU-seconds on two GPUs are a load of 50% over 300 s.
    simulate.csv(f"{HEADER} a,1,1000,100,0,1, b,1,1010,50,0,2, c,1,1030,100,0,1,")
    rows = simulate.outcomes(f"{JOBS} 1xgpu=2 --load 50%")
    assert [row["arrived"] for row in rows.values()] == ["1000", "1100", "1100", "1300"]
    simulate.csv(f"{HEADER} a,2,0,,0,1, b,1,9,9,0,1,")
    assert "never finish already make a load of 100%" in simulate.refusal(f"{JOBS} 1xgpu=2 --load 50%")


def test_the_mean_wait_is_that_of_an_m_m_c_queue(simulate):
    servers, load, service, count, batches = 3, 0.7, 100, 30_000, 20
    rng = np.random.default_rng(0)
    arrivals = np.cumsum(rng.exponential(service / (servers * load), count))
    rows = (f"j{i},1,{at:.4f},{rng.exponential(service):.4f},0,1," for i, at in enumerate(arrivals))
    simulate.csv(" ".join([HEADER, *rows]))
    waits = [float(row["waited"]) for row in simulate.outcomes(f"{JOBS} 1xgpu={servers}").values()]

    offered = servers * load
    busy = offered**servers / math.factorial(servers) / (1 - load)
    erlang_c = busy / (busy + sum(offered**k / math.factorial(k) for k in range(servers)))
    expected = erlang_c * service / (servers - offered)
    means = np.reshape(waits, (batches, -1)).mean(axis=1)  # successive waits are not independent
    error = means.std(ddof=1) / math.sqrt(batches)
    assert abs(means.mean() - expected) < 2 * error < 0.2 * expected


@pytest.mark.parametrize("options", ["", "--preempt", "--preempt --share-gpus"])
@pytest.mark.parametrize("seed", range(3))
def test_every_job_runs_for_its_duration_and_what_it_lost(simulate, seed, options):
    rng = random.Random(seed)
    jobs = {
        f"j{i}": (
            rng.choice([0.3, 0.6, 1, 2]),
            rng.randrange(300),
            rng.randrange(90),
            rng.randrange(3),
            rng.choice([1, 1, 3]),
        )
        for i in range(50)
    }
    simulate.csv(
        " ".join(
            [
                HEADER,
                *(f"{name},{','.join(map(str, job))},{rng.choice(['', 7])}" for name, job in jobs.items()),
            ]
        )
    )
    options, lost = f"{JOBS} 3xgpu=2 --all-at-once {options}", 0
    for name, row in simulate.outcomes(options).items():
        gpus, _, duration, *_ = jobs[name.partition("-")[0]]
        extra = float(row["ended"]) - float(row["arrived"]) - float(row["waited"]) - duration
        assert (row["outcome"], extra >= 0, extra and row["evictions"] == "0") == ("finished", True, False)
        lost += extra * (gpus if "share" in options else math.ceil(gpus))
    assert 3600 * simulate.runs(options)["bin-pack, all at once"]["workLost"][GPU] == pytest.approx(
        lost, abs=0.01
    )
    assert bool(lost) == ("preempt" in options)


def test_a_scorer_sees_peers_on_full_nodes_of_a_rack(simulate, tmp_path):
    simulate.csv(" ".join([HEADER, *(f"j{i},1,{i},999,0,3," for i in range(6))]))
    build.plugin(
        tmp_path / "rack.py", "return view.count_pods({'job': view.pod.labels['job']}, topology_key='rack')"
    )
    rows = simulate.outcomes("--jobs --columns gpu=num_gpu --cluster 18xgpu=1,rack-size=3 --compare rack.py")
    assert len({(name.partition("-")[0], int(row["node"][-2:]) // 3) for name, row in rows.items()}) == 6
