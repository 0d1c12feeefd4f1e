"""Cutting objects down to the fields that the extender reads. The schemas say which, so no other can leak."""

import hashlib
from collections.abc import Collection
from functools import cache, reduce
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from typing_extensions import is_typeddict

from extender.kube.constraints import ConstraintsSchema, with_tag
from extender.kube.kinds import KINDS, Kind
from extender.pending.writer import GIVEN_NODE
from extender.server import wire
from extender.server.whole_objects import slimmed

# What to keep of each key of an object, or of the objects in a list; or None, to keep a value whole.
Shape = dict[str, "Shape"] | None
_EVERY_KEY = "*"


def scrubbed(kind: Kind, raw: object, annotations: Collection[str]) -> Any:
    kept = _cut(raw, _shape_of_kind(kind))
    match kept:
        case {"metadata": {"annotations": dict(found)}}:
            kept["metadata"]["annotations"] = {
                key: found[key] for key in found if key in annotations or key == GIVEN_NODE
            }
    _hide_images(kept)
    return kept


def _hide_images(kept: Any) -> None:
    """ImageLocality only compares names, so a digest of each gives the same scores."""
    for part, key in (("spec", "containers"), ("spec", "initContainers"), ("status", "images")):
        section = kept.get(part) if isinstance(kept, dict) else None
        listed = section.get(key) if isinstance(section, dict) else None
        items = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
        for each in items:
            if "image" in each:
                each["image"] = _digest(with_tag(str(each["image"])))
            if isinstance(each.get("names"), list):
                each["names"] = [_digest(str(name)) for name in each["names"]]


def _digest(name: str) -> str:
    return f"image:{hashlib.sha256(name.encode()).hexdigest()[:16]}"


def scrubbed_request(body: bytes, annotations: Collection[str]) -> Any:
    args = _cut(wire.parse_args(slimmed(body).body), _shape_of_args())
    args["Pod"] = scrubbed("Pod", args["Pod"], annotations)
    if nodes := args.get("Nodes"):
        nodes["items"] = [scrubbed("Node", each, annotations) for each in nodes.get("items") or ()]
    return args


def _cut(value: Any, shape: Shape) -> Any:
    if shape is None:
        return value
    if isinstance(value, list):
        return [_cut(each, shape) for each in value]
    if not isinstance(value, dict):
        return value
    if _EVERY_KEY in shape:
        return {key: _cut(each, shape[_EVERY_KEY]) for key, each in value.items()}
    return {key: _cut(each, shape[key]) for key, each in value.items() if key in shape}


@cache
def _shape_of_kind(kind: Kind) -> Shape:
    shape = _shape(KINDS[kind].reader.schema)
    return _joined(shape, _shape(ConstraintsSchema)) if kind == "Pod" else shape


@cache
def _shape_of_args() -> Shape:
    return _shape(wire.Args)


def _shape(hint: Any) -> Shape:
    origin, parts = get_origin(hint), [each for each in get_args(hint) if each is not type(None)]
    if is_typeddict(hint):
        return {key: _shape(each) for key, each in get_type_hints(hint).items()}
    if origin in (list, Union, UnionType):
        return reduce(_joined, map(_shape, parts))
    if origin is dict and (inner := _shape(parts[1])) is not None:
        return {_EVERY_KEY: inner}
    return {} if hint is bool else None  # an object that is read as `Present` loses its content


def _joined(one: Shape, other: Shape) -> Shape:
    if one is None or other is None:
        return None
    return one | other | {key: _joined(one[key], other[key]) for key in one.keys() & other.keys()}
