import json

import pytest
import yaml

from extender.kube.schema import InputError
from extender.sources.snapshot import load
from tests import build

OBJECTS = [
    build.namespace("default"),
    build.node("n"),
    build.pod("p", "n", 1, age=5),
    build.pdb("b", "db", 1),
]
LIST = {"apiVersion": "v1", "kind": "List", "items": OBJECTS}
JSON, YAML = json.dumps(LIST, indent="\t"), yaml.safe_dump(LIST)


def typed_list(raw):
    return {"kind": f"{raw['kind']}List", "items": [{key: raw[key] for key in raw if key != "kind"}]}


SAME = {
    "json": JSON.encode(),
    "yaml": YAML.encode(),
    "json from PowerShell": JSON.replace("\n", "\r\n").encode("utf-16"),
    "yaml from PowerShell": YAML.replace("\n", "\r\n").encode("utf-16"),
    "json with a byte order mark": JSON.encode("utf-8-sig"),
    "yaml with a byte order mark": YAML.encode("utf-8-sig"),
    "yaml with a title and empty documents": f"# prod\n\n---\n---\n{YAML}---\n".encode(),
    "yaml with nothing quoted": YAML.replace("'", "").encode(),
    "one document for each object": yaml.safe_dump_all(OBJECTS).encode(),
    "the API server's own lists": yaml.safe_dump_all(map(typed_list, OBJECTS)).encode(),
    "a bare array, with other kinds and a repeat": json.dumps(
        [*OBJECTS, {"kind": "Service"}, OBJECTS[1]]
    ).encode(),
}


@pytest.mark.parametrize("data", SAME.values(), ids=SAME)
def test_every_form_reads_the_same(tmp_path, data):
    (tmp_path / "snapshot").write_bytes(data)
    assert load(tmp_path / "snapshot") == list(map(build.record, OBJECTS))


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 9)}]\n" for i in range(9))

REFUSED = {
    "empty": ("", "holds no nodes"),
    "kubectl's table": ("NAME   STATUS\nn1     Ready\n", "expected a Kubernetes object or List"),
    "cut short": (JSON[:200], r"line \d+ column \d+"),
    "bad yaml": ("items: [", "line 2"),
    "no kind": ("items: [{metadata: {name: a}}]", r"items\[0\]: kind is required"),
    "no name": ("kind: Node\nmetadata: {}", "metadata: name is required"),
    "bad field": (
        JSON.replace('"1000m"', '"1 core"'),
        r"items\[2\].spec.containers\[0\].resources.requests.cpu",
    ),
    "a label that YAML reads as a number": (
        "kind: Node\nmetadata: {name: n, labels: {v: 1.10}}",
        "labels.v: .*string",
    ),
    "a time without a zone": (JSON.replace('Z"', '"'), "startTime: the time has no zone"),
    "one UID twice": (json.dumps([build.pod("p"), build.pod("p", "n")]), r"\[1\]: an earlier, different Pod"),
    "deep json": ("[" * 100_000, "recursion|nested"),
    "deep yaml": ("- " * 100_000, "nested deeper than 200"),
    "a list that holds itself": ("&a [*a]", "recursion|nested"),
    "aliases without end": (LAUGHS, "aliases repeat more than"),
    "a wrong tag": ("a: !!bool maybe", "does not suit its !! tag"),
    "code": ("!!python/object/apply:os.getpid []", "could not determine a constructor"),
}


@pytest.mark.parametrize(("text", "cause"), REFUSED.values(), ids=REFUSED)
def test_a_refusal_names_the_cause(tmp_path, text, cause):
    (tmp_path / "snapshot").write_text(text)
    with pytest.raises(InputError, match=f"(?s)snapshot: .*({cause})"):
        load(tmp_path / "snapshot")
