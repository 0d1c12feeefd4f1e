"""The one place where numba is configured: signatures, compiling ahead of requests, and the disk cache."""

import hashlib
import logging
import os
import traceback
import typing
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any, TypeVar, cast

import numba
from numba.core import caching
from numba.core.dispatcher import Dispatcher

log = logging.getLogger(__name__)

F = TypeVar("F", bound=Callable[..., Any])

_kernels: list[Any] = []
_INNER: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}  # quicker to compile


def kernel(function: F) -> F:
    """Mark a function that Python calls. `compile_kernels` compiles it for its annotated types."""
    dispatcher = numba.njit(function)
    if isinstance(dispatcher, Dispatcher):  # under NUMBA_DISABLE_JIT=1, it is the function itself
        cast(Any, dispatcher)._cache = _Cache(function)
        _kernels.append(dispatcher)
    return cast(F, dispatcher)


def helper(function: F) -> F:
    """Mark a function that only kernels call. It is compiled into them, and may not make or return arrays."""
    # Without numba's runtime, a call does not count references to every array that it is passed.
    options: dict[str, Any] = {**_INNER, "_nrt": False}
    return cast(F, numba.njit(**options)(function))


def allocator(function: F) -> F:
    """Mark a function that only kernels call, and that makes arrays."""
    return cast(F, numba.njit(**_INNER)(function))


def compile_kernels() -> None:
    """Compile or load every imported kernel. Afterwards other argument types raise, and never compile."""
    for dispatcher in _kernels:
        if dispatcher._can_compile:
            annotations = typing.get_type_hints(dispatcher.py_func, include_extras=True)
            del annotations["return"]
            dispatcher.compile(tuple(map(_numba_type, annotations.values())))
            dispatcher.disable_compile()


def is_compiling(frame: FrameType | None) -> bool:
    """True if numba is compiling a function, or waiting for its turn to, somewhere in this stack."""
    return any(each.f_code is Dispatcher.compile.__code__ for each, _ in traceback.walk_stack(frame))


def require_thread_safety() -> None:
    """Make `parallel=True` raise if numba lacks a thread-safe backend. Its fallback aborts the process."""
    os.environ.setdefault("NUMBA_THREADING_LAYER", "threadsafe")
    numba.core.config.reload_config()


def _numba_type(annotation: Any) -> Any:
    if annotation is int:
        return numba.int64
    if hasattr(annotation, "_fields"):
        fields = typing.get_type_hints(annotation, include_extras=True).values()
        return numba.types.BaseTuple.from_types([_numba_type(field) for field in fields], annotation)
    return annotation.__metadata__[0]


def _source_digest() -> str:
    # numba hashes only a kernel's own file, so it would miss an edit to a callee, constant or named tuple.
    digest = hashlib.sha256(f"{numba.__version__} {os.environ.get('NUMBA_BOUNDSCHECK')}".encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:24]


_DIGEST = _source_digest()


class _Locator(caching.InTreeCacheLocator):
    """Keeps compiled kernels in a folder per version of the sources. The folder need not be writable."""

    def get_cache_path(self) -> str:
        root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
        return os.path.expanduser(Path(root, "kube-reprieve", _DIGEST))  # noqa: PTH111 (a user may have no home)

    @classmethod
    def from_function(cls, py_func: Any, py_file: str) -> "_Locator":
        return cls(py_func, py_file)


class _CacheImpl(caching.CompileResultCacheImpl):
    """Makes numba use `_Locator` in place of its own locators."""

    _locator_classes = [_Locator]  # noqa: RUF012


class _Cache(caching.FunctionCache):
    """numba's disk cache, except that a damaged or read-only cache only costs the time to compile."""

    _impl_class = _CacheImpl

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception as error:
            log.warning("cannot load a kernel from %s: %r", self.cache_path, error)
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception as error:
            log.warning("cannot save a kernel in %s: %r", self.cache_path, error)
