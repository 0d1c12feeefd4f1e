"""Reading a policy file, with errors that give the line, the key and the cause."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from extender.kube.documents import MAX_SIZE, check_keys, check_size, naming, read_bounded, reading_yaml
from extender.kube.namespace import NAME_LABEL
from extender.kube.owner import GroupKind
from extender.kube.schema import InputError, printable
from extender.kube.spacing import RecentText
from extender.kube.text import decode
from extender.policy.fields import cause_of
from extender.policy.model import DEFAULT, Policy, Rule
from extender.policy.plugins.choice import NodeFilter

MAX_ERRORS = 10
_OWNS_THROUGH = {GroupKind("apps", "deployment"): "ReplicaSet", GroupKind("batch", "cronjob"): "Job"}


class Loaded(NamedTuple):
    """A valid policy, with the digest that identifies it in logs and metrics."""

    policy: Policy = DEFAULT
    digest: str = "default"  # the start of the file's SHA-256


class _Loader(yaml.CSafeLoader):
    """A YAML loader that leaves every scalar but null as text. The model knows which ones are numbers."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }


def load(path: Path) -> Loaded:
    """Read a policy file, and import the plugins that it names. Raises InputError, naming the file."""
    with naming(path):
        return parse(read_bounded(path), path.parent)


def parse(data: bytes, folder: Path | None = None) -> Loaded:
    """Parse a policy, and load its plugins from `folder`. With no folder, only built-in plugins can run."""
    if len(data) > MAX_SIZE:
        raise InputError("larger than 1 MiB")
    text = decode(data)
    with reading_yaml(RecentText(text)):
        check_size(text)
        roots = [root for root in yaml.compose_all(text, _Loader) if root.value]
        if len(roots) != 1:
            raise InputError(f"holds {len(roots)} documents, and a policy is one" if roots else "is empty")
        check_keys(roots[0])
        value = _Loader("").construct_document(roots[0])
    try:
        return Loaded(Policy.model_validate(value, context=folder), hashlib.sha256(data).hexdigest()[:12])
    except ValidationError as error:
        errors = error.errors()[:MAX_ERRORS]
        # A list whose items are all bad is also reported as empty.
        errors = [each for each in errors if each["type"] != "too_short" or not each["input"]]
        raise InputError("; ".join(_describe(each, roots[0]) for each in errors)) from None


def with_filters_loaded(loaded: Loaded, folder: Path) -> Loaded:
    """Import the filters of a policy that was parsed with no folder, and no other plugin."""
    filters = []
    for each in loaded.policy.filters:
        try:
            filters.append(NodeFilter.model_validate(each.model_dump(), context=folder))
        except ValidationError as error:
            first = error.errors()[0]
            keys = ".".join(first.get("ctx", {}).get("keys", ()))
            raise InputError(printable(f"filter {each.name}: {keys}: {cause_of(first)}")) from None
    return loaded._replace(policy=loaded.policy.model_copy(update={"filters": tuple(filters)}))


def warnings(policy: Policy) -> Iterator[str]:
    for rule in policy.preemption.protect:
        if _matches_any_namespace(rule):
            yield (
                f"rule {rule.name!r} can match any namespace, so any tenant can opt in to it; "
                "limit it with namespaces or namespaceSelector"
            )
        if "cronjob" in map(str.lower, rule.owner_kinds or ()):
            yield f"rule {rule.name!r} lists CronJob, which owns no pods; its pods' owner is a Job"
        if rule.owner_state and (between := _OWNS_THROUGH.get(rule.owner_state.group_kind)):
            yield (
                f"rule {rule.name!r} protects nothing: ownerState reads a pod's direct owner, and that of a "
                f"{rule.owner_state.kind}'s pods is a {between}"
            )
    if any(map(_is_wildcard, policy.preemption.trusted_namespaces)):
        yield "trustedNamespaces matches any namespace, so any tenant can protect its own pods"
    if any(map(_is_wildcard, policy.preemption.protected_namespaces)):
        yield "protectedNamespaces matches any namespace, so any tenant can override protections"


def _is_wildcard(glob: str) -> bool:
    return "*" in glob and not glob.strip("*?")


def _matches_any_namespace(rule: Rule) -> bool:
    # Every namespace has its name as a label, so asking only for that key narrows nothing.
    narrowed = any(
        not negated and (values is not None or key != NAME_LABEL)
        for key, values, negated in rule.namespace_selector
    )
    return any(map(_is_wildcard, rule.namespaces)) and not narrowed


def _describe(error: ErrorDetails, root: yaml.Node) -> str:
    place = [part for part in error["loc"] if part != "[key]"]
    if error["type"] == "bad_key":
        place += error["ctx"]["keys"]
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:80]}" for part in place)
    return printable(f"line {_line(root, place)}: {path.lstrip('.') or 'the policy'}: {cause_of(error)}")


def _line(node: Any, place: list[int | str]) -> int:
    """Return the line of the key at this path or, if the file lacks it, of its nearest parent."""
    mark = node.start_mark
    for part in place:
        if isinstance(node, yaml.SequenceNode) and isinstance(part, int):
            node = node.value[part]
            mark = node.start_mark
        elif isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if str(key.value).lower() == str(part).lower():
                    mark, node = key.start_mark, value
                    break
    return int(mark.line) + 1
