"""What `reprieve simulate` writes, and what it refuses."""

import base64
import hashlib
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from tests import build

NODES, PODS = {"a": (4, 2), "b": (4, 2)}, {"p": (1, 1, "BE"), "q": (1, 1, "BE"), "r": (4, 2, "LS")}


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_the_table(simulate):
    simulate.trace(NODES, PODS)
    lines = [
        line.split()
        for line in simulate("--compare least-allocated --preempt --seeds 2 --no-resample")
        .stdout.partition("Difference")[0]
        .splitlines()
    ]
    assert [line[1::2] for line in lines if line[:1] == ["least-allocated"]] == [
        ["3", "75.0", "62.5", "0.1", "0", "2"],
        ["1", "0.0167", "0.0167"],
    ]


def test_the_page_needs_no_other_file_and_users_text_stays_text(simulate, tmp_path):
    simulate.trace(NODES, PODS | {"=1+1": (0, 0, "BE")})
    name = build.plugin(tmp_path / "<script>[red]$x^$.py", "return view.free('cpu')")
    result = simulate(f"--compare '{name}' --preempt --html page.html --outcomes out.csv")
    assert name in result.stdout
    assert ",'=1+1," in (tmp_path / "out.csv").read_text()
    baseline = f"stock, placed as {name}"
    page = Page((tmp_path / "page.html").read_text())
    assert {name, baseline, "GPUs stranded", "GPU-hours lost", "75.0"} <= set(page.texts)
    assert "script" not in page.tags
    assert {f"Difference from {baseline}", "Nodes by GPU allocated", "Versions"} <= set(page.texts)
    digest = hashlib.sha256((tmp_path / "pods.csv").read_bytes()).hexdigest()
    assert f"pods.csv, SHA-256 {digest}" in page.texts
    assert len(page.links) == 9 + 9 + 1
    for link in page.links:
        plot = ElementTree.fromstring(base64.b64decode(link.removeprefix("data:image/svg+xml;base64,")))
        assert {"Arrived load, % of the cluster's GPU", "% of nodes"} & set(plot.itertext())


@pytest.mark.parametrize(
    ("body", "kind", "ending"),
    [
        (
            "return 1 / 0",
            "scorer",
            "scorer mine.py raised ZeroDivisionError: division by zero, for pod default/p",
        ),
        (
            "return 1 / 0",
            "cost",
            "cost mine.py raised ZeroDivisionError: division by zero, for pod default/r",
        ),
        (
            "return [np.nan] * len(view)",
            "scorer",
            "scorer mine.py returned NaN or infinity, for pod default/p",
        ),
    ],
)
def test_a_failing_plugin_stops_the_run_with_its_traceback(simulate, tmp_path, body, kind, ending):
    simulate.trace(NODES, PODS)
    build.plugin(tmp_path / "mine.py", body, kind)
    message = simulate.refusal("--compare mine.py --preempt --outcomes out.csv")
    assert message.endswith(f"reprieve: {ending}, under seed 0")
    assert bool(re.search(r'Traceback .*mine\.py", line 7, in it return 1 / 0', message)) == ("/" in body)
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--compare luck", "'luck' is not a plugin"),
        ("--compare work-lost", "'work-lost' is a victim cost, which matters only with --preempt"),
        ("--compare needy.py", "needy.py: args.size: is required; give it in a policy file"),
        ("--compare absent.yaml", "absent.yaml: No such file"),
        ("--load 130", "such as 1.3 or 130%"),
        ("--load 0", "such as 1.3 or 130%"),
        ("--load 1 --timestamps", "give only one of --load and --timestamps"),
        ("--timestamps", "pods.csv: line 2: creation_time: is empty"),
        ("--priorities LS=1", "priorities matter only with --preempt"),
        ("--preempt --priorities LS=high", "expected each qos once"),
        ("--preempt --priorities LS=1,ls=2", "expected each qos once"),
        ("--keep-bound", "a CSV file has no bound pods"),
        ("--outcomes ./pods.csv", "it would overwrite another file"),
        ("--compare needy.py:it --html needy.py", "it would overwrite another file"),
        ("--html out --outcomes out", "it would overwrite another file"),
        ("--html absent/page.html", "expected a file in a folder that exists"),
        ("--nodes pods.csv", "pods.csv: line 1: the header lacks sn, gpu"),
        ("--jobs --timestamps", "give only one of --jobs and --timestamps"),
        ("--cluster 1xcpu=1", "give only one of --nodes and --cluster"),
        ("--sweep size", "expected one argument with its values"),
        ("--sweep size=1,cores=2", "repeat --sweep for another"),
        ("--compare needy.py --sweep sise=1", "no plugin in --compare has the argument 'sise'"),
        ("--compare needy.py --sweep size=1,big", "needy.py(size=big): args.size:"),
        ("--snapshot pods.csv", "give only one of --snapshot and --nodes"),
    ],
)
def test_a_refusal_names_the_cause(simulate, tmp_path, options, cause):
    simulate.trace(NODES, PODS)
    build.plugin(tmp_path / "needy.py", "return [size]", parameters="size: int")
    assert cause in simulate.refusal(options)


def test_a_load_that_takes_too_many_pods_is_refused(simulate):
    simulate.snapshot(build.node("a", 2000), build.pod("p", cpu=0.001))
    assert "would take more than 1,000,000 pods" in simulate.refusal("--load 1")
