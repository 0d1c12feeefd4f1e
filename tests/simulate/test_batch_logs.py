"""--columns sacct and swf, and cells that give their own unit. The rows are made up."""

import csv
import io

import pytest

from extender.kube.schema import InputError
from extender.tools.simulate import csv_trace, shapes
from extender.tools.simulate.settings import Settings
from tests.build import GPU

MIB, GIB = 2**20, 2**30
DAY = "2025-05-20T"
SACCT = f"""JobID|Submit|Start|End|Elapsed|Timelimit|AllocTRES|State
70|{DAY}06:00:00|{DAY}06:00:00|2025-05-22T07:00:00|2-01:00:00|3-00:00:00|cpu=12,gres/gpu:t4=4,gres/gpu=4,mem=24G,node=2|COMPLETED
70.batch|{DAY}06:00:00|{DAY}06:00:00|2025-05-22T07:00:00|2-01:00:00||cpu=6,mem=12G,node=1|COMPLETED
70.0|{DAY}06:00:09|{DAY}06:00:09|{DAY}06:01:09|00:01:00||cpu=12,node=2|COMPLETED
71_3|{DAY}06:10:00|{DAY}06:11:00|Unknown|00:05:00|UNLIMITED|cpu=1,gres/gpu:t4=1,gres/gpumem=9G,mem=1.50G,node=1|RUNNING
71_[4-9]|{DAY}06:10:00|Unknown|Unknown|00:00:00|UNLIMITED||PENDING
72|{DAY}06:20:00|None|{DAY}06:21:00|00:00:00|00:30:00||CANCELLED by 5
73|{DAY}06:20:00|{DAY}06:21:00|{DAY}06:21:00|00:00:00|00:30:00||CANCELLED by 5
74+0|{DAY}06:30:00|{DAY}06:30:00|{DAY}06:30:40|00:00:40|00:30:00|cpu=2,mem=500M,node=1|CANCELLED by 5
"""
NAMED = "JobID|JobName|Submit|ElapsedRaw|NCPUS\n1|{}|0|60|4\n2|{}|9|70|4\n"
SWF = """; Computer: none, made up
; MaxProcs: 16

  1   5  3  60.25  4 -1  512  4  90 1024 1 7 1 -1 2 -1 -1 -1
  2  25  0  30     -1 -1 2048 12  -1   -1 0 8 1 -1 1 -1 -1 -1
  2  25  0  10     12 -1 2048 12  -1   -1 2 8 1 -1 1 -1 -1 -1
  3  30 -1  -1     -1 -1   -1  2  50   -1 5 8 1 -1 1 -1 -1 -1
"""


@pytest.fixture
def read(tmp_path):
    """Gives each job's workers, one worker's requests, arrival, duration and limit; and the notes."""

    def read(text, columns, cluster="2xcpu=8,memory=64Gi", encoding="utf-8"):
        (path := tmp_path / "log").write_text(text, encoding)
        settings = Settings(path, column_text=columns, jobs=True)
        arrivals, _, notes = csv_trace.read_pods(path, settings, shapes.nodes_of([cluster]))
        first = min(each.created for each in arrivals)
        jobs = {
            each.incoming.pod.name: (
                each.workers,
                {name: amount for name, amount in each.incoming.pod.requests if name != "pods"},
                each.created - first,
                each.duration,
                each.time_limit,
            )
            for each in arrivals
        }
        return jobs, notes

    return read


def saved(rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


def in_fixed_widths(text):
    rows = [line.split("|") for line in text.splitlines()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(" ".join(map(str.rjust, row, widths)) + " " for row in rows)


def test_sacct(read):
    jobs, notes = read(SACCT, "sacct")
    assert jobs == {
        "70": (2, {"cpu": 6000, "memory": 12 * GIB, GPU: 2}, 0, 49 * 3600, 72 * 3600),
        "71_3": (1, {"cpu": 1000, "memory": 1536 * MIB, GPU: 1}, 600, 300, None),
        "74+0": (1, {"cpu": 2000, "memory": 500 * MIB}, 1800, 40, 1800),
    }
    assert set(notes) == {
        "Steps of Slurm jobs, which were left out: 2.",
        "Jobs that had not ended, which run for as long as they had so far: 1.",
        "Jobs that never started, which were left out: 3.",
    }


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "|\n"),
        lambda text: text.lower().replace("t06", " 06").replace("t07", " 07"),
        lambda text: "May's jobs\n\n" + saved((line.split("|") for line in text.splitlines()), ";"),
        lambda text: "\n".join([text.splitlines()[0], *text.splitlines()[:0:-1]]),
        lambda text: text + text,
        in_fixed_widths,
    ],
    ids=["-p", "lower case", "a spreadsheet", "steps first", "exports that overlap", "no -P"],
)
def test_sacct_as_it_is_saved(read, save):
    assert read(save(SACCT), "SACCT")[0] == read(SACCT, "sacct")[0]


