"""From a name in the policy to a plugin with its arguments."""

import json
import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from extender.cli import app
from extender.kube.schema import InputError
from extender.policy.file import parse
from extender.policy.plugins.choice import PluginError
from loadtests.rig.reprieve import COMMAND
from tests import build

HEAD = "apiVersion: kube-reprieve/v1\nkind: Policy\n"
TWO = "\n@scorer\ndef other(view):\n    return [2]\n"
VIEW = [None]  # of one item


def scorer(folder, entry):
    return parse(f"{HEAD}scoring:\n  - {entry}\n".encode(), folder).policy.scoring[0]


def refusal(folder, entry):
    with pytest.raises(InputError) as error:
        scorer(folder, entry)
    return str(error.value).replace(f"{folder}/", "")


@pytest.mark.parametrize("name", ["bin-pack", "Bin-Pack", "BIN_PACK"])
def test_a_built_in_name_in_any_spelling(tmp_path, name):
    assert scorer(tmp_path, f"name: {name}").name == "bin-pack"


def test_a_file_is_found_beside_the_policy_and_by_its_full_path(tmp_path):
    build.plugin(tmp_path / "mine.py", "return [1]", above="from scoring.plugins.allocation import bin_pack")
    for name in ("mine.py", "./mine.py", "mine.py:it", tmp_path / "mine.py"):
        assert scorer(tmp_path, f"name: {name}").run(VIEW).tolist() == [1]


def test_a_module_and_attribute(tmp_path, monkeypatch):
    build.plugin(tmp_path / "some_module.py", "return [3]")
    monkeypatch.syspath_prepend(tmp_path)
    assert scorer(tmp_path / "elsewhere", "name: some_module:it").run(VIEW).tolist() == [3]


def test_a_file_as_windows_saves_it(tmp_path):
    path = tmp_path / "Mine.PY"
    build.plugin(
        path, "return [1]  # café", above="from dataclasses import dataclass\n@dataclass\nclass A: x: 'int'"
    )
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert scorer(tmp_path, "name: Mine.PY").run(VIEW).tolist() == [1]


def test_each_load_has_the_file_as_it_is_and_state_of_its_own(tmp_path):
    def load(step):  # the same size, in the same second
        build.plugin(tmp_path / "mine.py", f"seen.append({step}); return [sum(seen)]", above="seen = []")
        return scorer(tmp_path, "name: mine.py")

    first, second, third = load(1), load(1), load(5)
    assert [each.run(VIEW)[0] for each in (first, first, second, third)] == [1, 2, 1, 5]


def test_a_partial_and_types_that_only_a_checker_imports(tmp_path):
    above = "import functools\ndef general(view: 'Absent', size: 'int') -> 'Absent':\n    return [size]"
    (tmp_path / "mine.py").write_text(
        f"from scoring.plugins import scorer\n{above}\nit = scorer(functools.partial(general, size=2))"
    )
    assert [
        scorer(tmp_path, f"{{name: mine.py, args: {args}}}").run(VIEW)[0] for args in ("{}", "{size: 3}")
    ] == [2, 3]


@pytest.mark.parametrize(
    ("parameter", "given", "passed"),
    [
        ("x=(1.0, 2.0)", "[3, 4.5]", "(3, 4.5)"),
        ("x={'cpu': 1.0}", "{cpu: 2}", "{'cpu': 2}"),
        ("x=None", "2", "2"),
        ("x='a'", "1.10", "'1.10'"),
        ("x: float | str = 1", "2", "2.0"),
        ("x: Literal[1, 2] = 1", "2", "2"),
        ("x: float | None = 3", "null", "None"),
        ("x: Limits = Limits(1)", "{most: 4}", "Limits(most=4)"),
        ("x=1, table=np.ones(2)", "2", "2"),
    ],
)
def test_other_kinds_of_parameter(tmp_path, parameter, given, passed):
    above = "import dataclasses\nfrom typing import Literal\n@dataclasses.dataclass\nclass Limits: most: int"
    build.plugin(tmp_path / "mine.py", "raise ValueError(repr(x))", parameters=parameter, above=above)
    with pytest.raises(PluginError) as error:
        scorer(tmp_path, f"{{name: mine.py, args: {{x: {given}}}}}").run(VIEW)
    assert str(error.value.__cause__) == passed


