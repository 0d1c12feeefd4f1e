"""Other traces: --columns, --cluster, dates and .gz. The rows are made up, in the public traces' layouts."""

import gzip
import re
import shlex

import pytest
from typer.testing import CliRunner

from extender.cli import app
from extender.kube.schema import InputError
from extender.tools.simulate import csv_trace, sheet
from extender.tools.simulate.columns import PRESETS
from extender.tools.simulate.settings import PRIORITIES_EXAMPLE, Settings
from tests.build import DEPLOY, GPU

LAYOUTS = {
    "dlrm": "instance_sn,role,app_name,cpu_request,gpu_request,rdma_request,memory_request,disk_request,"
    "creation_time,scheduled_time,deletion_time\na,HN,x,2,1,5,1.5,10.0,,,70.0\nb,CN,x,4,0,1,8.0,10.0,20.0,30.0,90.0",
    "helios": "job_id,user,gpu_num,cpu_num,node_num,submit_time,start_time,end_time,duration\n"
    "1,u,16,32,2,2021-03-04 10:00:00,2021-03-04 10:00:05,2021-03-04 10:00:55,50\n"
    "2,u,0,1,1,2021-03-04 10:00:20,2021-03-04 10:00:20,2021-03-04 10:01:20,60",
    "tiresias": "job_id,num_gpu,submit_time,model_name,duration,interval\n0,2,0,m,50,20\n1,1,20,m,60,9",
}
NOON = 1_741_089_600  # 2025-03-04T12:00:00Z


@pytest.fixture
def read(tmp_path):
    def read(text, columns, name="pods.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return csv_trace.read_pods(
            tmp_path / name, Settings(tmp_path / name, column_text=columns, **options)
        ).arrivals

    return read


def test_the_presets(read):
    def described(name):
        arrivals = read(LAYOUTS[name], name, jobs=True)
        first = arrivals[0]
        return (
            dict(first.incoming.pod.requests),
            first.workers,
            [(a.created - first.created, a.duration, a.checkpoint) for a in arrivals],
        )

    disk = {"ephemeral-storage": 10 * 2**30, "rdma/percent": 5}
    times = [(0, 50, 0), (20, 60, 0)]
    assert described("helios") == ({"cpu": 16000, GPU: 8, "pods": 1}, 2, times)
    assert described("tiresias") == ({GPU: 1, "pods": 1}, 2, times)
    assert described("dlrm") == (
        {"cpu": 2000, "memory": 3 * 2**29, GPU: 1, "pods": 1, **disk},
        1,
        [(0, 50, 0), (0, 60, 0)],
    )


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_documented_command_replays_each_and_a_bare_one_names_the_preset(simulate, tmp_path, name):
    text = (DEPLOY.parent / "docs/traces.md").read_text().replace("\\\n", "")
    words = shlex.split(re.search(rf"^reprieve (simulate .*--columns {name}.*)", text, re.MULTILINE)[1])
    for path in (words[words.index("--pods") + 1], "pods.csv"):
        (tmp_path / path).write_text(LAYOUTS[name])
    result = CliRunner().invoke(app, words)
    assert (result.exit_code, "Warning" in result.stdout, "2 jobs" in result.stdout) == (0, False, True)
    assert f"add --columns {name}" in simulate.refusal("--cluster 1xgpu=1")


@pytest.mark.parametrize(
    ("columns", "cell", "resource", "amount"),
    [
        ("cpu=x", "0.07", "cpu", 70),
        ("CPU = X : %", "250", "cpu", 2500),
        ("cpu_milli=x", "250", "cpu", 250),
        ("cpu=x:quantity", "1500m", "cpu", 1500),
        ("memory=x:GB", "0.5", "memory", 5 * 10**8),
        ("memory=x:quantity", "2Gi", "memory", 2**31),
        ("gpu=x", "0.25", GPU, 250),
        ("gpu=x:%", "150", GPU, 2000),
        ("example.com/Fpga=x", "3", "example.com/Fpga", 3),
    ],
)
def test_units(read, columns, cell, resource, amount):
    [arrival] = read(f"x\n{cell}", columns, share_gpus=True)
    assert dict(arrival.incoming.pod.requests) == {resource: amount, "pods": 1}


@pytest.mark.parametrize(
    ("cells", "unit"),
    [
        ([str(NOON)], ""),
        ([f"{NOON}000"], ":ms"),
        (["2025-03-04 12:00:00"], ""),
        (["2025-03-04T20:00:00+08:00"], ""),
        (["2025/3/4 12:00"], ""),
        (["2025-03-04 12:00:00 UTC"], ""),
        (["4 Mar 2025 12:00"], ""),
        (["March 4, 2025 12:00 PM"], ""),
        (["04.03.2025 12:00", "25.03.2025"], ""),
        (["3/4/25 12:00", "3/25/25 9:00"], ""),
        (["4/3/2025 12:00"], ":dmy"),
        (["3/4/2025 12:00"], ":MDY"),
    ],
)
def test_spellings_of_a_time(read, cells, unit):
    text = "n;at;for\n" + "\n".join(f"1;{cell};1-01:01:01" for cell in cells)
    first = read(text, f"gpu=n,creation_time=at{unit},duration=for", jobs=True)[0]
    assert (first.created, first.duration) == (NOON, 90061)


