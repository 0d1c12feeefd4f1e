"""--share-gpus"""

import random
from collections import Counter

import pytest

from tests import build
from tests.build import GPU

HEADER = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,priority"


def write(simulate, *pods):
    """Each pod is its thousandths of a GPU, and perhaps its priority."""
    rows = (each if isinstance(each, tuple) else (each, 0) for each in pods)
    lines = (f"p{i},0,0,{-(-n // 1000)},{min(n, 1000)},{priority}" for i, (n, priority) in enumerate(rows))
    simulate.csv(" ".join([HEADER, *lines]))


def gpus(simulate, options):
    return [row["gpus"] for row in simulate.outcomes(f"--share-gpus {options}").values()]


def test_a_share_must_fit_on_one_device_and_takes_the_fullest(simulate):
    write(simulate, 600, 700, 500, 300, 1000, 400)
    assert gpus(simulate, "--cluster 1xgpu=2 --compare bin-pack") == ["0", "1", "", "1", "", "0"]
    write(simulate, 600, 700, 500, 2000)
    answer = simulate.json("--share-gpus --cluster 1xgpu=2 --compare bin-pack")
    [run] = answer["runs"]
    # 0.4 and 0.3 are free, and none of the four pods could use them.
    assert (run["allocated"], run["allocation"], run["strandedGpus"]) == ({GPU: 1.3}, {GPU: 0.65}, 0.7)
    assert answer["fractionalGpusRoundedUp"] == 0


def test_a_scorer_sees_devices_and_picks_one_and_sees_whole_gpus_without_the_flag(simulate, tmp_path):
    write(simulate, 250, 250)
    body = f"print(view.pod.request({GPU!r}), view.free({GPU!r})[0], view.gpus()[0].tolist())"
    build.plugin(tmp_path / "last.py", f"{body}; view.pick_gpus([1] * len(view)); return -view.free({GPU!r})")
    options = "--cluster 1xgpu=2 --cluster 1xgpu=3 --compare last.py"
    assert gpus(simulate, options) == ["1", "1"]
    assert simulate(f"{options} --share-gpus").stderr.splitlines()[1] == "0.25 1.75 [1.0, 0.75, 0.0]"
    assert simulate(options).stderr.splitlines()[1] == "1.0 1.0 [1.0, 0.0, 0.0]"
    write(simulate, 600, 600)
    assert "a scorer picked GPU 1 of node-0-0, which has no room" in simulate.refusal(
        f"{options} --share-gpus"
    )


def test_load_is_in_shares_with_every_pod_and_more_drawn_with_replacement(simulate):
    write(simulate, *[100] * 40)
    names = list(simulate.outcomes("--share-gpus --cluster 1xgpu=8 --compare bin-pack --load 100%"))
    drawn = Counter(name.partition("~")[0] for name in names)
    assert (len(names), len(drawn), min(drawn.values()), max(drawn.values()) > 2) == (80, 40, 1, True)
    assert any("~" in name for name in names[:40])


def test_preemption_clears_one_device(simulate):
    # Evicting both 100s would leave 0.7 free in all, but 0.3 and 0.4 by device.
    write(simulate, (700, 5), (100, 0), (600, 1), (100, 0), (700, 3))
    rows = simulate.outcomes("--share-gpus --cluster 1xgpu=2 --compare default --preempt")
    assert [row["outcome"] for row in rows.values()] == [
        "running",
        "running",
        "evicted",
        "running",
        "running",
    ]
    assert rows["p4"]["gpus"] == "1"


@pytest.mark.parametrize("scorer", ["random", "best-fit", "dot-product", "gpu-lookahead", "stock", "default"])
def test_no_device_is_overfilled(simulate, scorer):
    rng = random.Random(0)
    pods = [(rng.choice([50, 330, 470, 810, 1000, 2000]), rng.randrange(3)) for _ in range(120)]
    write(simulate, *pods)
    rows = simulate.outcomes(f"--share-gpus --cluster 3xgpu=2 --cluster 4xgpu=4 --compare {scorer} --preempt")
    used = Counter()
    for row, (amount, _) in zip(rows.values(), pods, strict=True):
        if row["outcome"] == "running":
            assert len(row["gpus"].split()) == -(-amount // 1000)
            used.update({(row["node"], device): min(amount, 1000) for device in row["gpus"].split()})
    assert (len(used), max(used.values()) <= 1000) == (22, True)
    assert any(row["outcome"] == "evicted" for row in rows.values())


def test_fragmentation_keeps_the_model_that_later_pods_need(simulate):
    pods = "name,cpu_milli,memory_mib,num_gpu,gpu_spec any,0,0,1, picky,0,0,1,A100"
    simulate.csv(pods, "sn,cpu_milli,memory_mib,gpu,model a,1,1,1,A100 t,1,1,1,T4")
    runs = simulate.runs("--share-gpus --compare gpu-fragmentation,gpu-lookahead --seeds 8 --no-resample")
    assert [run["placed"] for run in runs.values()] == [2, 2]


def test_what_it_cannot_share_is_refused(simulate):
    write(simulate, 100)
    assert "up to 32 GPUs on a node" in simulate.refusal("--share-gpus --cluster 1xgpu=33")
    simulate.snapshot(build.node("a"), build.pod("p"))
    assert "a snapshot's pods have whole GPUs" in simulate.refusal("--share-gpus")
