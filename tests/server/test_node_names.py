"""Names as bytes, against the JSON parser and a dict."""

import json
import random

import pytest

from extender.cache.storage import ints
from extender.kube.incoming import read_incoming
from extender.kube.schema import InputError
from extender.server import wire
from extender.server.node_names import Frames, Names, NodeRows
from tests import build, generate

POD = build.pod("p")


def random_name(rng, alphabet="ab-.1"):
    return "".join(rng.choices(alphabet, k=rng.choice([0, 1, 5, 6, 7, 8, 14, 15, 30])))


@pytest.mark.parametrize("seed", range(5))
def test_any_body_gives_the_names_that_a_json_parser_finds(seed):
    rng, quick = random.Random(seed), 0
    for _ in range(1000):
        alphabet = rng.choice(["ab-.1", "ab-.1", 'abcdef "\\\n\x7f]é,!#'])
        args = [("Pod", POD), ("NodeNames", [random_name(rng, alphabet) for _ in range(rng.randrange(5))])]
        if rng.random() < 0.2:
            args.append(("Other", {"NodeNames": ["decoy"]}))
        options = {"separators": rng.choice([(",", ":")] * 4 + [None]), "ensure_ascii": rng.random() < 0.5}
        body = bytearray(json.dumps(dict(rng.sample(args, len(args))), **options).encode())
        if rng.random() < 0.4:  # damage it near the names
            at = min(len(body) - 1, body.find(b'"NodeNames"') + 11 + rng.randrange(40))
            body[at : rng.choice([at, at + 1, len(body)])] = rng.choice(
                [b"", b",", b'"', b"]", b"\\", b"\xff", b"\n"]
            )
        try:
            expected = wire._read_args(bytes(body))
            read_incoming(expected["Pod"])
        except InputError:
            with pytest.raises(InputError):
                wire.read_nodes_request(bytes(body))
            continue
        names = wire.read_nodes_request(bytes(body)).names
        assert [names.at(i) for i in range(len(names.spans))] == (expected.get("NodeNames") or [])
        quick += len(names.text) == len(body)
    assert quick > 200


@pytest.mark.parametrize("seed", range(5))
def test_rows_follow_the_cache(seed):
    rng, cluster = random.Random(seed), build.cluster()
    rows, pool = NodeRows(cluster.nodes), [f"n{random_name(rng, 'ab')}" for _ in range(200)] + ['é"']
    for _ in range(400):
        if rng.random() < 0.7:
            cluster.put(build.record(generate.node(rng, rng.choice(pool))))
        else:
            cluster.remove("Node", rng.choice(pool))
        asked = rng.choices(pool, k=20)
        assert rows.of(Names.of(asked)).tolist() == cluster.nodes.rows(asked).tolist()


def test_frames_write_valid_json():
    rng, frames = random.Random(0), Frames([None, (b"", b""), (b'{"a long key":', b',"b":12345}')])
    for _ in range(200):
        names = [random_name(rng, 'ab"é') for _ in range(rng.randrange(6))]
        choices = [rng.randrange(3) for _ in names]
        expected = [
            [None, name, {"a long key": name, "b": 12345}][i]
            for name, i in zip(names, choices, strict=True)
            if i
        ]
        assert json.loads(b"[%b]" % frames.join(Names.of(names), ints(choices))) == expected
