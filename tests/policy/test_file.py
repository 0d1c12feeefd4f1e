import json

import jsonschema
import pytest
import yaml
from typer.testing import CliRunner

from extender.cli import app
from extender.kube.schema import InputError
from extender.policy import duration, json_schema
from extender.policy.file import parse, warnings
from extender.policy.model import DEFAULT
from tests import build
from tests.build import DEPLOY

HEAD = "apiVersion: kube-reprieve/v1\nkind: Policy\n"
CLEAN = f"""{HEAD}preemption:
  mode: shadow
  cost: {{name: default}}
  overridePriority: 2000000000
  trustedNamespaces: ["no", "team-*"]
  protect:
    - name: games
      namespaces: [games]
      podSelector:
        matchLabels: {{version: "1.10", live: "true"}}
        matchExpressions: [{{key: tier, operator: NotIn, values: ["007"]}}]
      minRuntime: 1h30m
scoring:
  - {{name: affinity, weight: 1}}
"""
SCHEMA = json.loads((DEPLOY / "policy.schema.json").read_text())


def rule(text):
    return f"{HEAD}preemption:\n  protect:\n    - {text}\n"


def test_every_key_but_the_first_two_is_optional():
    for text in (HEAD, HEAD + "preemption:\n", HEAD + "preemption:\n  protect:\n  # - name: off\n"):
        assert parse(text.encode()).policy == DEFAULT
    assert (DEFAULT.preemption.protected_namespaces, DEFAULT.preemption.trusted_namespaces) == (
        ("kube-*", "openshift-*"),
        (),
    )


AS_TYPED = {
    "JSON": json.dumps(yaml.safe_load(CLEAN), indent="\t"),
    "no quotes": CLEAN.replace('"', ""),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "a title and markers": f"# Our policy\n\n---\n{CLEAN}---\n",
    "letter case": CLEAN.replace("shadow", "Shadow")
    .replace("podSelector", "PodSelector")
    .replace("NotIn", "notin"),
    "one name for a list": CLEAN.replace("[games]", "games"),
    "commas for a list": CLEAN.replace('["no", "team-*"]', "no, team-*"),
    "a quoted number": CLEAN.replace("2000000000", '"2_000_000_000"'),
    "a duration in words": CLEAN.replace("1h30m", "90 Minutes"),
    "a merge key": CLEAN.replace("- name: games", "- <<: {name: games}"),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", AS_TYPED.values(), ids=AS_TYPED)
def test_a_file_as_it_is_really_typed_reads_the_same(text, encoding):
    policy = parse(text.encode(encoding)).policy
    assert policy == parse(CLEAN.encode()).policy
    assert (policy.preemption.trusted_namespaces, policy.preemption.protect[0].min_runtime) == (
        ("no", "team-*"),
        5400,
    )


BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n" for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)
ERRORS = [
    ("", "is empty"),
    ("# nothing\n", "is empty"),
    ("[a]", "line 1: the policy: expected keys and values"),
    (HEAD + "---\n" + HEAD, "holds 2 documents"),
    ("kind: Policy", "apiVersion: is required"),
    (HEAD.replace("v1", "v2"), "line 1: apiVersion: Input should be 'kube-reprieve/v1'"),
    (HEAD + "protect: []", "line 3: protect: unknown key; it belongs under preemption"),
    (HEAD + "preemption:\n\tmode: shadow", "line 4: is indented with a tab"),
    (HEAD + "preemption: {mode: dry-run}", "line 3: preemption.mode: Input should be 'enforce' or 'shadow'"),
    (
        HEAD + "preemption: {trustedNamespace: [a]}",
        "preemption.trustedNamespace: unknown key; did you mean trustedNamespaces?",
    ),
    (HEAD + "preemption:\n  protect: []\n  protect: []", "line 5: protect: given twice"),
    (HEAD + "preemption:\n  protect: []\n  Protect: []", "preemption.Protect: given twice"),
    (HEAD + "preemption: {overridePriority: 2e9}", "preemption.overridePriority: expected a whole number"),
    (
        HEAD + "preemption: {overridePriority: 3000000000}",
        "overridePriority: Input should be less than 2147483648",
    ),
    (HEAD + "preemption: {mode: }", "preemption.mode: has no value"),
    (HEAD + "preemption: {protect: {name: a}}", "preemption.protect: expected a list"),
    (HEAD + "preemption: {protect: [{name: a}, {name: a}]}", "preemption.protect: two rules are named 'a'"),
    (HEAD + "scoring: [{name: affinity}, {name: affinity}]", "scoring: a scorer is listed twice"),
    (HEAD + '"a\\nb": 1', "line 3: a\\nb: unknown key"),
    (HEAD + "[a]: 1", "found unhashable key"),
    (
        rule("namespaces: [ok, Games]"),
        "line 5: preemption.protect[0].namespaces[1]: 'Games' is not a namespace",
    ),
    (rule("namespaces: [^team-.+]"), "is not a namespace or a glob"),
    (rule("namespaces: []"), "protect[0].namespaces: is empty"),
    (rule("namespaces:"), "protect[0].namespaces: has no value"),
    (
        rule("podSelector: {app: web}"),
        "protect[0].podSelector.app: unknown key; use matchLabels, matchExpressions",
    ),
    (rule("podSelector: app=web"), "protect[0].podSelector: expected keys and values"),
    (
        rule("podSelector:\n        matchLabels:"),
        "line 6: preemption.protect[0].podSelector.matchLabels: has no value",
    ),
    (rule("podSelector: {matchLabels: {a b: c}}"), "podSelector: 'a b' is not a valid label key"),
    (rule("podSelector: {matchExpressions: [{key: a, operator: In}]}"), "values must not be empty"),
    (rule("annotations: {a b: c}"), "annotations.a b: 'a b' is not a valid annotation key"),
    (rule("annotations: {a: }"), "annotations.a: expected one value"),
    (rule("minRuntime: 600"), "minRuntime: '600' is not a duration with a unit"),
    (rule("minRuntime: -5m"), "is not a duration"),
    (rule("name: static-pod"), "is the name of a built-in protection"),
    (rule('name: "a\\nb"'), "holds a control character"),
    (rule("name: !!python/object/apply:os.getcwd []"), "could not determine a constructor"),
    (rule("&loop {annotations: *loop}"), "the anchor 'loop' is nested in itself"),
    (build.policy(protect=[{}] * 1001), "at most 1000 items"),
    ("- " * 300, "nested deeper than 200"),
    (BOMB, "aliases repeat more than"),
    (HEAD + "#" * 2**20, "larger than 1 MiB"),
]


@pytest.mark.parametrize(("text", "message"), ERRORS, ids=[message for _, message in ERRORS])
def test_an_error_gives_the_key_and_the_cause(text, message):
    with pytest.raises(InputError) as error:
        parse(text.encode())
    assert message in str(error.value)
    assert "\n" not in str(error.value)


def test_several_errors_are_given_at_once():
    with pytest.raises(InputError, match=r"^line 5: .*'A' is not a [^;]*; line 6: .*minRuntime[^;]*$"):
        parse(rule("namespaces: [A]\n      minRuntime: soon").encode())


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("0", 0),
        ("1.5h", 5400),
        (".5s", 0.5),
        ("1h2m3s", 3723),
        ("300ms", 0.3),
        ("+2d", 172_800),
        ("1 hour 5 min", 3900),
    ],
)
def test_durations(text, seconds):
    assert duration.seconds(text) == seconds


