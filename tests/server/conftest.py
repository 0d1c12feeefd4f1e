import pytest

from extender.server.app import Service
from tests.build import NOW


@pytest.fixture
def serve(aiohttp_client):
    async def serve(cluster, watcher=None, started=True):
        service = Service(cluster, watcher, clock=lambda: NOW)
        service.started = started
        return await aiohttp_client(service.app())

    return serve
