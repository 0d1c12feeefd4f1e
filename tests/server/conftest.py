import asyncio
from contextlib import asynccontextmanager

import pytest

from extender.server.routes import Routes
from extender.server.service import Service
from extender.sources import tasks
from extender.sources.clock import Clock
from tests import build
from tests.build import NOW
from tests.fake_api import until


class FakeClock(Clock):
    """It stands still until a test moves it, so a wait ends only with a change or with `advance`."""

    def __init__(self):
        self.elapsed, self.wall_step, self.waits = 0, 0, {}
        self._earlier_dates = set()

    def monotonic(self):
        return 1000 + self.elapsed

    def local(self):
        return NOW + self.elapsed + self.wall_step

    @asynccontextmanager
    async def timeout_at(self, when):
        async with asyncio.timeout(None) as timeout:
            self.waits[timeout] = when
            self.advance(0)
            try:
                yield
            finally:
                self.waits.pop(timeout, None)

    def observe(self, date, round_trip):
        """A reply that `advance` overtook has a round trip in real time, which leaves that step out."""
        if date not in self._earlier_dates - {int(NOW + self.elapsed)}:
            super().observe(date, round_trip)

    def advance(self, seconds):
        self._earlier_dates.add(int(NOW + self.elapsed))
        self.elapsed += seconds
        for timeout, when in list(self.waits.items()):
            if when <= self.monotonic():
                del self.waits[timeout]
                timeout.reschedule(0)

    async def waiting(self, call, count=1):
        """Start a call, and return its task once the server is waiting on this many deadlines."""
        task = asyncio.create_task(call)
        await until(lambda: len(self.waits) >= count or task.done())
        assert not task.done()
        return task

    async def after(self, seconds, call):
        """Return the answer of a call that has to wait, for which this much time passes."""
        task = await self.waiting(call)
        self.advance(seconds)
        return await task


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def live(live, clock):
    live.fake.now = lambda: NOW + clock.elapsed
    return live


@pytest.fixture
async def serve(aiohttp_client, policy_file, clock, monkeypatch):
    """With `periodic=False`, the periodic tasks run only when the test calls `client.turn()`."""
    monkeypatch.setattr(tasks, "INTERVAL", 0.01)
    services = []

    async def serve(cluster, watcher=None, started=True, periodic=True, **policy):
        if not policy_file.exists():
            policy_file.write_text(build.policy(**policy))
        services.append(service := Service(cluster, watcher, policy_file, clock))
        service.started = started
        if periodic:
            service.tasks.start()
        client = await aiohttp_client(Routes(service).app())
        client.service, client.turn = service, service.tasks.run_once
        return client

    yield serve
    for service in services:
        service.tasks.stop()