@pytest.mark.parametrize(
    ("scope", "warns"),
    [
        ({}, True),
        ({"namespaces": ["a", "*"]}, True),
        ({"namespaces": ["?*"]}, True),
        ({"namespaceSelector": {}}, True),
        ({"namespaceSelector": build.expression("team", "NotIn", "a")}, True),
        ({"namespaceSelector": build.expression("kubernetes.io/metadata.name", "Exists")}, True),
        ({"namespaces": ["team-*"]}, False),
        ({"namespaceSelector": build.expression("team", "Exists")}, False),
    ],
)
def test_a_rule_that_can_match_any_namespace_draws_a_warning(scope, warns):
    loaded = build.loaded(protect=[{"name": "open", "podSelector": {"matchLabels": {"a": "b"}}, **scope}])
    assert ["'open' can match any namespace" in each for each in warnings(loaded.policy)] == [True] * warns


def test_other_warnings():
    policy = build.loaded(
        trustedNamespaces=["*"],
        protectedNamespaces=["*"],
        protect=[{"namespaces": "a", "ownerKinds": "CronJob"}],
    ).policy
    assert [each.split(",")[0] for each in warnings(policy)] == [
        "rule 'rule-1' lists CronJob",
        "trustedNamespaces matches any namespace",
        "protectedNamespaces matches any namespace",
    ]


def test_the_published_schema_is_current():
    assert json.loads(json_schema.text()) == SCHEMA, "run `make schema`"
    jsonschema.validate(yaml.safe_load(CLEAN), SCHEMA)


@pytest.mark.parametrize(
    "text", [rule("podSelector: {a: b}"), rule("namespaces: []"), rule("minRuntime: 600"), "kind: Policy"]
)
def test_the_schema_refuses_what_the_loader_does(text):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(text), SCHEMA)


def test_check_policy(policy_file):
    policy_file.write_text(rule("name: all"))
    good = CliRunner().invoke(app, ["check-policy", str(policy_file)])
    assert (good.exit_code, "Rules: all." in good.stdout, "any namespace" in good.stderr) == (0, True, True)
    policy_file.write_text(rule("nam: all"))
    bad = CliRunner().invoke(app, ["check-policy", str(policy_file)])
    cause = "line 5: preemption.protect[0].nam: unknown key; did you mean name?"
    assert (bad.exit_code, bad.stderr) == (1, f"reprieve: {policy_file}: {cause}\n")