def test_without_a_folder_no_code_runs(tmp_path):
    build.plugin(tmp_path / "mine.py", "return [1]", above="raise SystemExit")
    with pytest.raises(PluginError, match="is not loaded here"):
        scorer(None, f"name: {tmp_path}/mine.py").run(VIEW)


@pytest.mark.parametrize(
    ("name", "above", "cause"),
    [
        ("binpak", "", "'binpak' is not a scorer; did you mean bin-pack?"),
        ("luck", "", "'luck' is not a scorer; use affinity, least-allocated, bin-pack, gpu-fragmentation"),
        ("work-lost", "", "'work-lost' is a cost, and a scorer is needed here"),
        ("absent.py", "", "absent.py: No such file or directory"),
        ("mine.py:absent", "", "mine.py defines no absent"),
        ("mine.py:np", "", "'mine.py:np' is not a plugin; put @scorer above the function"),
        ("mine.py", TWO, "mine.py defines other, it; name one, as in mine.py:it"),
        ("mine.py", "scorer = cost", "mine.py has no function with @scorer above it"),
        ("mine.py", "1 / 0", "cannot load mine.py, line 4: ZeroDivisionError: division by zero"),
        ("mine.py", "raise SystemExit(3)", "cannot load mine.py, line 4: SystemExit: 3"),
        ("mine.py", "def (", "cannot load mine.py: SyntaxError: invalid syntax (mine.py, line 4)"),
        pytest.param("mine.py", "#" * 2**20, "mine.py: larger than 1 MiB", id="too large"),
        ("no_such_module:it", "", "cannot load no_such_module:it: ModuleNotFoundError"),
        ("mine.py:bare", "@scorer\ndef bare(): pass", "cannot use its parameters: too many positional"),
    ],
)
def test_a_plugin_that_cannot_be_loaded(tmp_path, name, above, cause):
    build.plugin(tmp_path / "mine.py", "return [1]", above=above)
    assert refusal(tmp_path, f"name: {name}").startswith(f"line 4: scoring[0].name: {cause}")


@pytest.fixture
def with_arguments(tmp_path):
    parameters = "top_k: Annotated[int, Ge(1)], mode: Literal['a', 'b'] = 'a', share=0.5, on=False, "
    parameters += "names: list[str] = [], weights: dict[str, float] = {}"
    above = "from typing import Annotated, Literal\nfrom annotated_types import Ge\nseen = []"
    body = "raise ValueError((top_k, mode, share, on, names, weights))"
    build.plugin(tmp_path / "mine.py", body, parameters=parameters, above=above)
    return tmp_path


@pytest.mark.parametrize(
    ("args", "passed"),
    [
        ("{topK: 2}", (2, "a", 0.5, False, [], {})),
        ("{top_k: '2', Mode: b, share: 1e-1, on: yes}", (2, "b", 0.1, True, [], {})),
        (
            "{TOP-K: 2, names: [no, 1.10], weights: {cpu: 2}, share: }",
            (2, "a", 0.5, False, ["no", "1.10"], {"cpu": 2.0}),
        ),
        ("{topK: 2, names: 'cpu, memory'}", (2, "a", 0.5, False, ["cpu", "memory"], {})),
    ],
)
def test_arguments_arrive_as_their_annotations_say(with_arguments, args, passed):
    with pytest.raises(PluginError) as error:
        scorer(with_arguments, f"{{name: mine.py, args: {args}}}").run(VIEW)
    assert repr(error.value.__cause__.args[0]) == repr(passed)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("{}", "topK: is required"),
        ("{topK: 0}", "topK: Input should be greater than or equal to 1"),
        ("{topK: many}", "topK: expected a whole number"),
        ("{topK: 1, top_k: 1}", "top_k: given twice"),
        ("{topK: 1, mode: c}", "mode: Input should be 'a' or 'b'"),
        ("{topK: 1, share: '0,5'}", "share: expected a number, with a point for decimals"),
        ("{topK: 1, share: nan}", "share: Input should be a finite number"),
        ("{topK: 1, colour: red}", "colour: unknown argument; use topK, mode, share, on, names, weights"),
    ],
)
def test_a_bad_argument_is_refused_with_its_line(with_arguments, args, cause):
    message = refusal(with_arguments, f"name: mine.py\n    args: {args}")
    assert message.startswith(f"line 5: scoring[0].args.{cause}")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return 1 / 0", "raised ZeroDivisionError: division by zero"),
        ("raise SystemExit", "raised SystemExit"),
        ("pass", "returned None, where shape (1,) is needed"),
        ("return 1.0", "returned shape (), where"),
        ("return [1, 2]", "returned shape (2,), where"),
        ("return [[1]]", "returned shape (1, 1), where"),
        ("return [[1], 2]", "raised ValueError"),
        ("return ['1']", "returned items of type <U1"),
        ("return [1j]", "returned items of type complex128"),
        ("return [np.nan]", "returned NaN or infinity"),
        ("return [-np.inf]", "returned NaN or infinity"),
    ],
)
def test_an_unusable_answer(tmp_path, body, cause):
    with pytest.raises(PluginError) as error:
        scorer(tmp_path, f"name: {build.plugin(tmp_path / 'mine.py', body)}").run(VIEW)
    assert str(error.value).startswith(f"scorer mine.py {cause}")


