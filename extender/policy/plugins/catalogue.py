"""What `reprieve plugins` shows."""

import inspect
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, TypedDict, get_args, get_origin

from pydantic_core import to_jsonable_python

from extender.kube.schema import InputError
from extender.policy.plugins.arguments import REQUIRED, arguments_of
from extender.policy.plugins.finding import AnyPlugin, built_in_name, file_of, find, in_file, installed
from scoring.plugins.built_in import BUILT_IN

_TITLES = {
    "filter": "Filters, for `filters`",
    "scorer": "Scorers, for `scoring`",
    "cost": "Costs, for `preemption.cost`",
}


class Parameter(TypedDict):
    """One of a plugin's arguments."""

    name: str
    type: str
    required: bool
    default: object


class Entry(TypedDict):
    """A plugin that can be used."""

    name: str
    kind: str
    source: str
    summary: str
    arguments: list[Parameter]


class Broken(TypedDict):
    """An installed plugin that cannot be used, and why."""

    name: str
    source: str
    error: str


class Catalogue(TypedDict):
    """What `reprieve plugins -o json` prints."""

    plugins: list[Entry]
    broken: list[Broken]


def catalogue(more: Sequence[str]) -> Catalogue:
    """List the built-in and installed plugins, and those that `more` names.

    A broken package is listed as broken. A bad name in `more` raises InputError.
    """
    found = Catalogue(plugins=[_entry(name, each, "built in") for name, each in BUILT_IN.items()], broken=[])
    for point in installed():
        source = f"package {point.dist.name}" if point.dist else "package"
        try:
            if built_in_name(point.name):
                raise InputError(f"a built-in plugin has its name; use {point.value}")
            found["plugins"].append(_entry(point.name, find(point.name, Path()), source))
        except InputError as error:
            found["broken"].append(Broken(name=point.name, source=source, error=str(error)))
    for name in more:
        path = file_of(name, Path())
        defined = in_file(path) if path and path == Path(name) else {}
        named = {f"{name}:{attribute}": each for attribute, each in defined.items()}
        named = named or {name: find(name, Path())}
        found["plugins"] += [_entry(key, each, "file" if path else "module") for key, each in named.items()]
    return found


def as_lines(found: Catalogue) -> Iterator[str]:
    for kind, title in _TITLES.items():
        entries = [each for each in found["plugins"] if each["kind"] == kind]
        if entries:
            yield title
        for entry in entries:
            yield f"  {entry['name']} ({entry['source']})"
            if entry["summary"]:
                yield f"      {entry['summary']}"
            for each in entry["arguments"]:
                default = ", required" if each["required"] else f" = {json.dumps(each['default'])}"
                yield f"      {each['name']}: {each['type']}{default}"
    if found["broken"]:
        yield "Not usable"
        yield from (f"  {each['name']} ({each['source']}): {each['error']}" for each in found["broken"])


def _entry(name: str, plugin: AnyPlugin, source: str) -> Entry:
    return Entry(
        name=name,
        kind=plugin.kind,
        source=source,
        summary=" ".join((inspect.getdoc(plugin.function) or "").partition("\n\n")[0].split()),
        arguments=[
            Parameter(
                name=each.key,
                type=_type_name(each.annotation),
                required=each.default is REQUIRED,
                default=None if each.default is REQUIRED else to_jsonable_python(each.default, fallback=repr),
            )
            for each in arguments_of(plugin.function)
        ],
    )


def _limit(limit: object) -> str:
    words = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}  # annotated-types' fields
    bounds = [f"{words[key]} {getattr(limit, key)}" for key in words if getattr(limit, key, None) is not None]
    return " and ".join(bounds) or repr(limit)


def _type_name(annotation: Any) -> str:
    if get_origin(annotation) is Annotated:
        plain, *limits = get_args(annotation)
        return f"{_type_name(plain)} ({', '.join(map(_limit, limits))})"
    return inspect.formatannotation(annotation)
