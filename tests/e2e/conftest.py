import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from loadtests.rig.control_plane import ControlPlane


@pytest.fixture(scope="session")
def _control_plane():
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder)).started() as plane:
        yield plane


@pytest.fixture
def plane(_control_plane):
    yield _control_plane
    _control_plane.api.clear("Pod", "PodDisruptionBudget", "Node")
    for path in (_control_plane.folder / f"{name}.log" for name in ("extender", "scheduler")):
        if path.exists():  # pytest shows this if the test failed
            print(f"--- {path.name}\n{path.read_text()[-3000:]}")
            path.unlink()


@pytest.fixture
def start(plane):
    """Enter a context for the rest of the test."""
    with ExitStack() as stack:
        yield stack.enter_context