def test_the_listing_has_each_plugin_with_its_arguments(with_arguments):
    listed = CliRunner().invoke(app, ["plugins", str(with_arguments / "mine.py"), "-o", "json"]).stdout
    by_name = {each["name"].rpartition("/")[2]: each for each in json.loads(listed)["plugins"]}
    assert list(by_name) == [
        *("affinity", "least-allocated", "bin-pack", "gpu-fragmentation", "gpu-lookahead"),
        *("random", "best-fit", "dot-product", "default", "fewest-pods", "work-lost"),
        "mine.py:it",
    ]
    assert by_name["mine.py:it"]["arguments"][0] == {
        "name": "topK",
        "type": "int (at least 1)",
        "required": True,
        "default": None,
    }
    text = CliRunner().invoke(app, ["plugins"]).stdout
    assert 'gpu: str = "nvidia.com/gpu"' in text
    assert "filled: float (at least 0 and at most 10) = 0.7" in text
    assert "None" not in text


def declare(folder, package, **plugins):
    (info := folder / f"{package}-1.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
    lines = (f"{name} = {target}\n" for name, target in plugins.items())
    (info / "entry_points.txt").write_text("[kube_reprieve.plugins]\n" + "".join(lines))


def test_packages_that_are_broken_or_clash_hide_no_other(tmp_path, monkeypatch):
    build.plugin(tmp_path / "good_module.py", "return [1]")
    declare(tmp_path, "one", good="good_module:it", bad="absent:it", twice="a:it", affinity="a:it")
    declare(tmp_path, "two", twice="b:it")
    monkeypatch.syspath_prepend(tmp_path)
    found = json.loads(CliRunner().invoke(app, ["plugins", "-o", "json"]).stdout)
    assert (found["plugins"][-1]["name"], found["plugins"][-1]["source"]) == ("good", "package one")
    assert {each["name"]: each["error"] for each in found["broken"]} == {
        "affinity": "a built-in plugin has its name; use a:it",
        "bad": "cannot load bad: ModuleNotFoundError: No module named 'absent'",
        "twice": "several packages have a plugin 'twice'; name one of a:it, b:it",
    }


def test_the_example_package_is_found_by_its_entry_points_once_installed(tmp_path):
    offline = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", f"--target={tmp_path}/site"]
    example = build.DEPLOY.parent / "examples" / "cheapest-node"
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, example], check=True)
    (tmp_path / "nodes.csv").write_text("sn,cpu_milli,memory_mib,gpu,Price\na,2,9,0,3\nb,2,9,0,1\nc,2,9,0,\n")
    (tmp_path / "pods.csv").write_text(
        "name,cpu_milli,memory_mib,num_gpu,qos\np,2,1,0,BE\nq,2,1,0,BE\nr,2,1,0,BE\ns,2,1,0,LS\n"
    )
    (tmp_path / "policy.yaml").write_text(
        build.policy([{"name": "cheapest-node"}], cost={"name": "since-checkpoint"})
    )
    command = "simulate --nodes nodes.csv --pods pods.csv --compare policy.yaml --preempt --outcomes out.csv"
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}/site"}
    subprocess.run([*COMMAND, *command.split()], cwd=tmp_path, env=environment, check=True)
    rows = [line.split(",") for line in (tmp_path / "out.csv").read_text().splitlines()]
    assert [row[5:7] for row in rows if row[0] == "policy.yaml"] == [
        ["running", "b"],
        ["running", "a"],
        ["evicted", "c"],
        ["running", "c"],
    ]
