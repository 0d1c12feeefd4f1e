"""Getting out of a plugin that never returns, and not calling it again.

A signal interrupts Python code and system calls. Compiled code keeps the GIL, so only faulthandler's thread
can act: it writes a traceback to a file and ends the process. The next process finds that file.
"""

import faulthandler
import logging
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import NamedTuple, TextIO

from extender.policy.model import Policy
from extender.policy.plugins.choice import Choice, Guard, PluginError
from extender.policy.plugins.finding import built_in_name
from scoring.arrays import Floats
from scoring.jit import is_compiling
from scoring.plugins.api import Kind

log = logging.getLogger(__name__)

# Seconds.
INTERRUPT_AFTER = 3  # the request can then still be answered within the scheduler's 5
EXIT_AFTER = 8  # without a turn of the event loop; a SIGTERM waits no longer than this


def state_folder() -> Path:
    root = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    return Path(os.path.expanduser(root), "kube-reprieve", "hung")  # noqa: PTH111 (a user may have no home)


class _Interrupt(BaseException):
    """Not an Exception, which a plugin's retry loop would catch."""


class _Mark:
    """The file that says whether one version of a plugin has hung. Until then it is empty."""

    def __init__(self, path: Path, title: str) -> None:
        self.path, self.title, self.has_hung = path, title, False
        self.file: TextIO | None = None
        try:
            self.has_hung = path.exists() and path.stat().st_size > 0
            path.parent.mkdir(parents=True, exist_ok=True)
            self.file = path.open("a")
        except OSError as error:
            log.warning("if %s hangs, the next process will not know: %s; set $XDG_STATE_HOME", title, error)

    def set(self, trace: str) -> None:
        self.has_hung = True
        if self.file:
            with suppress(OSError):
                print(trace, file=self.file, flush=True)

    def close(self) -> None:
        if file := self.file:
            self.file = None
            with suppress(OSError), file:
                if not self.path.stat().st_size:
                    self.path.unlink()


class _Call(NamedTuple):
    """A call that has yet to return."""

    mark: _Mark
    started: float  # monotonic


class Hangs:
    """Watches the calls to all plugins but the built-in ones. It takes SIGALRM for the whole process."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._marks: dict[str, _Mark] = {}  # by fingerprint
        self._calls: dict[int, _Call] = {}  # by thread, the newest last
        self._main, self._arming = threading.get_ident(), threading.RLock()
        signal.signal(signal.SIGALRM, self._interrupt)

    def guard(self, policy: Policy) -> Guard:
        """Return a guard for the policy's plugins. It raises PluginError for one that hangs, or has hung."""
        own = (each for each in policy.plugins() if not built_in_name(each.name))
        marks = {(each.kind, each.name): self._mark(each) for each in own}

        def guard(kind: Kind, name: str, call: Callable[[], Floats]) -> Floats:
            return self._watch(mark, call) if (mark := marks.get((kind, name))) else call()

        return guard

    def keep_only(self, policy: Policy) -> None:
        """Close the files of other plugins, unless they are still running."""
        kept = {each.fingerprint() for each in policy.plugins()}
        running = [each.mark for each in list(self._calls.values())]
        for key, mark in list(self._marks.items()):
            if key not in kept and mark not in running and not mark.has_hung:
                self._marks.pop(key).close()

    def give_up(self, seconds: float) -> bool:
        """Set aside each plugin whose warm-up has lasted this long. Return whether there was one."""
        stuck = [each for each in list(self._calls.values()) if time.monotonic() - each.started >= seconds]
        new = [each.mark for each in stuck if not each.mark.has_hung]
        for mark in new:
            mark.set(f"Its warm-up took over {seconds} s.")
        if new:
            self.abandon()
        return bool(new)

    def abandon(self) -> None:
        """Stop watching other threads. Were one to stay stuck, any later stall would end the process."""
        self._calls.clear()
        self._arm()

    async def beat(self) -> None:
        """The periodic task. While the event loop turns, a call in another thread may take its time."""
        if self._calls:
            self._arm()

    def _mark(self, plugin: Choice) -> _Mark:
        if (key := plugin.fingerprint()) not in self._marks:
            self._marks[key] = _Mark(self._folder / key, f"{plugin.kind} {plugin.name}")
        return self._marks[key]

    def _watch(self, mark: _Mark, call: Callable[[], Floats]) -> Floats:
        thread, cause = threading.get_ident(), None
        if not mark.has_hung:
            try:
                try:
                    self._calls[thread] = _Call(mark, time.monotonic())
                    self._arm()
                    return call()
                finally:
                    self._calls.pop(thread, None)
                    self._arm()
            except _Interrupt as error:
                mark.set("".join(traceback.format_exception(cause := error)))
        advice = f"To try it again, edit it, or delete {mark.path} and restart"
        raise PluginError(f"{mark.title} hung, and is set aside. {advice}") from cause

    def _arm(self) -> None:
        with self._arming:
            calls = list(self._calls.values())
            if threading.get_ident() == self._main:
                signal.setitimer(signal.ITIMER_REAL, INTERRUPT_AFTER * (self._main in self._calls))
            if calls:
                faulthandler.dump_traceback_later(
                    EXIT_AFTER, file=calls[-1].mark.file or sys.stderr, exit=True
                )
            else:
                faulthandler.cancel_dump_traceback_later()

    def _interrupt(self, _: int, frame: FrameType | None) -> None:
        if self._main not in self._calls:
            return
        if not is_compiling(frame):
            raise _Interrupt
        self._arm()  # a kernel that the warm-up did not reach is slow only once
