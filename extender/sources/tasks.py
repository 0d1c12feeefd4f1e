"""Work that goes on between requests."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial

log = logging.getLogger(__name__)

INTERVAL = 0.5  # seconds; half of the scheduler's shortest backoff, so a pod seldom waits on a periodic task

Work = Callable[[], Awaitable[None]]


class Tasks:
    """The server's periodic tasks, and those that a request leaves behind. All end when it stops."""

    def __init__(self) -> None:
        self.dead = ""  # the name of a vital task that failed, which only a restart brings back
        self.listeners: list[Callable[[Work], object]] = []  # each is given a periodic task before its turn
        self._periodic: list[tuple[Work, Callable[[], bool]]] = []
        self._running: set[asyncio.Task[object]] = set()

    def periodically(self, work: Work, when: Callable[[], bool] = lambda: True) -> None:
        self._periodic.append((work, when))

    def spawn(self, work: Coroutine[None, None, object], *, vital: bool = False) -> None:
        self._running.add(task := asyncio.create_task(work, name=getattr(work, "__qualname__", None)))
        task.add_done_callback(partial(self._ended, vital))

    def start(self) -> None:
        for work, when in self._periodic:
            self.spawn(self._repeat(work, when), vital=True)

    def stop(self) -> None:
        for task in self._running:
            task.cancel()

    async def finish_spawned(self) -> None:
        await asyncio.gather(*self._running)

    async def run_once(self) -> None:
        """In place of `start`: finish the spawned tasks, and give each periodic task one turn."""
        await self.finish_spawned()
        for work, when in self._periodic:
            if when():
                await work()

    def _ended(self, vital: bool, task: asyncio.Task[object]) -> None:
        self._running.discard(task)
        error = None if task.cancelled() else task.exception()
        # If `stop` did not cancel it, something that it awaited was cancelled.
        if error or (task.cancelled() and not task.cancelling()):
            log.error("%s died", task.get_name(), exc_info=error)
            if vital:
                self.dead = task.get_name()

    async def _repeat(self, work: Work, when: Callable[[], bool]) -> None:
        while True:
            await asyncio.sleep(INTERVAL)
            try:
                if when():
                    for listener in self.listeners:
                        listener(work)
                    await work()
            except Exception:  # a task that stopped for good would do so unseen
                log.exception("%s failed", work.__qualname__)
