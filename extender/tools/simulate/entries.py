"""What is compared: the items of --compare with their arguments, and the runs that they give."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic_core import PydanticCustomError

from extender.kube.documents import SUFFIXES
from extender.kube.schema import InputError, quote
from extender.policy import file
from extender.policy.model import DEFAULT, Policy
from extender.policy.plugins.arguments import arguments_of, plain
from extender.policy.plugins.choice import Choice, Cost, NodeFilter, Scorer
from extender.policy.plugins.finding import built_in_name, file_of, find
from extender.tools.simulate.settings import Settings
from extender.tools.simulate.user_code import UserCode
from scoring.plugins import scorer
from scoring.plugins.api import Plugin

STOCK = "stock"
DEFAULT_ENTRIES = ("least-allocated", "bin-pack", "gpu-fragmentation")
MAX_ENTRIES = 500

Preemption = Literal["off", "stock", "extender"]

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
    """One row of the comparison: a plugin or a policy, who chooses the victims, and how jobs start."""

    name: str
    entry: Entry
    preemption: Preemption
    queue: UserCode | None = None
    all_at_once: bool = False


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


def runs_for(entries: Sequence[Entry], settings: Settings) -> list[Run]:
    """Return each entry's runs under each queue. A name has all that a cluster would not do by itself."""
    runs = []
    for run in _with_stock_victims(entries, settings.preempt):
        for title, queue in (settings.queues or {"": None}).items():
            name = ", ".join([run.name, *[title] * bool(queue), *["all at once"] * settings.all_at_once])
            runs.append(run._replace(name=name, queue=queue, all_at_once=settings.all_at_once))
    if len({run.name for run in runs}) < len(runs):
        raise InputError("two runs have one name; name them otherwise")
    return runs


def baseline_of(runs: Sequence[Run], name: str) -> str:
    """Return the run that the others are compared with: the named one, or stock's, or the first."""
    if not name:
        return next((run for run in runs if run.entry.name == STOCK), runs[0]).name
    found = [run.name for run in runs if run.name.lower() == name.strip().lower()]
    if not found:
        names = "; ".join(run.name for run in runs[:10])
        raise InputError(f"--baseline: no run is named {quote(name)}. There are: {names}")
    return found[0]


def has_scorers(policy: Policy | None) -> bool:
    """False if the scheduler's own scorers place the pods, as they do for a policy that names none."""
    return policy is not None and "scoring" in policy.model_fields_set


def _with_stock_victims(entries: Sequence[Entry], preempting: bool) -> list[Run]:
    """Return a run per entry and, if preempting, one with stock's victims per scoring. Raises InputError."""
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
    found: list[Run] = []
    scorings = [_scoring(named[name], None) for name, policy in policies.items() if policy is None]
    for name, entry in named.items():
        policy = policies[name]
        if (scoring := _scoring(entry, policy)) not in scorings:
            scorings.append(scoring)
            placed_as = Run(f"{STOCK}, placed as {name}", entry, "stock")
            found.append(placed_as if has_scorers(policy) else Run(STOCK, Entry(STOCK), "stock"))
        found.append(Run(name, entry, "extender" if policy else "stock"))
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
        if plugin.kind == "filter":
            return DEFAULT.model_copy(update={"filters": (NodeFilter.of(plugin, name, args),)})
        if plugin.kind == "cost":
            preemption = DEFAULT.preemption.model_copy(update={"cost": Cost.of(plugin, name, args)})
            return DEFAULT.model_copy(update={"preemption": preemption})
        return DEFAULT.model_copy(update={"scoring": (Scorer.of(plugin, name, args),)})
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
    changes = {"scoring": scoring} if has_scorers(policy) else {}
    return policy.model_copy(update={"filters": filters, "preemption": preemption, **changes})


def plugin_files(entry: Entry, policy: Policy | None) -> Iterator[Path]:
    folder = entry.policy_file.parent if entry.policy_file else Path()
    return filter(None, (file_of(each.name, folder) for each in (policy.plugins() if policy else ())))


def _scoring(entry: Entry, policy: Policy | None) -> object:
    """Return a key that is equal for entries that score alike. Plugin files are compared by full path."""
    folder = entry.policy_file.parent if entry.policy_file else Path()
    scorers = policy.scoring if policy and has_scorers(policy) else ()
    weights = sum(each.weight for each in scorers)  # only their ratios count
    return [(_identity(each.name, folder), each.weight / weights, repr(each.arguments())) for each in scorers]


def _identity(name: str, folder: Path) -> object:
    path = file_of(name, folder)
    return (path.resolve(), name.rpartition(".")[2]) if path else name
