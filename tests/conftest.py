import pytest

import extender.server.routes  # noqa: F401 (it imports every kernel)
from scoring.jit import compile_kernels
from tests.fake_api import FakeApi, Live

pytest.register_assert_rewrite("tests.reference")


@pytest.fixture(scope="session", autouse=True)
def _kernels():
    """As in the server, so that any call that would compile fails the test that made it."""
    compile_kernels()


@pytest.fixture(scope="session", autouse=True)
def _state_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def policy_file(tmp_path):
    return tmp_path / "policy.yaml"


@pytest.fixture
async def live(aiohttp_server, tmp_path):
    fake = FakeApi()
    server = await aiohttp_server(fake.app())
    live = Live(fake, str(server.make_url("")), tmp_path / "kubeconfig")
    yield live
    await live.stop()
