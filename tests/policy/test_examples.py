"""The policies in deploy/ and in the docs do what they say."""

import json
import re

import jsonschema
import pytest
import yaml

from extender.policy.file import parse, warnings
from tests.build import DEPLOY, namespace, pod
from tests.scene import Scene

EXAMPLES = {path.stem: path.read_text() for path in (DEPLOY / "policies").glob("*.yaml")}
IN_DOCS = [
    block
    for path in (DEPLOY.parent / "README.md", *(DEPLOY.parent / "docs").glob("*.md"))
    for block in re.findall(r"```yaml\n(apiVersion: kube-reprieve.*?)```", path.read_text(), re.DOTALL)
]


@pytest.mark.parametrize("text", [*EXAMPLES.values(), *IN_DOCS], ids=lambda _: "")
def test_it_loads_without_a_warning_and_fits_the_schema(text):
    assert list(warnings(parse(text.encode()).policy)) == []
    jsonschema.validate(yaml.safe_load(text), json.loads((DEPLOY / "policy.schema.json").read_text()))


SERVER = {"namespace": "games", "labels": {"agones.dev/role": "gameserver"}}
CONTROLLER = {"namespace": "agones-system", "priority": 1_000_000}
KARPENTER, AUTOSCALER = "karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/safe-to-evict"


@pytest.mark.parametrize(
    ("example", "running", "preemptor", "evicted"),
    [
        ("agones", SERVER, {}, False),
        ("agones", SERVER, CONTROLLER, True),
        ("agones", SERVER, CONTROLLER | {"namespace": "games"}, False),
        ("gpu-training", {"namespace": "train-a", "owner": "Job", "age": 1700}, {}, False),
        ("gpu-training", {"namespace": "train-a", "owner": "Job", "age": 1900}, {}, True),
        ("gpu-training", {"namespace": "gpu-operator", "daemon": True}, {}, False),
        ("autoscalers", {"namespace": "payments", "annotations": {KARPENTER: "true"}}, {}, False),
        ("autoscalers", {"namespace": "payments", "annotations": {KARPENTER: "5m"}, "age": 200}, {}, False),
        ("autoscalers", {"namespace": "payments", "annotations": {KARPENTER: "5m"}, "age": 400}, {}, True),
        ("autoscalers", {"namespace": "payments", "annotations": {AUTOSCALER: "false"}}, {}, False),
        ("autoscalers", {"namespace": "payments", "annotations": {AUTOSCALER: "true"}}, {}, True),
        ("autoscalers", {"annotations": {KARPENTER: "true", AUTOSCALER: "false"}}, {}, True),
    ],
)
def test_whom_it_protects(example, running, preemptor, evicted):
    payments = namespace("payments", **{"example.com/honour-do-not-disrupt": "true"})
    scene = Scene(payments, pod("it", "a", 4, **running), **yaml.safe_load(EXAMPLES[example])["preemption"])
    assert scene.victims(**preemptor) == ["it"] * evicted
