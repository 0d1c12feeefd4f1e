"""The policy in force, and following its file and its plugins' files."""

import asyncio
import logging
import math
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from extender.cache.cluster import Cluster
from extender.kube.documents import naming, read_bounded
from extender.kube.schema import InputError, printable
from extender.policy import file
from extender.policy.file import Loaded
from extender.policy.model import Policy
from extender.policy.plugins import modules
from extender.policy.plugins.choice import Choice, Guard, unguarded
from extender.policy.plugins.finding import built_in_name, file_of
from extender.policy.plugins.guard import PluginGuard
from extender.policy.plugins.hangs import Hangs
from extender.policy.plugins.trial import try_importing
from extender.policy.plugins.warm_up import Sample, sample_of, warm_up
from extender.policy.protection_index import ProtectionIndex
from scoring.jit import require_thread_safety

log = logging.getLogger(__name__)

PODS_PER_TURN = 200  # judged between two chances for a request
# Seconds.
SWITCH_INTERVAL = 0.0001  # for the GIL while a plugin compiles: short beside a request
LOAD_TIMEOUT = 120  # compiling all of our own kernels takes a quarter of this
LOOK_EVERY = 0.5  # at the files while plugins load, as often as at other times
RELEASE_AFTER = 10  # a request that waits, for 3 at most, may still call the plugins that it began with

T = TypeVar("T")

# The policy file, then each plugin file that it names: its bytes, or why it could not be read.
Contents = tuple[bytes | str, ...]


class PolicyFile:
    """The policy in force, with its protection index. A bad edit leaves the last good policy in force."""

    def __init__(self, cluster: Cluster, path: Path | None = None, hangs: Hangs | None = None) -> None:
        """Without a path, use the default policy. Raises InputError: there is no last good policy yet."""
        self.failures = 0
        self.is_current = True  # the file as it stands is the policy in force
        self.guard = PluginGuard()
        self.listeners: list[Callable[[], object]] = []  # each is called when a new policy takes effect
        self._cluster, self._path, self._hangs = cluster, path, hangs
        self._last_read = self._last_tried = _contents(path) if path else ()
        self._modules: list[ModuleType] = []  # of the plugin files in force
        with modules.collecting(self._modules):
            self._first = _parse(path, self._last_read) if path else Loaded()
        self._tried = _own_plugins(self._last_read) if path else set()  # safe to import again
        self._enforce(self._first, ProtectionIndex(cluster, self._first.policy))

    def source(self) -> bytes | None:
        """Return the text that was last tried: within a listener, that of the policy in force."""
        return next((each for each in self._last_tried[:1] if isinstance(each, bytes)), None)

    @property
    def is_shadow(self) -> bool:
        return self.loaded.policy.preemption.mode == "shadow"

    async def warm_up(self) -> None:
        """Call the first policy's plugins once, after our own kernels are compiled. Raises InputError."""
        require_thread_safety()
        sample = sample_of(self._cluster)
        warm = partial(_warm, self._path, self._watched(self._first.policy), sample, ())
        warming = _in_background(warm)
        while not (await asyncio.wait([warming], timeout=LOOK_EVERY))[0]:
            if self._hangs and self._hangs.give_up(LOAD_TIMEOUT):  # there is no last good policy to keep
                warming = _in_background(warm)
        self.is_warm = warming.result() or bool(sample.nodes)

    async def warm_on_cluster(self) -> None:
        """Once the cache is filled, warm up the plugins that failed without real nodes."""
        try:
            if not self.is_warm:
                await self.warm_up()
        except InputError as error:
            log.error("%s", printable(str(error)))
        self.is_warm = True

    async def poll(self) -> None:
        """Reload the policy if it has changed. Reading by path also sees a ConfigMap's symlink swap."""
        if self._path is None:
            return
        before, self._last_read = self._last_read, await asyncio.to_thread(_contents, self._path)
        # Half of a file can be a valid policy that protects less, so wait until two reads agree.
        if self._last_read != before or self._last_read == self._last_tried:
            return
        self._last_tried, made = self._last_read, list[ModuleType]()
        try:
            with _giving_way():
                loaded = await self._load(self._path, self._last_read, made)
        except Exception as error:  # whatever the cause, the edit is not in force and must not seem to be
            self.is_current, self.failures = False, self.failures + 1
            cause, is_ours = printable(str(error)), not isinstance(error, InputError)
            log.error("keeping policy %s: %s", self.loaded.digest, cause, exc_info=error if is_ours else None)
            self._release_later(made)
            return
        protections = ProtectionIndex(self._cluster, loaded.policy)
        await _catch_up(protections)  # or the next request would have to judge every pod
        self._enforce(loaded, protections)
        self._release_later(self._modules)
        self._modules = made
        self._tried = _own_plugins(self._last_tried)
        for listener in self.listeners:
            listener()

    def _hang_guard(self, policy: Policy) -> Guard:
        return self._hangs.guard(policy) if self._hangs else unguarded

    def _watched(self, policy: Policy) -> Policy:
        return policy.guarded(self._hang_guard(policy))

    def _release_later(self, unused: list[ModuleType]) -> None:
        if self._hangs:
            self._hangs.keep_only(self.loaded.policy)
        if unused:
            loop = asyncio.get_running_loop()
            loop.call_later(RELEASE_AFTER, lambda: modules.release(unused, self._modules))

    async def _load(self, path: Path, contents: Contents, made: list[ModuleType]) -> Loaded:
        """Load in a thread: a plugin that hangs must not hold up the next edit, which may protect a pod."""
        sample, in_force = sample_of(self._cluster), self.loaded.policy.plugins()

        untried = _own_plugins(contents) - self._tried
        given_up = threading.Event()

        def load() -> Loaded:
            with naming(path):
                for name, _ in sorted(untried):
                    try_importing(name, path.parent, given_up)
            with modules.collecting(made):
                loaded = _parse(path, contents)
                _warm(path, self._watched(loaded.policy), sample, in_force)
            return loaded

        loading = _in_background(load)
        try:
            for _ in range(math.ceil(LOAD_TIMEOUT / LOOK_EVERY)):
                if (await asyncio.wait([loading], timeout=LOOK_EVERY))[0]:
                    return loading.result()
                if await asyncio.to_thread(_contents, path) != contents:
                    self._last_tried = ()
                    raise InputError(f"{path}: edited again while its plugins were loading")
        finally:
            given_up.set()
            if loading.cancel() and self._hangs:
                self._hangs.abandon()
        raise InputError(f"{path}: its plugins did not load in {LOAD_TIMEOUT} s; only a restart stops them")

    async def judge_ahead(self) -> None:
        """Keep the protection index current, so that a request finds little to do."""
        await _catch_up(self.protections)

    def _enforce(self, loaded: Loaded, protections: ProtectionIndex) -> None:
        self.is_warm = True  # false while the plugins wait for a warm-up on real nodes
        policy = protections.policy = self.guard.watching(loaded.policy, self._hang_guard(loaded.policy))
        self.loaded, self.protections, self.is_current = loaded._replace(policy=policy), protections, True
        log.info(
            "using policy %s: mode %s, rules: %d, scorers: %s, cost: %s",
            loaded.digest,
            policy.preemption.mode,
            len(policy.preemption.protect),
            ", ".join(scorer.name for scorer in policy.scoring),
            policy.preemption.cost.name,
        )
        if policy.filters:
            names = ", ".join(each.name for each in policy.filters)
            log.info("filters, which hold only under the offload profile: %s", names)
        for warning in file.warnings(policy):
            log.warning("%s", warning)


