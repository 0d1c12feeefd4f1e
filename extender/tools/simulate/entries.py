"""What is compared: the items of --compare with their arguments, and the runs that they give."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import PydanticCustomError

from extender.kube.documents import SUFFIXES
from extender.kube.schema import InputError, quote
from extender.policy import file
from extender.policy.model import DEFAULT, Policy
from extender.policy.plugins.arguments import arguments_of, plain
from extender.policy.plugins.choice import Choice, Cost, NodeFilter, Scorer
from extender.policy.plugins.finding import built_in_name, file_of, find
from extender.tools.simulate.placer import Preemption
from scoring.plugins import scorer
from scoring.plugins.api import Plugin

STOCK = "stock"
DEFAULT_ENTRIES = ("least-allocated", "bin-pack", "gpu-fragmentation")
MAX_ENTRIES = 500

Source = str | Callable[..., Any]  # a plugin's name, a policy file or `stock`; or a function


class Entry(NamedTuple):
    """One thing to compare, and the arguments that a sweep gives it."""

    source: Source
    args: Mapping[str, object] = {}
    title: str = ""  # in place of the source's own name

    @property
    def name(self) -> str:
        source = self.source
        function = getattr(source, "func", source)  # a partial has no name
        own = (
            _usual(source)
            if isinstance(source, str)
            else getattr(function, "__name__", type(source).__name__)
        )
        values = ", ".join(f"{key}={value}" for key, value in self.args.items())
        return (self.title or own) + (f"({values})" if values else "")

    @property
    def policy_file(self) -> Path | None:
        is_file = isinstance(self.source, str) and Path(self.source).suffix.lower() in SUFFIXES
        return Path(str(self.source)) if is_file else None


class Run(NamedTuple):
    """One row of the comparison: a plugin or a policy, and who chooses the victims."""

    name: str
    entry: Entry
    preemption: Preemption


def sweep(source: Source, values: Mapping[str, Sequence[object]]) -> list[Entry]:
    """Return an entry for each combination of the values."""
    entries = []
    for each in product(*values.values()):
        entries.append(Entry(source, dict(zip(values, each, strict=True))))
        if len(entries) > MAX_ENTRIES:
            raise InputError(f"the sweep has more than {MAX_ENTRIES} combinations")
    return entries


def swept(sources: Sequence[str], values: Mapping[str, Sequence[object]]) -> list[Entry]:
    """Sweep each source over those of the arguments that its plugins have. Raises InputError."""
    entries, unused = [], dict.fromkeys(values)
    for source in sources or DEFAULT_ENTRIES:
        known = _parameters(Entry(source)) if values else set()
        own = {key: each for key, each in values.items() if plain(key) in known}
        entries += sweep(source, own)
        unused = {key: None for key in unused if key not in own}
    if unused:
        raise InputError(f"--sweep: no plugin in --compare has the argument {quote(next(iter(unused)))}")
    return entries


def runs_for(entries: Sequence[Entry], preempting: bool) -> list[Run]:
    """Return a run per entry and, if preempting, a stock baseline per scoring. Raises InputError."""
    if len(entries) > MAX_ENTRIES:
        raise InputError(f"more than {MAX_ENTRIES} entries to compare")
    named: dict[str, Entry] = {}
    for entry in entries:
        if named.setdefault(entry.name, entry).source != entry.source and not isinstance(entry.source, str):
            raise InputError(
                f"two functions are named {quote(entry.name)}; give a dict of names and functions"
            )
    policies = {name: policy_of(entry, preempting) for name, entry in named.items()}
    if not preempting:
        return [Run(name, entry, "off") for name, entry in named.items()]
    scorings = [_scoring(named[name], policy) for name, policy in policies.items()]
    one_scoring, found = all(scoring == scorings[0] for scoring in scorings), []
    for i, (name, entry) in enumerate(named.items()):
        if policies[name] is None:
            found.append(Run(name, entry, "stock"))
            continue
        if scorings[i] not in scorings[:i]:
            found.append(Run(STOCK if one_scoring else f"{STOCK}, placed as {name}", entry, "stock"))
        found.append(Run(name, entry, "extender"))
    return found


def policy_of(entry: Entry, preempting: bool) -> Policy | None:
    """Load an entry anew, so that a plugin file has no state. Return None for `stock`. Raises InputError."""
    try:
        if path := entry.policy_file:
            return _with_args(file.load(path).policy, entry.args)
        if not (plugin := _plugin(entry)):
            return None
        if plugin.kind == "cost" and not preempting:
            raise InputError(f"{quote(entry.name)} is a victim cost, which matters only with --preempt")
        name, args = Entry(entry.source, title=entry.title).name, dict(entry.args)
        changes: dict[str, object] = {}
        if plugin.kind == "filter":
            filters = (NodeFilter.of(plugin, name, args),)
            return DEFAULT.model_copy(
                update={"filters": filters, "scoring": (Scorer(name="least-allocated"),)}
            )
        if plugin.kind == "cost":
            scoring, changes["cost"] = Scorer(name="least-allocated"), Cost.of(plugin, name, args)
        else:
            scoring = Scorer.of(plugin, name, args)
        preemption = DEFAULT.preemption.model_copy(update=changes)
        return DEFAULT.model_copy(update={"scoring": (scoring,), "preemption": preemption})
    except PydanticCustomError as error:
        keys, cause = (error.context[key] for key in ("keys", "cause")) if error.context else ((), error)
        advice = "; give it in a policy file, or sweep it" * (cause == "is required")
        raise InputError(f"{entry.name}: {'.'.join(keys)}: {cause}{advice}") from None


def _usual(name: str) -> str:
    return STOCK if name.lower() == STOCK else built_in_name(name) or name


def _plugin(entry: Entry) -> Plugin[Any, ..., Any] | None:
    source = entry.source
    if not isinstance(source, str):
        return source if isinstance(source, Plugin) else scorer(source)
    if _usual(source) == STOCK and entry.args:
        raise InputError(f"{STOCK} takes no arguments")
    return None if _usual(source) == STOCK else find(source, Path())


def _parameters(entry: Entry) -> set[str]:
    if path := entry.policy_file:
        return {plain(name) for each in file.load(path).policy.plugins() for name in each.arguments()}
    plugin = _plugin(entry)
    return {plain(each.name) for each in arguments_of(plugin.function)} if plugin else set()


def _with_args(policy: Policy, args: Mapping[str, object]) -> Policy:
    """Give each argument to every plugin of the policy that has it."""
    by_spelling, used = {plain(key): value for key, value in args.items()}, set[str]()

    def changed(choice: Choice) -> Choice:
        own = {name: by_spelling[plain(name)] for name in choice.arguments() if plain(name) in by_spelling}
        used.update(map(plain, own))
        return choice.with_args(own)

    scoring, cost = tuple(map(changed, policy.scoring)), changed(policy.preemption.cost)
    filters = tuple(map(changed, policy.filters))
    if unknown := [key for key in args if plain(key) not in used]:
        raise InputError(f"no plugin of the policy has the argument {quote(unknown[0])}")
    preemption = policy.preemption.model_copy(update={"cost": cost})
    return policy.model_copy(update={"filters": filters, "scoring": scoring, "preemption": preemption})


def plugin_files(entry: Entry, policy: Policy | None) -> Iterator[Path]:
    folder = entry.policy_file.parent if entry.policy_file else Path()
    return filter(None, (file_of(each.name, folder) for each in (policy.plugins() if policy else ())))


def _scoring(entry: Entry, policy: Policy | None) -> object:
    """Return a key that is equal for entries that score alike. Plugin files are compared by full path."""
    folder = entry.policy_file.parent if entry.policy_file else Path()
    scorers = policy.scoring if policy else ()
    return [(each.name, each.weight, repr(each.arguments()), file_of(each.name, folder)) for each in scorers]
