"""`serve --record`, and playing it back."""

import gzip
import json
import os
import random
import re
import signal

import pytest
from typer.testing import CliRunner

from extender.cli import app
from extender.kube.incoming import Incoming, read_incoming
from extender.kube.kinds import KINDS
from extender.model.scorers import scores
from extender.model.scoring_config import STOCK
from extender.server.recording.file import RecordingFile
from extender.server.recording.scrub import scrubbed, scrubbed_request
from extender.sources.snapshot import SAMPLE, sample_pods
from loadtests import objects
from loadtests.rig.processes import wait_for
from loadtests.rig.reprieve import serve
from loadtests.workload import Workload
from tests import build, scored
from tests.build import node, pod, spread, term

SECRET = "hunter2"
NAMES = [f"node-{i}" for i in range(1, 5)]
OFFER = build.offer(**{"node-1": ["uid-archiver"], "node-3": ["uid-db"]})


def with_secrets(raw):
    raw = json.loads(json.dumps(raw))
    raw["metadata"] |= {
        "annotations": {"example.com/token": SECRET, "mine": "kept"},
        "managedFields": [SECRET],
    }
    for each in raw["spec"]["containers"]:
        each |= {
            "command": [SECRET],
            "args": [SECRET],
            "image": SECRET,
            "env": [{"name": "A", "value": SECRET}],
        }
        each["livenessProbe"] = {"exec": {"command": [SECRET]}}
    raw["spec"]["initContainers"] = raw["spec"]["containers"]
    claim = {"volumeClaimTemplate": {"metadata": {"annotations": {"a": SECRET}}}}
    raw["spec"]["volumes"] = [
        {"name": "a", "csi": {"volumeAttributes": {"a": SECRET}}},
        {"name": "b", "ephemeral": claim},
    ]
    raw["spec"]["schedulingGates"] = [{"name": SECRET}]
    return raw


def test_scrubbing_keeps_all_that_is_read():
    workload = Workload(20, 200, volumes=True, realistic=True)
    others = [
        *build.late_claims("late", on="a"),
        build.pdb("b", "db", 1, disrupted=["p"]),
        *build.volume("v", zones=["z"]),
    ]
    for raw in (each for each in (*workload.everything(), *others) if each["kind"] in KINDS):
        kept = scrubbed(raw["kind"], raw, raw["metadata"].get("annotations") or ())
        assert without_images(build.record(kept | {"kind": raw["kind"]})) == without_images(build.record(raw))
    choosy = pod("p", near=[term("a")], topologySpreadConstraints=[spread("a")], preemptionPolicy="Never")
    for raw in (with_secrets(choosy), *(workload.replica(each, "p") for each in workload.apps)):
        kept = scrubbed("Pod", raw, raw["metadata"]["annotations"])
        assert without_images(read_incoming(kept)) == without_images(read_incoming(raw))


def without_images(record):
    if isinstance(record, Incoming):
        return record._replace(pod=record.pod._replace(constraints=None), images=())
    return record._replace(images=()) if hasattr(record, "images") else record


def test_images_lose_their_names_and_keep_their_scores():
    def image_scores(objects, raw):
        cluster = build.cluster(*objects)
        return scores(cluster, read_incoming(raw), cluster.nodes.all_rows(), STOCK)["ImageLocality"].tolist()

    rng = random.Random(0)
    objects, pods = scored.cluster(rng, 10), [scored.any_pod(rng, f"p{i}") for i in range(10)]
    kept = [scrubbed(raw["kind"], raw, ()) | {"kind": raw["kind"]} for raw in objects]
    assert not re.search("big|medium|small", json.dumps(kept))
    expected = [image_scores(objects, raw) for raw in pods]
    assert [image_scores(kept, scrubbed("Pod", raw, ())) for raw in pods] == expected
    assert any(map(any, expected))


def test_nothing_else_is_kept_of_any_form_of_request():
    secret = with_secrets(pod("p"))
    whole = {"items": [objects.node("a", "z", 1, 1) | {"extra": SECRET}]}
    body = json.dumps(
        {"pod": secret, "NODES": whole, "NodeNameToVictims": {"a": {"Pods": [secret]}}, "x": SECRET}
    )
    kept = scrubbed_request(body.encode(), ["mine"])
    assert SECRET not in json.dumps(kept)
    assert kept["Pod"]["metadata"]["annotations"] == {"mine": "kept"}
    assert kept["NodeNameToVictims"] == {"a": {"Pods": [{"metadata": {"uid": "p"}}]}}


def test_the_file_stops_at_its_limit_with_whole_lines(tmp_path, caplog):
    file, rng = RecordingFile(path := tmp_path / "file", 3 * 2**20), random.Random(0)
    lines = [rng.randbytes(5000).hex().encode() + b"\n" for _ in range(1000)]
    for line in lines:
        file.add(line)
    wait_for(lambda: not file.is_open, "the limit")
    file.close()
    kept = gzip.decompress(path.read_bytes()).splitlines(keepends=True)
    assert (kept, "--record-limit" in caplog.text) == (lines[: len(kept)], True)
    assert 2 * 2**20 < path.stat().st_size <= 3 * 2**20
    assert path.stat().st_mode & 0o077 == 0


