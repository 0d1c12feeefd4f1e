"""Samples of the workload, and the paired differences between runs."""

import numpy as np
import pytest

import kube_reprieve
from extender.tools.simulate.intervals import critical_t, paired
from kube_reprieve import Queue


@pytest.mark.parametrize(("freedom", "t"), [(1, 12.706), (2, 4.303), (5, 2.571), (10, 2.228), (999, 1.962)])
def test_critical_values_are_those_of_the_tables(freedom, t):
    assert critical_t(freedom) == pytest.approx(t, abs=0.0005)


def write_jobs(path, count):
    rng = np.random.default_rng(0)
    times = np.cumsum(rng.integers(1, 20, count))
    rows = (f"j{i},1,{at},{rng.integers(1, 60)},{i % 7 == 0:d}" for i, at in enumerate(times))
    path.write_text("\n".join(["name,num_gpu,creation_time,duration,priority", *rows]))
    return {"pods": path, "columns": "gpu=num_gpu", "cluster": "1xgpu=1", "jobs": True}


class ByChance(Queue):
    """Those with different streams are one policy, with luck of their own."""

    def __init__(self, stream):
        self.stream = stream

    def order(self, job, cluster):
        return np.random.random(2)[self.stream]


class LongestFirst(Queue):
    def order(self, job, cluster):
        return -job.duration


def test_the_interval_of_identical_policies_covers_zero_95_times_in_100(tmp_path):
    trials, seeds = 100, 4
    queues = {"one": ByChance(0), "twin": ByChance(1)}
    trace = write_jobs(tmp_path / "jobs.csv", 7)
    rows = kube_reprieve.simulate("bin-pack", **trace, queues=queues, seeds=trials * seeds).rows()
    one, twin = np.reshape([row["jobs.wait.mean"] for row in rows], (2, trials, seeds)).tolist()
    intervals = list(map(paired, twin, one))
    assert all(each.low < each.high for each in intervals)
    assert 90 <= sum(each.low <= 0 <= each.high for each in intervals) <= 99


def test_a_worse_policy_is_told_from_the_baseline_and_an_exact_copy_is_not(tmp_path):
    queues = {"worse": LongestFirst, "base": ByChance(0), "copy": ByChance(0)}
    trace = write_jobs(tmp_path / "jobs.csv", 20)
    results = kube_reprieve.simulate("stock", **trace, queues=queues, seeds=6, baseline="Stock, base")
    worse, copy = (row for row in results.differences() if row["measure"] == "jobs.wait.mean")
    assert (worse["low"] > 0, copy["low"], copy["high"]) == (True, 0, 0)

    waits = np.reshape([row["jobs.wait.mean"] for row in results.rows()], (3, 6))
    lead = waits[0] - waits[1]
    margin = 2.5706 * lead.std(ddof=1) / 6**0.5
    expected = {"mean": lead.mean(), "low": lead.mean() - margin, "high": lead.mean() + margin}
    assert results.json()["runs"][0]["difference"]["jobs"]["wait"]["mean"] == pytest.approx(
        expected, rel=1e-4
    )
    assert f"+{lead.mean():.1f} s ±{margin:.1f}" in repr(results)


@pytest.mark.parametrize("mode", ["", "--jobs", "--timestamps"])
def test_each_seed_draws_a_sample_that_all_runs_share_and_that_can_be_drawn_again(simulate, tmp_path, mode):
    write_jobs(tmp_path / "pods.csv", 17)

    def samples(options):
        simulate.json(f"--columns gpu=num_gpu --cluster 2xgpu=1 {mode} {options} --outcomes out.csv")
        found = {}
        for run, seed, _, name, *_, arrived, _, _ in (
            line.split(",")[:10] for line in (tmp_path / "out.csv").read_text().splitlines()[1:]
        ):
            found.setdefault((run, int(seed)), []).append((name, arrived))
        return found

    drawn = samples("--compare stock,random --seeds 2")
    assert drawn["stock", 0] == drawn["random", 0] != drawn["stock", 1] == drawn["random", 1]
    assert {len(each) for each in drawn.values()} == {17}
    assert samples("--compare stock --seed 1 --resample")["stock", 1] == drawn["stock", 1]
    as_listed = samples("--compare stock")["stock", 0]
    assert samples("--compare stock --seeds 2 --no-resample")["stock", 1] == as_listed != drawn["stock", 0]


def test_a_sample_keeps_runs_of_neighbours_with_the_time_between_them(simulate):
    # Job i comes i seconds after the one before it.
    rows = (f"{i},1,{i * (i + 1) // 2},1" for i in range(26))
    simulate.csv(" ".join(["name,num_gpu,creation_time,duration", *rows]))
    drawn = simulate.outcomes("--jobs --columns gpu=num_gpu --cluster 1xgpu=1 --compare stock --resample")
    numbers = [int(name.partition("~")[0]) for name in drawn]
    assert np.diff([int(row["arrived"]) for row in drawn.values()]).tolist() == numbers[1:]
    assert (np.diff(np.reshape(numbers[1:], (5, 5))) % 25 == 1).all()


def test_an_unknown_baseline_is_refused_with_the_names(simulate):
    simulate.trace({"a": (1, 1)}, {"p": (1, 1)})
    assert "There are: stock; bin-pack" in simulate.refusal("--compare stock,bin-pack --baseline best")
