"""Parsing a request's JSON within limits. A value takes 50 to 150 bytes, however short its text is."""

from typing import Any

import orjson

from extender.kube.schema import InputError

# Bytes.
MAX_BODY = 256 * 2**20  # a real Node is 5 to 25 KB, so this is twice the largest request from 5,000 nodes
MAX_PARSED = 48 * 2**20  # at once. An offer of 110 victims on each of 5,000 nodes has 26 MB
LARGE = 2**21  # a smaller body is harmless, whatever it holds

MAX_VALUES = 2_000_000  # at once. That offer has 1,100,000
MAX_NODES = 200_000  # in one request: 40 times the 5,000 that Kubernetes supports


def check_size(size: int) -> None:
    if size > MAX_PARSED:
        raise InputError(f"body: larger than {MAX_PARSED // 2**20} MiB, besides whole Nodes and victims")


def parse(body: bytes) -> Any:
    check_size(len(body))
    # Each value follows one of these. Those inside strings count too, which is quicker than to tell.
    if len(body) > LARGE and sum(map(body.count, (b",", b"{", b"["))) > MAX_VALUES:
        raise InputError(f"body: more than {MAX_VALUES:,} values")
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise InputError(f"body: not valid JSON: {error}") from None
