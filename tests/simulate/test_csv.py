"""CSV files as people and spreadsheets save them."""

import pytest

from extender.kube.schema import InputError
from extender.tools.simulate import csv_trace, sheet
from extender.tools.simulate.settings import Settings
from tests import build
from tests.build import GPU

HEADER = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,qos,creation_time,deletion_time"
CLEAN = f"{HEADER}\nweb,32000,1048576,0,0,LS,1.5,\nJob,500,64,1,460,BE,7,9\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "pods.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        settings = Settings(tmp_path / "pods.csv", timestamps=True, priorities={"ls": 9, "be": 0})
        return csv_trace.read_pods(settings.pods, settings)[:2]

    return read


def test_rows_become_pods(read):
    (web, job), fractional = read(CLEAN)
    assert (web.incoming.pod.name, web.incoming.pod.priority, web.created, web.deleted) == (
        "web",
        9,
        1.5,
        None,
    )
    assert dict(job.incoming.pod.requests) == {"cpu": 500, "memory": 64 * 2**20, GPU: 1, "pods": 1}
    assert (job.incoming.pod.name, job.incoming.pod.labels, fractional) == ("Job", (("qos", "BE"),), 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["müller-0", "café", "ñ"])
def test_a_name_keeps_its_accents(read, name, encoding):
    assert read(CLEAN.replace("web", name).encode(encoding))[0][0].incoming.pod.name == name


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


SAME = {
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "a Windows code page": f"Résumé des tâches\n{CLEAN}".encode("cp1252"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("1.5", "1,5").replace("500", "500,00"),
    "Excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "a title and empty rows": 'Pods, "March\n,,,\n\n' + CLEAN.replace("\n", "\n,,,,\n\n"),
    "letter case and spaces in the header": CLEAN.replace(HEADER, HEADER.title().replace("_", " ")),
    "another column order": each_line(lambda line: ",".join(reversed(line.split(",")))),
    "an empty first column": each_line(lambda line: f",{line},,"),
    "everything quoted and padded": each_line(
        lambda line: ", ".join(f'" {cell}"' for cell in line.split(","))
    ),
    "thousands marked": CLEAN.replace("32000", '"32,000"').replace("1048576", "1 048 576"),
    "whole numbers as floats": CLEAN.replace("32000", "32000.0"),
    "a separator after each row": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "scientific, with every digit": CLEAN.replace("32000", "3.2000E+04"),
    "a short last cell left off": CLEAN.replace("1.5,", "1.5"),
    "two files joined": CLEAN.replace("Job", f"\ufeff{HEADER}\nJob"),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_it_reads_as_the_clean_file_does(read, text):
    assert read(text) == read(CLEAN)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no line names the columns name, cpu_milli"),
        (bytes(range(256)) * 9, "is not text"),
        (f"{HEADER}\nweb,1,1,1000,LS,0\n", "line 2: has too few cells to reach creation_time"),
        (CLEAN.replace("64,1,", "64,1000,"), "line 3: num_gpu: '1000' is not a whole number up to 512"),
        (HEADER, "has no rows below the header on line 1"),
        ("Title\n" + CLEAN.replace("num_gpu", "gpus"), "line 2: the header lacks num_gpu"),
        (CLEAN.replace("gpu_milli", "QOS"), "line 1: two columns are named 'qos'"),
        (CLEAN.replace("32000", "32,000,000"), "line 2: has more cells than the header's 8"),
        (CLEAN + "late,1,500,64,1,,BE,8,", "line 4: has more cells than the header's 8"),
        (
            CLEAN.replace("32000", "32.000"),
            "line 2: cpu_milli: in '32.000', '.' could mark thousands or decimals",
        ),
        (CLEAN.replace("1048576", "1.05E+06"), "line 2: memory_mib: '1.05E+06' may have lost digits"),
        (CLEAN.replace("500", "500x"), "line 3: cpu_milli: '500x' is not a number"),
        (CLEAN.replace("500", "-500"), "line 3: cpu_milli: '-500' is not a number of 0 or more"),
        (CLEAN.replace("500", "0.5"), "line 3: cpu_milli: '0.5' is not a whole number"),
        (
            CLEAN.replace("500", "9" * 17),
            "line 3: cpu_milli: '99999999999999999' is not a whole number up to",
        ),
        (CLEAN.replace("500", ""), "line 3: cpu_milli: is empty"),
        (CLEAN.replace("Job", "web"), "line 3: name: 'web' is also on line 2"),
        (CLEAN.replace("Job", ""), "line 3: name: is empty"),
        (CLEAN.replace("Job", "a\x1bb"), r"line 3: name: 'a\x1bb' is not a name"),
        (CLEAN.replace("Job", "Total"), "line 3: name: 'Total' looks like a row of totals"),
        (CLEAN.replace("web", '"web'), "line 2: unexpected end of data; check its quotes"),
        (
            CLEAN.replace("1,460", "0,460"),
            "line 3: gpu_milli: asks for a share of a GPU, and num_gpu for none",
        ),
        (CLEAN.replace("BE", "gold"), "line 3: qos: 'gold' has no priority; add it to --priorities"),
        (CLEAN.replace("7,9", "9,7"), "line 3: deletion_time: is before creation_time"),
        (CLEAN.replace("7,9", "3/4/2025,"), "line 3: creation_time: '3/4/2025' could have the day or"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_refusal_gives_the_line_and_the_cause(read, text, cause):
    with pytest.raises(InputError) as error:
        read(text)
    assert str(error.value).startswith(cause)


@pytest.mark.parametrize(
    ("limit", "cause"), [("MAX_ROWS", "has more than 1 rows"), ("MAX_SIZE", "larger than")]
)
def test_limits(read, monkeypatch, limit, cause):
    monkeypatch.setattr(sheet, limit, 1)
    with pytest.raises(InputError, match=cause):
        read(CLEAN)


def test_a_nodes_other_columns_are_labels_and_annotations(tmp_path):
    (tmp_path / "nodes.csv").write_text("sn,cpu_milli,memory_mib,gpu,model,Spot Price\nn,1,1,0,T4,0.5\n")
    [node] = csv_trace.read_nodes(tmp_path / "nodes.csv", {})
    assert (dict(node.labels), node.annotations) == (
        {build.HOST: "n", "model": "T4", "spot_price": "0.5"},
        (("spot_price", "0.5"),),
    )
