"""A plugin as the policy names it, and calling it. The docstrings of keys go into the JSON schema."""

import hashlib
import sys
from collections.abc import Callable, Mapping, Sized
from contextlib import suppress
from functools import lru_cache, partial, reduce
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from extender.kube.schema import InputError, printable, quote
from extender.policy.fields import Section, bad_key
from extender.policy.plugins.arguments import arguments_of, checked
from extender.policy.plugins.finding import AnyPlugin, built_in_name, find
from extender.policy.plugins.modules import is_plugin_file
from scoring.arrays import Floats
from scoring.plugins.api import Binding, Kind, Listener, Paid, Part

MAX_PARTS = 16  # of a cost. Each is in the record, for every victim

# Wraps each call to a plugin, given its kind and name. It returns None to leave the plugin out of the answer.
Guard = Callable[[Kind, str, Callable[[], Floats]], Floats | None]


class PluginError(Exception):
    """A plugin gave no usable answer. If it raised an exception, that is this one's __cause__."""


def unguarded(kind: Kind, name: str, call: Callable[[], Floats]) -> Floats:
    return call()


class _Ready(NamedTuple):
    """A loaded plugin: its function, its checked arguments, and the guard that calls go through."""

    function: Callable[..., Any] | None = None
    args: dict[str, object] = {}  # noqa: RUF012
    whole_gangs: bool = False
    listener: Listener | None = None
    guard: Guard = unguarded


def _loaded(plugin: AnyPlugin, args: dict[str, object]) -> _Ready:
    return _Ready(plugin.function, args, plugin.whole_gangs, plugin.listener)


@lru_cache(maxsize=256)  # a module is imported once, whatever becomes of its file
def _source_of(module: str) -> str:
    if not is_plugin_file(module):
        with suppress(KeyError, AttributeError, OSError):
            return hashlib.sha256(Path(sys.modules[module].__file__ or "").read_bytes()).hexdigest()
    return module


def _as_part(result: Any) -> Part:
    return result if isinstance(result, Part) else Part(np.asarray(result), Paid.BY_POD)


def _usual(name: str) -> str:
    if not name.isprintable():
        raise ValueError(f"{quote(name)} holds a control character")
    return built_in_name(name) or name


Name = Annotated[str, Field(min_length=1, max_length=1024), AfterValidator(_usual)]


