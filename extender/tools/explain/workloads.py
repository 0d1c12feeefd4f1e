"""Finding the pod templates in a manifest's objects, whatever their kinds, and picking among them by name."""

from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple

from extender.kube.owner import GroupKind
from extender.kube.schema import InputError, quote
from extender.sources.snapshot import Found
from extender.tools.explain import controllers, unknown_kind
from extender.tools.explain.known_kinds import KNOWN
from extender.tools.explain.template import Field, Keys, Made

MAX_WORKLOADS = 100  # each takes a search of the whole cluster
MAX_LISTED = 20


class Workload(NamedTuple):
    """A pod, or one pod template of an object."""

    template: Field
    make: Callable[[Field], Made]
    part: str = ""  # tells it from the object's other templates, if there are any

    @property
    def kind(self) -> str:
        return self.template.kind

    @property
    def title(self) -> str:
        return "/".join(filter(None, (self.kind, self.name, self.part)))

    def is_called(self, name: str) -> bool:
        """True for NAME, with KIND/ or NAMESPACE/ before it or not, and with /PART after it or not."""
        return name.lower() in (
            f"{before}{self.name}{after}".lower()
            for before in ("", f"{self.kind}/", f"{self._metadata('namespace')}/")
            for after in ("", f"/{self.part}")
        )

    @property
    def name(self) -> str:
        return self._metadata("name") or self._metadata("generateName")

    def _metadata(self, key: str) -> str:
        return self.template.root.at("metadata", key).text


def workloads_in(found: Found) -> list[Workload]:
    """A known kind always has one, so that a broken template is refused and not passed over."""
    root = Field(found.kind, found.raw)
    if found.kind.lower() == "pod":
        return [Workload(root, controllers.one_pod)]
    known = KNOWN.get(GroupKind(_group(found.raw) if is_custom(found.raw) else "", found.kind.lower()))
    if known is None:
        return _named(list(unknown_kind.templates(root.at("spec"))), unknown_kind.as_written)
    if templates := list(_matching(root, [path.split(".") for path in known.paths])):
        return _named(templates, known.make)
    cause = known.why_none or f"{found.kind}.{known.paths[0]}: is not a pod with metadata and spec.containers"
    return [Workload(root, partial(_refuse, cause))]


def _refuse(cause: str, _: Field) -> Made:
    raise InputError(cause)


def _matching(field: Field, paths: list[list[str]]) -> Iterator[Field]:
    """Yield what is at these paths of globs, in the file's order."""
    if [] in paths:
        yield field
        return
    for child in field.children():
        rest = [path[1:] for path in paths if fnmatchcase(str(child.keys[-1]), path[0])]
        if rest and child.value is not None:
            yield from _matching(child, rest)


def _named(templates: list[Field], make: Callable[[Field], Made]) -> list[Workload]:
    return [Workload(each, make, _part(each.keys) if len(templates) > 1 else "") for each in templates]


def _part(keys: Keys) -> str:
    return ".".join(str(key) for key in keys if key not in ("spec", "template")) or "template"


def picked(workloads: list[Workload], name: str | None) -> dict[int, Workload]:
    """Return those with this name, or all, by their place in the list. Raises InputError."""
    if not workloads:
        raise InputError("holds no pod, and no object with a pod template")
    chosen = {i: each for i, each in enumerate(workloads) if name is None or each.is_called(name)}
    if not chosen:
        raise InputError(
            f"holds no workload named {quote(name)}. It has {listed(w.title for w in workloads)}"
        )
    if len(chosen) > MAX_WORKLOADS:
        raise InputError(f"holds more than {MAX_WORKLOADS} pods and pod templates; pick one with --name")
    return chosen


def _group(raw: Any) -> str:
    return str(raw.get("apiVersion")).rpartition("/")[0]


def is_custom(raw: Any) -> bool:
    """True for a custom resource, whose controller may make pods without a template."""
    group = _group(raw)
    # The Spark operator's group looks like one of Kubernetes' own.
    return "." in group and (not group.endswith(".k8s.io") or group == "sparkoperator.k8s.io")


def listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:MAX_LISTED]) + (", ..." if len(distinct) > MAX_LISTED else "")
