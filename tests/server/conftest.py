import pytest

from extender.runtime import periodic as chores
from extender.server.app import Service
from tests import build
from tests.build import NOW


class Clock:
    now = NOW

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def serve(aiohttp_client, policy_file, monkeypatch):
    monkeypatch.setattr(chores, "INTERVAL", 0.01)

    async def serve(cluster, watcher=None, started=True, clock=lambda: NOW, **policy):
        if not policy_file.exists():
            policy_file.write_text(build.policy(**policy))
        service = Service(cluster, watcher, policy_file, clock)
        service.started = started
        return await aiohttp_client(service.app())

    return serve
