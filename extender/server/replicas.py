"""Reading a request's pod. Replicas come one after another, and differ only in what names them."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any, NotRequired

import orjson
from pydantic import TypeAdapter
from typing_extensions import TypedDict

from extender.kube.incoming import Incoming, read_incoming
from extender.kube.schema import Name, Time

MAX_REMEMBERED = 2**15  # bytes of a pod
# Admission gives each pod this volume, with a suffix of its own. No volume's name is read.
_TOKEN = re.compile(rb'\{"name":"kube-api-access-[a-z0-9]{5}","(?=projected":\{|readOnly":true)')


class _Own(TypedDict):
    name: Name
    uid: Name
    creationTimestamp: NotRequired[Time | None]


_OWN = TypeAdapter(_Own)
_BLANKED = {"name": "replica", "uid": None, "creationTimestamp": None, "resourceVersion": None}


def read_replica(raw: Any) -> Incoming:
    """As `read_incoming`, but what replicas have in common is validated once."""
    with suppress(ValueError, TypeError, KeyError):  # the plain way then names the fault
        own = _OWN.validate_python(raw["metadata"], strict=True)
        text = orjson.dumps(raw | {"metadata": raw["metadata"] | _BLANKED})
        if len(text) > MAX_REMEMBERED:
            return read_incoming(raw)
        common = _read_common(_TOKEN.sub(b'{"', text))
        pod = common.pod._replace(name=own["name"], uid=own["uid"], created=own.get("creationTimestamp"))
        return common._replace(pod=pod)
    return read_incoming(raw)


@lru_cache(maxsize=16)
def _read_common(text: bytes) -> Incoming:
    return read_incoming(orjson.loads(text))
