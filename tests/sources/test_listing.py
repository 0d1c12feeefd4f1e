import json
import random

import pytest

from extender.sources.listing import MAX_DEPTH, ListReader, parse


def value(rng, depth):
    kind = rng.choice(["text", "number", "list", "object"][: 4 if depth else 2])
    if kind in ("text", "number"):
        return "".join(rng.choices('a"\\{}[],é', k=rng.randrange(5))) if kind == "text" else 1
    items = [value(rng, depth - 1) for _ in range(rng.randrange(3))]
    return items if kind == "list" else {str(value(rng, 0)): item for item in items}


@pytest.mark.parametrize("seed", range(5))
def test_it_finds_what_a_json_parser_does_wherever_the_pieces_are_cut(seed):
    rng = random.Random(seed)
    for _ in range(200):
        items = [{"a": value(rng, 3)} for _ in range(rng.randrange(4))]
        metadata = {"resourceVersion": value(rng, 0), "nested": {"list": [{}]}}
        fields = rng.sample(
            [("items", items or rng.choice([[], None])), ("metadata", metadata), ("kind", "[{")], 3
        )
        text = json.dumps(dict(fields), indent=rng.choice([None, 1]), ensure_ascii=False).encode()
        reader, size = ListReader(), rng.choice([1, 2, 7, 9999])
        found = [item for at in range(0, len(text), size) for item in reader.feed(text[at : at + size])]
        assert (found, reader.metadata()) == (items, metadata)


def test_a_list_that_is_cut_short_is_an_error():
    reader = ListReader()
    assert list(reader.feed(b'{"metadata": {"resourceVersion": "1"}, "items": [{"a": 1}, {"a"')) == [{"a": 1}]
    with pytest.raises(ValueError, match="unexpected end"):
        reader.metadata()


def test_a_damaged_item_is_an_error_before_the_list_ends():
    with pytest.raises(ValueError, match="Expecting"):
        list(ListReader().feed(b'{"items": [{"a" 1}, ' + b'{"a": 1}, ' * 10))


def nested(levels):
    return '{"fieldsV1": ' + '{"a]\\"": [' * (levels // 2) + '"}"' + "]}" * (levels // 2) + ', "name": "x"}'


def test_an_object_as_deep_as_the_api_server_stores_is_read():
    text = f'{{"items": [{nested(MAX_DEPTH)}, {{"name": "y"}}]}}'.encode()
    reader = ListReader()
    items = [item for at in range(0, len(text), 9999) for item in reader.feed(text[at : at + 9999])]
    assert [item["name"] for item in items] == ["x", "y"]
    assert parse(nested(MAX_DEPTH).encode())["name"] == "x"
    with pytest.raises(ValueError, match="nested deeper than 10,000"):
        parse(nested(2 * MAX_DEPTH).encode())
    with pytest.raises(ValueError, match="unexpected"):
        parse(b'{"name": ')
