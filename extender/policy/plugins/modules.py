"""The modules that plugin files are run as, and freeing those of a policy that is no longer in force."""

import gc
import hashlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType

_PREFIX = "_reprieve_plugin_"
_made: ContextVar[list[ModuleType]] = ContextVar("made")


def new_module(source: bytes) -> ModuleType:
    # By content, because numba's cache of a file holds its module's name, and the folder may move.
    name = f"{_PREFIX}{hashlib.sha256(source).hexdigest()[:16]}"
    module = sys.modules[name] = ModuleType(name)  # dataclasses and numba look for it there
    _made.get([]).append(module)
    return module


def is_plugin_file(module: str) -> bool:
    """True if the module's name stands for its source."""
    return module.startswith(_PREFIX)


@contextmanager
def collecting(made: list[ModuleType]) -> Iterator[None]:
    """Add to this list each module that this thread makes within the block."""
    token = _made.set(made)
    try:
        yield
    finally:
        _made.reset(token)


def release(unused: list[ModuleType], in_force: list[ModuleType]) -> None:
    """Free these modules. Their functions must not be called again."""
    for name, module in list(sys.modules.items()):
        if any(module is each for each in unused):
            del sys.modules[name]
    for module in unused:
        vars(module).clear()  # numba keeps a kernel's globals while the kernel lives, and it is among them
    for module in in_force:
        sys.modules.setdefault(module.__name__, module)  # an unused run of the same source had its name
    # Full collections are rare. The first frees the kernels, and the second what numba held for them.
    gc.collect()
    gc.collect()
