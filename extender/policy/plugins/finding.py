"""From a name to a plugin: a built-in, an entry point, `module:attr` or a .py file. This runs its code."""

import importlib
import pkgutil
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from extender.kube.documents import MAX_SIZE, read_bounded
from extender.kube.schema import InputError, quote
from extender.policy.plugins.modules import new_module
from scoring.plugins.api import Kind, Plugin
from scoring.plugins.built_in import BUILT_IN

GROUP = "kube_reprieve.plugins"  # of entry points

AnyPlugin = Plugin[Any, ..., Any]

_DECORATORS: dict[Kind | None, str] = {
    "filter": "@node_filter",
    "scorer": "@scorer",
    "cost": "@cost",
    None: "@node_filter, @scorer or @cost",
}
_FILE = re.compile(r"(.+\.py)(?::(\w+))?", re.IGNORECASE)


def built_in_name(name: str) -> str | None:
    """Return the built-in plugin's name that this one spells, in any letter case and with _ for -."""
    usual = name.lower().replace("_", "-")
    return usual if usual in BUILT_IN else None


def file_of(name: str, folder: Path) -> Path | None:
    form = _FILE.fullmatch(name)
    return folder / form[1] if form else None


def find(name: str, folder: Path, kind: Kind | None = None) -> AnyPlugin:
    """Return the plugin of this name, importing it if need be. Raises InputError."""
    if usual := built_in_name(name):
        found: object = BUILT_IN[usual]
    elif form := _FILE.fullmatch(name):
        found = _from_file(folder / form[1], form[2], kind)
    else:
        importlib.invalidate_caches()  # it may have been installed since we started
        with _importing(name):
            found = pkgutil.resolve_name(name) if ":" in name else _entry_point(name, kind).load()
    if not isinstance(found, Plugin):
        raise InputError(f"{quote(name)} is not a plugin; put {_DECORATORS[kind]} above the function")
    if kind and found.kind != kind:
        raise InputError(f"{quote(name)} is a {found.kind}, and a {kind} is needed here")
    return found


def installed() -> list[EntryPoint]:
    return sorted(entry_points(group=GROUP), key=lambda each: (each.name, each.value))


def in_file(path: Path) -> dict[str, AnyPlugin]:
    """Return the plugins that a file defines, by name, without those that it imports."""
    module = _module(path)

    def is_imported(plugin: AnyPlugin) -> bool:
        home = sys.modules.get(getattr(plugin.function, "__module__", ""), module)
        return home is not module and any(each is plugin for each in vars(home).values())

    plugins = {name: each for name, each in vars(module).items() if isinstance(each, Plugin)}
    return {name: each for name, each in plugins.items() if not is_imported(each)}


def _entry_point(name: str, kind: Kind | None) -> EntryPoint:
    found = {each.value: each for each in installed() if each.name.lower() == name.lower()}
    if len(found) > 1:
        raise InputError(f"several packages have a plugin {quote(name)}; name one of {', '.join(found)}")
    if not found:
        names = [each for each, plugin in BUILT_IN.items() if kind in (None, plugin.kind)]
        names += [each.name for each in installed()]
        close = get_close_matches(name.lower(), names, n=1)
        forms = ", ".join([*names, "module:attr or a .py file"])
        fix = f"did you mean {close[0]}?" if close else f"use {forms}"
        raise InputError(f"{quote(name)} is not a {kind or 'plugin'}; {fix}")
    return found.popitem()[1]


def _from_file(path: Path, attribute: str | None, kind: Kind | None) -> object:
    if attribute:
        module = _module(path)
        if not hasattr(module, attribute):
            raise InputError(f"{path} defines no {attribute}")
        return getattr(module, attribute)
    fitting = {name: plugin for name, plugin in in_file(path).items() if kind in (None, plugin.kind)}
    if not fitting:
        raise InputError(f"{path} has no function with {_DECORATORS[kind]} above it")
    if len(set(fitting.values())) > 1:
        raise InputError(f"{path} defines {', '.join(fitting)}; name one, as in {path.name}:{min(fitting)}")
    return fitting.popitem()[1]


def _module(path: Path) -> ModuleType:
    """Run a plugin file as a new module, which shares no state with a version that is in use."""
    try:
        source = read_bounded(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(source) > MAX_SIZE:
        raise InputError(f"{path}: larger than 1 MiB; make it a package")
    module = new_module(source)
    filename = module.__file__ = str(path.absolute())
    # Not the import system: its bytecode cache misses an edit that keeps the size within one second.
    with _importing(filename):
        exec(compile(source, filename, "exec", dont_inherit=True), vars(module))
    return module


@contextmanager
def _importing(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == name]
        place = f"{name}, line {lines[-1]}" if lines else name
        raise InputError(f"cannot load {place}: {type(error).__name__}: {error}") from None
