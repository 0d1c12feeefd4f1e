import pytest

from extender.server.app import Service
from tests.build import NOW


@pytest.fixture
def serve(aiohttp_client):
    async def serve(cluster, watcher=None, started=True, policy=None, clock=lambda: NOW):
        service = Service(cluster, watcher, policy, clock)
        service.started = started
        return await aiohttp_client(service.app())

    return serve
