"""Large input under a 1 GiB cap: each case gets the right answer or a clear refusal."""

import orjson
import pytest

from loadtests import objects
from loadtests.rig.processes import loopback_session, wait_for
from loadtests.workload import Workload
from tests import build
from tests.build import pdb, pod
from tests.server.capped import capped, healthy

WORKLOAD = Workload(500, 15_000)
HOST = WORKLOAD.names[0]
POD = orjson.dumps(pod("p"))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """An 87 MB snapshot, with 1,000 PDBs that share a label, 300 on the same 750 pods, and 1,000 rules."""
    folder = tmp_path_factory.mktemp("capped")
    WORKLOAD.write(snapshot := folder / "cluster.json")
    helm = ({"matchLabels": {"app.kubernetes.io/managed-by": "Helm", "name": f"n{i}"}} for i in range(1000))
    selectors = [*helm, *[{"matchLabels": {"team": "team-0"}}] * 300]
    with snapshot.open("ab") as file:
        file.write(orjson.dumps([pdb(f"b{i}", each, 50, "team-0") for i, each in enumerate(selectors)]))
    rules = [{"namespaces": ["team-*"], "annotations": {"tier": str(i)}} for i in range(999)]
    rules.append({"namespaces": ["team-?"], "annotations": {"prometheus.io/port": "9090"}})
    (folder / "policy.yaml").write_text(build.policy(protect=rules))
    with capped(folder / "log", "--snapshot", snapshot, "--policy", folder / "policy.yaml") as extender:
        yield extender


def post(server, verb, body):
    with healthy(server):
        return orjson.loads(loopback_session().post(f"{server.url}/{verb}", body, timeout=120).content)


def numbered(pattern, count):
    return b",".join(pattern % i for i in range(count))


@pytest.mark.parametrize("whole", [False, True])
def test_the_first_preemption_honours_the_last_rule(server, whole):
    def victim(each, host):
        return WORKLOAD.running(each, host) if whole else {"UID": objects.uid(each.name)}

    offer = {
        name: {"Pods": [victim(each, name) for each in WORKLOAD.stock_victims(name)]}
        for name in WORKLOAD.names
    }
    field = "NodeNameToVictims" if whole else "NodeNameToMetaVictims"
    reply = post(server, "preempt", orjson.dumps({"Pod": WORKLOAD.preemptor(field.lower()), field: offer}))
    [(host, victims)] = reply["NodeNameToMetaVictims"].items()
    chosen = [each for each in WORKLOAD.on_node[host] if {"UID": objects.uid(each.name)} in victims["Pods"]]
    assert WORKLOAD.makes_room(host, chosen)
    assert {len(each.app.namespace) for each in chosen} == {len("team-10")}
    protected = next(each for each in WORKLOAD.on_node[HOST] if len(each.app.namespace) == len("team-1"))
    large = pod("large", cpu=WORKLOAD.free(HOST) / 1000 + 0.001, priority=5000)
    server.call(
        "preempt", Pod=large, NodeNameToMetaVictims=build.offer(**{HOST: [objects.uid(protected.name)]})
    )
    assert "rule-1000" in str(server.decisions()[-1])


TOO_MUCH = {
    "a million names": (b'"NodeNames":[%b]', b'"n%d"', 10**6, "NodeNames: more than 200,000 nodes"),
    "four million names": (b'"NodeNames":[%b]', b'"%d"', 4 * 10**6, "body: more than 2,000,000 values"),
    "a million Nodes": (b'"Nodes":{"items":[%b]}', b'{"n":%d}', 10**6, "Nodes: more than 200,000 objects"),
    "many Nodes": (b'"Nodes":{"items":[%b]}', b'{"n":%d}', 50_001, "Nodes.items: more than 50,000 nodes"),
    "millions of whole victims": (
        b'"NodeNameToVictims":{"a":{"Pods":[%b]}}',
        b'{"n":%d}',
        2 * 10**6,
        "NodeNameToVictims: more than 200,000 objects",
    ),
    "whole victims on a million nodes": (
        b'"NodeNameToVictims":{%b}',
        b'"%d":{}',
        10**6,
        "NodeNameToVictims: more than 200,000 nodes",
    ),
    "a Node of many values": (
        b'"Nodes":{"items":[{%b}]}',
        b'"%d":{}',
        2 * 10**6,
        "body: more than 2,000,000",
    ),
    "many victims": (
        b'"NodeNameToMetaVictims":{"a":{"Pods":[%b]}}',
        b'{"UID":"%d"}',
        10**6,
        "body: more than",
    ),
    "long names": (b'"NodeNames":[%b]', b'"%01000d"', 150_000, "body: larger than 48 MiB, besides whole"),
}


@pytest.mark.parametrize(("field", "item", "count", "cause"), TOO_MUCH.values(), ids=TOO_MUCH)
def test_too_much_is_refused(server, field, item, count, cause):
    body = b'{"Pod":%b,%b}' % (POD, field % numbered(item, count))
    assert post(server, "filter", body)["Error"].startswith(cause)


def test_as_many_values_as_are_allowed_are_answered(server):
    body = b'{"Pod":%b,"NodeNames":["%b"],"extra":[%b]}' % (
        POD,
        HOST.encode(),
        numbered(b'{"%d":1}', 999_000),
    )
    assert post(server, "filter", body)["NodeNames"] == [HOST]


def test_five_thousand_nodes_of_full_size_go_back_whole(server):
    images = [{"names": [f"registry.example.com/{i}/{'x' * 50}"], "sizeBytes": i} for i in range(240)]
    nodes = [objects.node(f"n{i}", "z", 4, 110) for i in range(4999)] + [WORKLOAD.node(0)]
    for each in nodes:
        each["status"]["images"] = images
    app = WORKLOAD.on_node[HOST][0].app._replace(anti_affinity=objects.REQUIRED)
    (new := WORKLOAD.replica(app, "new"))["metadata"]["labels"]["Nodes"] = "all"
    body = orjson.dumps({"Pod": new, "Nodes": {"items": nodes}})
    assert len(body) > 120e6
    reply = post(server, "filter", body)
    assert (reply["Nodes"]["items"] == nodes[:-1], list(reply["FailedNodes"])) == (True, [HOST])


def test_edits_of_a_plugin_with_a_large_table_do_not_add_up(tmp_path, policy_file):
    """Together the tables would pass the cap."""

    def edit(number, parameters=""):
        above = "import pydantic, typing\ntable = np.ones(50 * 2**20 // 8)"
        build.plugin(
            tmp_path / "mine.py", f"return np.arange(len(view)) == {number % 2}", "scorer", parameters, above
        )

    def best():
        return extender.call("prioritize", Pod=pod("p"), NodeNames=["node-1", "node-2"])[1]["Score"] // 10

    edit(0)
    policy_file.write_text(build.policy([{"name": "mine.py"}]))
    with capped(tmp_path / "log", "--sample", "--policy", policy_file) as extender, healthy(extender):
        for number in range(1, 21):
            edit(number)
            wait_for(lambda number=number: best() == number % 2, "the edit")
        edit(21, "n: typing.Annotated[int, pydantic.AfterValidator(len)]")
        policy_file.write_text(build.policy([{"name": "mine.py", "args": {"n": 1}}]))
        wait_for(lambda: "TypeError" in (tmp_path / "log").read_text(), "the bad edit")
        assert (extender.metric("reprieve_policy_last_reload_successful"), best()) == (0, 0)