def test_an_earlier_recording_is_left_as_it_is(tmp_path, caplog):
    (path := tmp_path / "file").write_bytes(b"earlier")
    file = RecordingFile(path, 2**20)
    file.add(b"later\n")
    file.close()
    assert (path.read_bytes(), "not empty" in caplog.text) == (b"earlier", True)


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="it needs Linux's /dev/full")
def test_a_full_disk_only_ends_the_recording(tmp_path, caplog):
    (path := tmp_path / "file").symlink_to("/dev/full")
    file = RecordingFile(path, 2**20)
    file.add(b"line\n")
    wait_for(lambda: "No space left" in caplog.text, "the warning")
    assert not file.is_open


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """Each verb, then a policy that protects the workers, and another preemption."""
    folder, pods = tmp_path_factory.mktemp("recorded"), sample_pods()
    (policy := folder / "policy.yaml").write_text(build.policy())
    (folder / "cluster.yaml").write_text(
        f"{SAMPLE.read_text()}---\n{json.dumps(with_secrets(pod('extra', 'node-2')))}"
    )
    options = [f"--snapshot={folder}/cluster.yaml", f"--policy={policy}", f"--record={folder}/calls.gz"]
    with serve(folder / "log", *options, "--record-annotation=mine") as extender:
        for verb in ("filter", "offload/filter", "prioritize"):
            extender.call(verb, Pod=with_secrets(pods["web-3"]), NodeNames=NAMES)
        extender.call("filter", Pod=pods["web-3"], Nodes={"items": [node("node-2"), node("new")]})
        extender.call("filter", Pod={"metadata": 7})
        extender.call("preempt", Pod=pods["checkout"], NodeNameToMetaVictims=OFFER)
        policy.write_text(build.policy(protectedNamespaces=["shop"]))
        wait_for(lambda: (folder / "log").read_text().count("using policy") == 2, "the edit")
        extender.call("preempt", Pod=pod("other", cpu=3, priority=9), NodeNameToMetaVictims=OFFER)
        extender.process.send_signal(signal.SIGTERM)
        extender.process.wait(30)
    return folder / "calls.gz"


def replay(path, *options):
    result = CliRunner().invoke(app, ["loadtest", f"--replay={path}", *map(str, options)])
    return result.exit_code, result.output


def test_it_holds_no_secret(recording):
    text = gzip.decompress(recording.read_bytes()).decode()
    assert (SECRET in text, text.count('"mine":"kept"')) == (False, 4)


@pytest.mark.parametrize("speed", [[], ["--speed=20"]])
def test_it_replays_with_no_difference(recording, speed):
    status, output = replay(recording, *speed)
    assert (status, output.splitlines()[-1]) == (0, "0 of 6 answers differ from the recording."), output


def test_a_replay_fails_if_a_plugin_does_and_says_so_as_json(recording, policy_file):
    cost = build.plugin(policy_file.with_name("loud.py"), "print('costing'); 1 / 0", "cost")
    policy_file.write_text(build.policy(cost={"name": cost}))
    result = CliRunner().invoke(
        app, ["loadtest", f"--replay={recording}", f"--policy={policy_file}", "-ojson"]
    )
    document = json.loads(result.stdout)
    assert (result.exit_code, document["passed"], document["mode"]) == (1, False, "replay")
    assert "a plugin failed and was left out: cost loud.py" in document["failures"][0]


def test_another_policy_lists_what_differs_and_what_it_cannot_see(recording, policy_file):
    rules = [{"podSelector": {"matchLabels": {"app": "worker"}}}, {"optInAnnotation": "example.com/token"}]
    policy_file.write_text(build.policy([{"name": "bin-pack"}], protect=rules))
    status, output = replay(recording, f"--policy={policy_file}")
    assert status == 1
    for part in (
        "shop/web-3",
        "scores: node-",
        "shop/worker-3, shop/worker-4 on node-1; now shop/archiver on node-1",
        "evicted nobody; now shop/db on node-3",
        "example.com/token was not recorded",
        "3 of 6 answers differ",
    ):
        assert part in output


def unpacked(data):
    return gzip.decompress(data)


@pytest.mark.parametrize(
    ("change", "status", "says"),
    [
        (unpacked, 0, "0 of 6"),
        (lambda data: b"\xef\xbb\xbf" + unpacked(data).replace(b"\n", b"\r\n\r\n"), 0, "0 of 6"),
        (lambda data: data[:-8], 0, "has no end"),
        (lambda data: b"", 1, "it is empty"),
        (lambda data: SAMPLE.read_bytes(), 1, "not a recording"),
        (lambda data: data[:20] + bytes(50) + data[70:], 1, "damaged|not a recording"),
        (lambda data: unpacked(data).replace(b"recording/v1", b"recording/v9"), 1, "this release reads"),
        (lambda data: unpacked(data).replace(b'"at"', b'"when"'), 1, "line 3: not as"),
        (
            lambda data: unpacked(data).replace(b'"/filter"', b'"http://127.0.0.1:1/filter"'),
            1,
            "unknown route",
        ),
        (lambda data: b"\n".join(unpacked(data).splitlines()[:5]), 1, "no calls"),
        (
            lambda data: unpacked(data).replace(
                b'\\"preemption\\": {}', b"\\\"scoring\\\": [{name: 'os:abort'}]"
            ),
            1,
            "Give --policy",
        ),
    ],
)
def test_a_recording_as_it_may_arrive(recording, tmp_path, change, status, says):
    (tmp_path / "file").write_bytes(change(recording.read_bytes()))
    found, output = replay(tmp_path / "file")
    assert (found, bool(re.search(says, output))) == (status, True), output
