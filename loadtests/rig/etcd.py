"""Writing straight to etcd, statuses included. That is many times quicker than the API server."""

import base64
from collections.abc import Iterable
from itertools import islice
from typing import Any

import orjson

from loadtests.rig.processes import loopback_session

_FOLDERS = {
    "Namespace": "namespaces",
    "Node": "minions",
    "Pod": "pods",
    "PodDisruptionBudget": "poddisruptionbudgets",
}
_BATCH = 128  # the most that etcd takes in one transaction


def preload(url: str, objects: Iterable[dict[str, Any]]) -> None:
    """The API server reads stored JSON as well as its own protobuf."""
    puts = (
        {"requestPut": {"key": _text(_key(each).encode()), "value": _text(orjson.dumps(each))}}
        for each in objects
    )
    with loopback_session() as http:
        while batch := list(islice(puts, _BATCH)):
            http.post(f"{url}/v3/kv/txn", orjson.dumps({"success": batch}), timeout=60).raise_for_status()


def remove(url: str, raw: dict[str, Any]) -> None:
    _post(url, "deleterange", key=_text(_key(raw).encode()))


def compact(url: str) -> None:
    """Forget all history."""
    _post(
        url, "compaction", revision=_post(url, "range", key=_text(b"/"))["header"]["revision"], physical=True
    )


def _post(url: str, method: str, **body: object) -> Any:
    with loopback_session() as http:
        response = http.post(f"{url}/v3/kv/{method}", orjson.dumps(body), timeout=60)
        response.raise_for_status()
        return response.json()


def _key(raw: dict[str, Any]) -> str:
    parts = ("/registry", _FOLDERS[raw["kind"]], raw["metadata"].get("namespace"), raw["metadata"]["name"])
    return "/".join(filter(None, parts))


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()