def test_a_spreadsheets_day_numbers_need_a_unit(read):
    def gap(first, unit=""):
        text = f"n,at,for\n1,{first},1\n1,45376.5,1"
        one, other = read(text, f"gpu=n,creation_time=at{unit},duration=for", jobs=True)
        return other.created - one.created

    with pytest.raises(InputError, match="say which with :d or :s"):
        gap(45376)
    assert (gap(45376, ":d"), gap(45376, ":s"), gap(0)) == (43200, 0.5, 45376.5)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["3/4/2025"], "could have the day or the month first"),
        (["25/3/2025", "3/25/2025"], "could have the day or the month first"),
        (["12:00:00"], "nor a date"),
        (["March 4"], "nor a date"),
        (["2025-03-04 12:00 CST"], "nor a date"),
        (["2025-02-30"], "nor a date"),
        (["-5"], "not a number of 0 or more"),
    ],
)
def test_a_time_that_is_not_certain_is_refused(read, cells, cause):
    with pytest.raises(InputError, match=f"line 2: at: .*{cause}"):
        read(
            "n;at;duration\n" + "\n".join(f"1;{cell};1" for cell in cells),
            "gpu=n,creation_time=at",
            jobs=True,
        )


def test_the_rest_of_a_column_can_show_that_a_point_marks_decimals(read):
    assert [a.total("cpu") for a in read("c\n1.125\n0.5", "cpu=c")] == [1125, 500]
    with pytest.raises(InputError, match="could mark thousands or decimals"):
        read("c\n1.125\n2", "cpu=c")


def test_gzip(read, monkeypatch):
    packed = gzip.compress(LAYOUTS["helios"].encode())
    assert read(packed, "helios", "pods.csv.GZ") == read(LAYOUTS["helios"], "helios")
    with pytest.raises(InputError, match="cannot be unpacked as gzip"):
        read(packed[:-20], "helios", "pods.csv.gz")
    monkeypatch.setattr(sheet, "MAX_SIZE", 10_000)
    with pytest.raises(InputError, match="larger than"):
        read(gzip.compress(bytes(10**6)), "helios", "pods.csv.gz")


def test_a_priority_column_counts_unless_priorities_are_given_by_qos(simulate):
    simulate.csv("name,cpu_milli,memory_mib,num_gpu,qos,priority high,0,0,1,BE,900 low,0,0,1,LS,-1")
    options = "--cluster 1xgpu=1 --preempt --compare bin-pack"
    assert [(row["priority"], row["outcome"]) for row in simulate.outcomes(options).values()] == [
        ("900", "running"),
        ("-1", "unplaced"),
    ]
    assert simulate.outcomes(f"{options} --priorities LS=2,BE=1")["high"]["outcome"] == "evicted"


def test_a_file_of_nodes_can_have_other_columns_too(simulate):
    simulate.csv("name,cpu_milli,memory_mib,num_gpu p,1000,512,0", "Host,Cores,RAM a,4,2")
    [run] = simulate.json("--node-columns name=host,cpu=cores,memory=ram:GiB --compare stock")["runs"]
    assert run["allocation"] == {"cpu": 0.25, "memory": 0.25}


def test_pods_that_no_node_could_hold_are_named_with_the_reason(simulate):
    simulate.csv("name,c,g,workers,gpu_spec fine,1,1,1, big,1,9,2, both,8,8,1, many,1,8,3, picky,1,1,1,H100")
    options = "--cluster '2x cpu=4, GPU=8, model=T4' --cluster 1xcpu=16 --columns cpu=c,gpu=g"
    assert [
        note.partition("because ")[2] for note in simulate.json(options)["notes"] if "never be" in note
    ] == [
        f"no node that suits them has enough {GPU}: 2. "
        "The first is big, which asks for 9 where the most is 8.",
        "no one node has all that they ask for: 1. The first is both.",
        "their job's workers do not fit at once: 3. The first is many, with 3 where 2 fit.",
        "no node suits their GPU models, node affinity or tolerations: 1. The first is picky.",
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--columns philly", "expected OURS=THEIRS"),
        ("--columns gpus_=g", "'gpus_' is none of cpu, memory, gpu"),
        ("--columns memory=g", "memory needs a unit"),
        ("--columns cpu=g:GiB", "'gib' is not its unit; use cores, m"),
        ("--columns gpu=cards", "no line names the columns cards"),
        ("--columns name=g", "no column holds a resource"),
        ("--columns gpu=g --jobs", "the header lacks creation_time"),
        ("--columns gpu=g --preempt", "the header lacks qos or priority"),
        ("--columns gpu=n", "'1000' is too much nvidia.com/gpu; is its unit right?"),
        ("--cluster gpu=8", "expected a count and a shape"),
        ("--cluster 2xmemory=512", "memory needs a unit"),
        ("--cluster 2xram=5Gi", "'ram' is not cpu, memory, gpu"),
        ("--cluster 2xcpu=many", "is not a quantity"),
        ("--cluster 100000xcpu=1", "at most 100,000 nodes"),
    ],
)
def test_a_refusal_names_the_cause(simulate, options, cause):
    simulate.csv("g,n 1,1000")
    assert cause in simulate.refusal(f"--cluster 1xgpu=1 {options}")


def test_the_help_has_every_preset_and_the_default_priorities():
    text = CliRunner().invoke(app, ["simulate", "--help"], env={"COLUMNS": "300"}).stdout
    assert [each for each in (*PRESETS, PRIORITIES_EXAMPLE) if each not in text] == []