class Choice(Section):
    """A plugin that the policy names, with its arguments."""

    kind: ClassVar[Kind]

    name: Name
    """A built-in, an entry point, module:attr, or a .py file, which is looked for beside the policy."""
    args: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)
    """The plugin's arguments. `reprieve plugins` lists them."""
    _ready: _Ready = _Ready()

    @model_validator(mode="after")
    def _load(self, info: ValidationInfo) -> Self:
        """Import the plugin. pydantic's context is the folder of plugin files; with none, only built-ins."""
        if info.context or built_in_name(self.name):
            try:
                plugin = find(self.name, info.context or Path(), self.kind)
                arguments = arguments_of(plugin.function)
            except InputError as error:
                raise bad_key("name", str(error)) from None
            self._ready = _loaded(plugin, checked(arguments, self.args))
        return self

    @classmethod
    def of(cls, plugin: AnyPlugin, name: str, args: dict[str, Any], **fields: Any) -> Self:
        """For a plugin that is at hand. Raises what `checked` does."""
        choice = cls.model_construct(name=name, args=args, **fields)
        choice._ready = _loaded(plugin, checked(arguments_of(plugin.function), args))
        return choice

    def arguments(self) -> dict[str, object]:
        """Return every argument that the plugin gets, defaults included, by parameter name."""
        known = arguments_of(self._ready.function) if self._ready.function else []
        return {each.name: each.default for each in known} | self._ready.args

    @property
    def given(self) -> Mapping[str, object]:
        """The arguments that the policy gives, by parameter name."""
        return self._ready.args

    def with_args(self, args: Mapping[str, object]) -> Self:
        """Return a copy with these arguments changed, by parameter name. Raises what `checked` does."""
        copy, known = self.model_copy(), arguments_of(self._ready.function) if self._ready.function else []
        changed = checked([each for each in known if each.name in args], args)
        copy._ready = self._ready._replace(args=self._ready.args | changed)
        return copy

    @property
    def listens(self) -> bool:
        return self._ready.listener is not None

    def tell(self, binding: Binding) -> None:
        def call() -> Floats:
            try:
                if listener := self._ready.listener:
                    listener(binding)
            except (Exception, SystemExit) as error:
                raise self._raised(error) from error
            return np.zeros(0)

        self._ready.guard(self.kind, self.name, call)

    def guarded(self, guard: Guard) -> Self:
        copy = self.model_copy()
        copy._ready = self._ready._replace(guard=guard)
        return copy

    def fingerprint(self) -> str:
        """It changes with the arguments, and with the source of the plugin's module."""
        parts = self.kind, self.name, self.args, _source_of(getattr(self._ready.function, "__module__", ""))
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]

    def runs_as(self, other: "Choice") -> bool:
        """True if both choices call the same function with the same arguments."""
        return self._ready.function is other._ready.function and self.args == other.args

    def run(self, view: Sized, parts: dict[str, Part] | None = None) -> Floats | None:
        """Call the plugin, and return a finite number for each node or pod, or None if the guard skips it.

        A cost's parts are put in `parts`. One that names none has the single part "cost".
        """
        ready = self._ready
        return ready.guard(
            self.kind, self.name, partial(self._call, ready, view, {} if parts is None else parts)
        )

    def _call(self, ready: _Ready, view: Sized, parts: dict[str, Part]) -> Floats:
        if ready.function is None:
            raise self._failure("is not loaded here")
        try:
            result = ready.function(view, **ready.args)
            named = result if self.kind == "cost" and isinstance(result, Mapping) else {self.kind: result}
            arrays = {printable(str(name)[:63]): _as_part(part) for name, part in named.items()}
        except (Exception, SystemExit) as error:
            raise self._raised(error) from error
        if not 0 < len(arrays) == len(named) <= MAX_PARTS:
            raise self._failure(
                f"returned {len(named)} parts, where 1 to {MAX_PARTS} distinct names are needed"
            )
        parts |= {
            name: Part(self._numbers(part.values, len(view)), part.paid) for name, part in arrays.items()
        }
        with np.errstate(all="ignore"):
            values: Floats = reduce(np.add, (part.values for part in parts.values()))
            by_pod = sum((part.values for part in parts.values() if part.paid is Paid.BY_POD), np.zeros(1))
        if not (np.isfinite(values).all() and np.isfinite(by_pod).all()):
            raise self._failure("returned NaN or infinity")
        others = (part.values for part in parts.values() if part.paid is not Paid.BY_POD)
        if self.kind == "cost" and any(each.min() < 0 for each in (by_pod, *others)):
            raise self._failure("returned a negative cost")
        return values

    def _numbers(self, result: NDArray[Any], length: int) -> Floats:
        if result.shape != (length,):
            got = "None" if result.shape == () and result.item() is None else f"shape {result.shape}"
            raise self._failure(f"returned {got}, where shape {(length,)} is needed")
        if self.kind == "filter" and result.dtype.kind != "b":  # scores or positions would seem to work
            raise self._failure(f"returned items of type {result.dtype}, where True or False is needed")
        if result.dtype.kind not in "biuf":
            raise self._failure(f"returned items of type {result.dtype}, where real numbers are needed")
        return result.astype(np.float64)  # a copy of our own, as kernels take it

    def _raised(self, error: BaseException) -> PluginError:
        return self._failure(f"raised {type(error).__name__}: {str(error)[:200]}")

    def _failure(self, what: str) -> PluginError:
        return PluginError(f"{self.kind} {self.name} {what}")


class NodeFilter(Choice):
    """A plugin that says which nodes a pod may use."""

    kind = "filter"


class Scorer(Choice):
    """A plugin that scores nodes for the prioritize verb."""

    kind = "scorer"

    weight: Annotated[int, Field(ge=1, le=1_000_000)] = 1
    """How much this scorer counts, relative to the policy's other scorers."""


class Cost(Choice):
    """A plugin that says what evicting each pod would cost."""

    kind = "cost"

    name: Name = "default"
    """A built-in, an entry point, module:attr, or a .py file, which is looked for beside the policy."""

    @property
    def is_default(self) -> bool:
        return self.name == "default"

    @property
    def whole_gangs(self) -> bool:
        return self._ready.whole_gangs
