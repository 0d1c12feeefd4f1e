"""Parsing a request's JSON within limits. A value takes 50 to 150 bytes, however short its text is."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import orjson

from extender.kube.schema import InputError
from scoring.arrays import Bytes, Ints
from scoring.jit import kernel

# Bytes.
MAX_BODY = 256 * 2**20  # a real Node is 5 to 25 KB, so this is twice the largest request from 5,000 nodes
MAX_PARSED = 48 * 2**20  # at once. An offer of 110 victims on each of 5,000 nodes has 26 MB
LARGE = 2**21  # a smaller body is harmless, whatever it holds
MAX_VALUES = 2_000_000  # at once. That offer has 1,100,000
MAX_WHOLE = 200_000  # Nodes or victims that are sent as objects

_QUOTE, _BACKSLASH, _OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY = b'"\\{}[]'


def parse(body: bytes) -> Any:
    if len(body) > MAX_PARSED:
        raise InputError(f"body: larger than {MAX_PARSED // 2**20} MiB, besides whole Nodes and victims")
    # Each value follows one of these. Those inside strings count too, which is quicker than to tell.
    if len(body) > LARGE and sum(map(body.count, (b",", b"{", b"["))) > MAX_VALUES:
        raise InputError(f"body: more than {MAX_VALUES:,} values")
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise InputError(f"body: not valid JSON: {error}") from None


def slimmed(body: bytes) -> tuple[bytes, list[memoryview]]:
    """Cut a large body's whole Nodes and victims down to what is read, one at a time.

    Also return those Nodes as they were sent.
    """
    if len(body) <= LARGE:
        return body, []
    body, nodes = _replaced(body, b'"Nodes":', 3, _slim_node)
    return _replaced(body, b'"NodeNameToVictims":', 4, _slim_victim)[0], nodes


def _replaced(
    body: bytes, key: bytes, depth: int, slim: Callable[[dict[str, Any]], object]
) -> tuple[bytes, list[memoryview]]:
    if not (found := re.search(key + rb"\s*(?=\{)", body)):  # a label of that name has a string
        return body, []
    spans = _objects(np.frombuffer(body, np.uint8), found.end(), depth, MAX_WHOLE + 1)
    if len(spans) > 2 * MAX_WHOLE:
        raise InputError(f"{key[1:-2].decode()}: more than {MAX_WHOLE:,} objects")
    view, text, end, originals = memoryview(body), bytearray(), 0, []
    for start, stop in spans.reshape(-1, 2).tolist():
        originals.append(view[start:stop])
        text += view[end:start]
        try:
            text += orjson.dumps(slim(parse(body[start:stop])))
        except orjson.JSONEncodeError:
            raise InputError(f"{key[1:-2].decode()}: nested deeper than 250 levels") from None
        end = stop
    return (b"".join([text, view[end:]]) if originals else body), originals


def _slim_node(node: dict[str, Any]) -> object:
    with suppress(KeyError, AttributeError, TypeError):  # the schema will say what is wrong
        node["metadata"].pop("managedFields", None)
    with suppress(KeyError, AttributeError):
        node["status"] = {key: node["status"].get(key) for key in ("allocatable", "nodeInfo")}
    return {key: node[key] for key in ("metadata", "spec", "status") if key in node}


def _slim_victim(pod: dict[str, Any]) -> object:
    with suppress(KeyError, TypeError):
        return {"metadata": {"uid": pod["metadata"]["uid"]}}
    return pod


@kernel
def _objects(text: Bytes, start: int, wanted: int, most: int) -> Ints:
    """Return the start and stop, in turn, of each object at this depth of the value that begins at `start`.

    Only the members of arrays count.
    """
    found, count = np.empty(2 * most, np.int64), 0
    depth, in_string, escaped, in_array = 0, False, False, False
    for at in range(start, len(text)):
        byte = text[at]
        if in_string:
            in_string = escaped or byte != _QUOTE
            escaped = not escaped and byte == _BACKSLASH
        elif byte in (_OPEN_OBJECT, _OPEN_ARRAY):
            depth += 1
            in_array = byte == _OPEN_ARRAY if depth == wanted - 1 else in_array
            if depth == wanted and in_array and byte == _OPEN_OBJECT and count % 2 == 0:
                found[count], count = at, count + 1
        elif depth == 0 and byte > 32:  # not a blank: the value is over, or holds nothing
            break
        elif byte in (_CLOSE_OBJECT, _CLOSE_ARRAY):
            if depth == wanted and count % 2:
                found[count], count = at + 1, count + 1
            depth -= 1
            if count == len(found):
                break
        else:
            in_string = byte == _QUOTE
    return found[: count - count % 2]
