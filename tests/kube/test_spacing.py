"""Tabs and invisible characters, in each kind of file that users bring."""

import json

import pytest

from extender.kube import streams
from extender.kube.schema import InputError
from extender.policy import file
from extender.sources import snapshot
from extender.tools.scheduler_config import config
from tests import build

POLICY = """\
apiVersion: kube-reprieve/v1
kind: Policy
preemption:
  mode: shadow
  protect:
  - name: games
    namespaces:
    - games
    annotations:
      tier: gold
    podSelector:
      matchLabels: {app: game, zone: east}
"""
POD = """\
apiVersion: v1
kind: Pod
metadata:
  name: web
  labels: {app: web, zone: east}
spec:
  priority: 5
  nodeSelector:
    disk: ssd
  tolerations:
  - key: gpu
    operator: Exists
"""
CONFIG = """\
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- schedulerName: second
  plugins: {}
leaderElection:
  leaderElect: false
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "snapshot").write_text(text)
        return snapshot.load(tmp_path / "snapshot")

    return load


@pytest.fixture(params=["policy", "objects", "config"])
def sample(request, load):
    return {
        "policy": (POLICY, lambda text: file.parse(text.encode()).policy),
        "objects": (POD, load),
        "config": (CONFIG, lambda text: config.parse(text.encode())),
    }[request.param]


def refusal(read, text):
    with pytest.raises(InputError) as caught:
        read(text)
    return str(caught.value)


def test_a_tab_in_any_lines_indentation_is_named(sample):
    text, read = sample
    lines = text.splitlines(keepends=True)
    for i, line in enumerate(lines):
        for tabbed in {"\t" + line.lstrip(), line.replace("  ", " \t", 1)} if line[0] == " " else ():
            said = refusal(read, "".join([*lines[:i], tabbed, *lines[i + 1 :]]))
            assert f"line {i + 1}: is indented with a tab" in said


@pytest.mark.parametrize("char", "\xa0\u202f\u3000\u200b")
def test_an_invisible_character_for_any_space_is_named(sample, char):
    text, read = sample
    for at in (at for at, each in enumerate(text) if each == " "):
        changed = text[:at] + char + text[at + 1 :]
        assert f"U+{ord(char):04X}" in refusal(read, changed), changed


@pytest.mark.parametrize("char", "\xa0\u200b")
def test_an_invisible_character_after_any_line_is_named_or_changes_nothing(sample, char):
    text, read = sample
    for at in (at for at, each in enumerate(text) if each == "\n" and not text[:at].endswith("false")):
        changed = text[:at] + char + text[at:]
        try:
            is_right = read(changed) == read(text)
        except InputError as error:
            is_right = f"U+{ord(char):04X}" in str(error)
        assert is_right, changed


def test_free_text_may_hold_them(load):
    notes = '  annotations: {kind: "a\xa0", note: b\xa0c, "d\xa0": e}  # f:\xa0g\n'
    [pod] = load(POD.replace("spec:", f"{notes}spec:"))
    assert dict(pod.annotations) == {"kind": "a\xa0", "note": "b\xa0c", "d\xa0": "e"}
    rule = file.parse(POLICY.replace("gold", "pure\xa0gold").encode()).policy.preemption.protect[0]
    assert rule.annotations == {"tier": "pure\xa0gold"}


def test_a_tab_that_yaml_allows_is_not_blamed(load):
    assert "tab" not in refusal(load, "a: [\n \tb, }\n").rpartition("YAML")[2]


def test_the_line_is_right_far_into_a_long_file(load, monkeypatch):
    monkeypatch.setattr(streams, "CHUNK", 64)
    assert "line 205: is indented with a tab" in refusal(load, "# -\n" * 200 + POD.replace("  lab", "\tlab"))


def test_a_control_character_gets_its_line(sample):
    text, read = sample
    assert "line 2: has the control character U+001B" in refusal(read, text.replace("kind", "\x1b[0mkind"))


def test_a_markdown_fence_is_named(sample):
    text, read = sample
    assert "line 1: is a Markdown code fence" in refusal(read, f"```yaml\n{text}```\n")


def test_json_indented_with_no_break_spaces(load):
    text = json.dumps(build.node("a"), indent="\xa0")
    assert "line 2 column 1: has U+00A0 (no-break space)" in refusal(load, text)


def test_too_many_rules_are_counted():
    said = refusal(file.parse, build.policy(protect=[{}] * 1200).encode())
    assert "preemption.protect: has 1200 rules; the list takes at most 1000" in said