@contextmanager
def _giving_way() -> Iterator[None]:
    """Make threads hand over the GIL sooner. By default a compile holds it for 5 ms at each turn."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_INTERVAL)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


async def _catch_up(protections: ProtectionIndex) -> None:
    while not protections.catch_up(PODS_PER_TURN):  # noqa: ASYNC110 (it works, and does not wait)
        await asyncio.sleep(0)


def _parse(path: Path | None, contents: Contents) -> Loaded:
    """Parse the policy file's bytes. Without a path, no plugin is imported."""
    with naming(path or Path()):
        if isinstance(contents[0], str):
            raise InputError(contents[0])
        return file.parse(contents[0], path and path.parent)


def _warm(path: Path | None, policy: Policy, sample: Sample, in_force: Collection[Choice]) -> bool:
    """Warm up the plugins, and return whether every one answered."""
    with naming(path or Path()):
        warnings = warm_up(policy, sample, in_force)
    for warning in warnings:
        log.warning("%s", printable(warning))
    return not warnings


def _in_background(work: Callable[[], T]) -> asyncio.Future[T]:
    """Like `asyncio.to_thread`, but work that never ends neither uses up a worker nor blocks the exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(future)


def _contents(path: Path) -> Contents:
    policy = _content(path)
    plugins = (file_of(name, path.parent) for name in _plugin_names(policy))
    return policy, *(_content(each) for each in plugins if each)


def _own_plugins(contents: Contents) -> set[tuple[str, int]]:
    """Return the name of each plugin that is not built in, with a hash of the plugin files."""
    names = _plugin_names(contents[0])
    return {(name, hash(contents[1:])) for name in names if not built_in_name(name)}


def _content(path: Path) -> bytes | str:
    try:
        return read_bounded(path)
    except OSError as error:
        return str(error.strerror)


@lru_cache(maxsize=1)
def _plugin_names(policy: bytes | str) -> tuple[str, ...]:
    try:
        return tuple(plugin.name for plugin in _parse(None, (policy,)).policy.plugins())
    except InputError:
        return ()  # loading it will say why
