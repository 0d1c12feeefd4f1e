"""Loading and calling a user's queue, run time or measure. These exist only in the simulator."""

import inspect
import math
import re
import runpy
from collections.abc import Callable
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from extender.kube.schema import InputError, quote
from extender.policy.plugins.choice import PluginError

T = TypeVar("T")

_FILE = re.compile(r"(.+\.py)(?::(\w+))?", re.IGNORECASE)
_MODULE = "_reprieve_simulated"


class UserCode(NamedTuple):
    """A function, a class or an object; or FILE.py[:NAME], which defines one."""

    source: object

    @property
    def path(self) -> Path | None:
        form = _FILE.fullmatch(self.source) if isinstance(self.source, str) else None
        return Path(form[1]) if form else None

    @property
    def name(self) -> str:
        if isinstance(self.source, str):
            return self.source.rpartition(".py:")[2] if ".py:" in self.source else Path(self.source).stem
        function = getattr(self.source, "func", self.source)  # a partial has no name
        return getattr(function, "__name__", type(function).__name__)

    def load(self, what: str = "function", fits: Callable[[Any], bool] = callable) -> Any:
        """Run a file anew, so that it keeps no state between replays. Raises InputError."""
        found = _from_file(self.source, what, fits) if isinstance(self.source, str) else self.source
        if not fits(found):
            raise InputError(f"{quote(self.name)} is not a {what}")
        return found


def call(name: str, function: Callable[..., T], *args: Any) -> T:
    """Raises PluginError, with the function's own error as its cause."""
    try:
        return function(*args)
    except (Exception, SystemExit) as error:
        raise PluginError(f"{name} raised {type(error).__name__}: {str(error)[:200]}") from error


def number_from(name: str, function: Callable[..., object], *args: Any, least: float = -math.inf) -> float:
    """As `call`, for a function that must return a finite number."""
    value = call(name, function, *args)
    if not (isinstance(value, Real) and math.isfinite(value) and float(value) >= least):
        bound = f" of {least:g} or more" if math.isfinite(least) else ""
        raise PluginError(f"{name} returned {repr(value)[:60]}, where a finite number{bound} is needed")
    return float(value)


def _from_file(source: str, what: str, fits: Callable[[Any], bool]) -> object:
    form = _FILE.fullmatch(source)
    if not form:
        raise InputError(f"{quote(source)}: expected FILE.py or FILE.py:NAME, with a {what} in it")
    path, name = form.groups()
    try:
        defined = runpy.run_path(path, run_name=_MODULE)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot load {path}: {type(error).__name__}: {error}") from None
    if name:
        if name not in defined:
            raise InputError(f"{path} defines no {name}")
        return defined[name]
    own = [
        key
        for key, each in defined.items()
        if (inspect.isclass(each) or inspect.isfunction(each)) and each.__module__ == _MODULE
        if fits(each) and not key.startswith("_")
    ]
    if not own:
        raise InputError(f"{path} defines no {what}")
    if len(own) > 1:
        raise InputError(f"{path} defines {', '.join(own)}; name one, as in {path}:{own[0]}")
    return defined[own[0]]
