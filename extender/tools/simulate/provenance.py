"""What a report says of how it was made, so that it can be made again."""

import hashlib
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from extender.kube.schema import printable
from extender.tools.simulate.entries import Run, has_scorers, plugin_files, policy_of
from extender.tools.simulate.settings import Settings


class Provenance(NamedTuple):
    """Each value is ready for JSON."""

    versions: dict[str, str]
    inputs: list[dict[str, str | None]]
    arguments: dict[str, object]
    plugins: dict[str, list[dict[str, Any]]]  # by run


def provenance_of(settings: Settings, runs: Sequence[Run]) -> Provenance:
    files, plugins = [("nodes", settings.nodes), ("pods", settings.pods)], {}
    for run in runs:
        policy = policy_of(run.entry, settings.preempt)
        files += [
            ("policy", run.entry.policy_file),
            *(("plugin", each) for each in plugin_files(run.entry, policy)),
        ]
        scorers = policy.scoring if policy and has_scorers(policy) else ()
        used = (*scorers, *[policy.preemption.cost] * (run.preemption == "extender")) if policy else ()
        used = (*policy.filters, *used) if policy and run.preemption != "stock" else used
        plugins[run.name] = [
            {"kind": each.kind, "name": printable(each.name), "args": _jsonable(each.arguments())}
            | ({"weight": weight} if (weight := getattr(each, "weight", None)) else {})
            for each in used
        ]
    own = (*settings.queues.values(), settings.run_time, *settings.measures.values())
    files += [("plugin", each.path) for each in own if each]
    versions = {name: version(name) for name in ("kube-reprieve", "numpy", "numba")}
    return Provenance(versions, _described(dict.fromkeys(files)), settings.as_json(), plugins)


def _described(files: Iterable[tuple[str, Path | None]]) -> list[dict[str, str | None]]:
    return [
        {"role": role, "path": printable(str(path)), "sha256": _digest(path)} for role, path in files if path
    ]


def _digest(path: Path) -> str | None:
    """A folder has none, and a pipe cannot be read again."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _jsonable(value: object) -> Any:
    return to_jsonable_python(value, fallback=repr, inf_nan_mode="strings", bytes_mode="hex")