@pytest.mark.parametrize(
    ("memory", "nodes", "each"),
    [("2000Mc", 2, 6000 * MIB), ("10Gn", 2, 10 * GIB), ("10G", 2, 5 * GIB), ("3000", 1, 3000 * MIB)],
)
def test_slurms_memory_is_for_a_core_a_node_or_the_job(read, memory, nodes, each):
    jobs, _ = read(
        f"JobID|Submit|ElapsedRaw|NCPUS|NNodes|ReqMem\n1|{DAY}06:00:00|9|6|{nodes}|{memory}", "sacct"
    )
    assert jobs["1"][:2] == (nodes, {"cpu": 6000 // nodes, "memory": each})


def test_steps_are_left_out_without_the_preset_too_but_other_ids_with_a_point_are_jobs(read):
    columns = "name=JobID,cpu=n,creation_time=t,duration=d"
    ids = ["5", "5.batch", "5.0", "6.extern", "7.0", "7.1", "8.server"]
    jobs, _ = read("JobID|n|t|d\n" + "".join(f"{each}|1|0|9\n" for each in ids), columns)
    assert list(jobs) == ["5", "7.0", "7.1", "8.server"]


def test_with_the_preset_a_step_is_left_out_although_its_job_is_not_listed(read):
    assert list(read("JobID|Submit|ElapsedRaw|NCPUS\n7.0|0|9|1\n8|0|9|1", "sacct")[0]) == ["8"]


@pytest.mark.parametrize(("gres", "gpus"), [("gpu:4", 4), ("gpu:1080:1,nic:2,gpu:k80:2", 3), ("nic:2", None)])
def test_an_older_slurm_lists_gpus_apart(read, gres, gpus):
    jobs, _ = read(f"JobID|Submit|ElapsedRaw|NCPUS|AllocGRES\n1|0|9|1|{gres}", "sacct")
    assert jobs["1"][1].get(GPU) == gpus


def test_each_run_of_a_requeued_job_is_a_job(read):
    rows = "5|0|60|4|REQUEUED\n5.batch|0|60|4|CANCELLED\n5|60|30|4|NODE_FAIL\n5|90|99|4|COMPLETED\n"
    text = f"JobID|Submit|ElapsedRaw|NCPUS|State\n{rows}6|95|7|4|PREEMPTED\n{rows}"
    jobs, _ = read(text, "sacct")
    assert {name: job[2:4] for name, job in jobs.items()} == {
        "5#1": (0, 60),
        "5#2": (60, 30),
        "5": (90, 99),
        "6": (95, 7),
    }


def test_a_quoted_name_may_hold_the_separator_and_a_new_line(read):
    assert list(read(NAMED.format('"a|b\nc"', 'd"'), "sacct")[0]) == ["1", "2"]


def test_gpus_that_do_not_divide_among_the_nodes_are_no_shares(simulate):
    simulate.csv("JobID|Submit|ElapsedRaw|AllocTRES 1|0|60|cpu=8,gres/gpu=5,node=4")
    result = simulate.json("--cluster 4xcpu=8,gpu=2 --jobs --columns sacct")
    assert "GPUs that were added to jobs, so that each worker has as many: 3." in result["notes"]
    assert (result["fractionalGpusRoundedUp"], result["runs"][0]["allocated"][GPU]) == (0, 8)


def test_jobs_whose_totals_fill_the_cluster_run_together(simulate):
    rows = (f"{i}|0|60|cpu=8,mem=16G,node=3" for i in range(3))
    simulate.csv(f"JobID|Submit|ElapsedRaw|AllocTRES {' '.join(rows)}")
    runs = simulate.runs("--cluster 3xcpu=8,memory=16Gi --jobs --all-at-once --columns sacct")
    assert {run["makespan"] for run in runs.values()} == {60}


def test_swf(read):
    jobs, notes = read(SWF, "swf")
    assert jobs == {
        "1": (1, {"cpu": 4000, "memory": 4 * MIB}, 0, 60.25, 90),
        "2": (2, {"cpu": 6000, "memory": 12 * MIB}, 20, 30, None),  # no node has 12 cores
    }
    assert "Jobs with no run time or no processors, which were left out: 1." in notes
    jobs, notes = read(SWF, "swf", "16xcpu=1")
    assert jobs["2"][:2] == (12, {"cpu": 1000})
    assert "Jobs whose memory is ignored, since no node has any: 2." in notes


@pytest.mark.parametrize(("separator", "point"), [(",", "."), ("\t", "."), (";", ","), (" ", ".")])
def test_swf_as_it_is_saved(read, separator, point):
    rows = [line.replace(".", point).split() for line in SWF.splitlines()[3:]]
    text = saved([["Log of 2025"], ["job", "submit", "wait"], *rows, [""] * 18], separator)
    assert read(text, "swf", encoding="utf-16") == read(SWF, "swf")


def test_a_log_is_replayed_with_a_column_of_its_own_as_the_priority(simulate, tmp_path):
    (tmp_path / "pods.csv").write_text(SWF)
    assert "add --columns swf" in simulate.refusal("--cluster 2xcpu=8")
    rows = simulate.outcomes("--cluster 2xcpu=8 --jobs --columns swf,priority=queue --compare stock")
    assert [(row["priority"], row["ended"]) for row in rows.values()] == [
        ("2", "65.25"),
        *[("1", "95.25")] * 2,
    ]
    (tmp_path / "pods.csv").write_text(SACCT)
    assert "add --columns sacct" in simulate.refusal("--cluster 2xcpu=8")


@pytest.mark.parametrize(
    ("text", "columns", "cause"),
    [
        ("JobID|JobName|AllocCPUS|State\n1|a|1|FAILED", "sacct", "submit.*export it with sacct"),
        ("JobID|Submit|Elapsed\n1|2|3", "sacct", "line 1: the header lacks alloctres or"),
        (SACCT.replace("mem=500M,node=1", "me+"), "sacct", "line 9: alloctres: .* is cut short"),
        (SACCT.replace("70.batch", "12345678_10+"), "sacct", "line 3: jobid: .* is cut short"),
        ("JobID|n|t\n12345678_10+|1|0", "name=JobID,cpu=n,creation_time=t,duration=t", "is cut short"),
        (SACCT.replace("UNLIMITED", "Partition+"), "sacct", "line 5: timelimit: .* is cut short"),
        (NAMED.format('"a', 'b"'), "sacct", "line 2: a quote that starts here takes in the next row"),
        (NAMED.format("a", "b|c"), "sacct", "line 3: has more cells.* export the file without that column"),
        ("JobID|Submit|Elapsed|NCPUS\n1|20250520060000|9|1", "sacct", "line 2: submit: .* over 3,000 years"),
        ("n|t|d\n1|1747720800000|9", "cpu=n,creation_time=t,duration=d", "give its unit, such as :ms"),
        (SACCT.replace("500M", "lots"), "sacct", "line 9: alloctres: 'lots' is not an amount"),
        (SACCT.replace("74+0", "70"), "sacct", "line 9: jobid: '70' is also on line 2"),
        ("JobID|Submit|Elapsed|NCPUS|State\n1|2|0|1|PENDING", "sacct", "has no job that ran"),
        (SWF.replace("  90 1024", ""), "swf", "line 4: has 16 fields, and SWF has 18"),
        (SWF.replace("60.25", "long"), "swf", "line 4: run: 'long' is not -1"),
        (SWF.replace("1024", "1,024"), "swf", "line 4: requested_memory: '1,024' could have thousands"),
        (SACCT, "swf", "has no line of 18 numbers"),
        (SWF, "swf,priority=rank", "'rank' is not a field of SWF"),
    ],
    ids=lambda value: value[:24],
)
def test_a_refusal_names_the_cause(read, text, columns, cause):
    with pytest.raises(InputError, match=cause):
        read(text, columns)


@pytest.mark.parametrize(
    ("columns", "cell", "amount"),
    [
        ("memory=x", "16.5 gb", 16_500_000_000),
        ("memory=x:quantity", "16.5 gb", 16_500_000_000),
        ("memory=x:MiB", "16,5GiB", 33 * GIB // 2),
        ("memory_mib=x", "1\xa0024 MiB", GIB),
        ("cpu=x", "500m", 500),
        ("cpu=x:m", "2 Cores", 2000),
    ],
)
def test_a_cells_own_unit_counts(read, columns, cell, amount):
    jobs, _ = read(f"x;t;d\n{cell};0;1.5 h", f"{columns},creation_time=t,duration=d")
    assert (list(jobs["1"][1].values()), jobs["1"][3]) == ([amount], 5400)


@pytest.mark.parametrize(("cell", "cause"), [("16G", "'16G' is not a number"), ("1,500 GB", "thousands")])
def test_a_cell_whose_amount_is_not_certain_is_refused(read, cell, cause):
    with pytest.raises(InputError, match=cause):
        read(f"x;t;d\n{cell};0;1", "memory=x:GiB,creation_time=t,duration=d")
