"""The Dockerfile's steps and command, run outside a container. A temporary folder stands for /opt."""

import json
import os
import shutil
import string
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
import requests

from loadtests.rig.processes import free_port, wait_for
from loadtests.rig.reprieve import Extender
from tests.build import DEPLOY

ANOTHER_CPU = """
import llvmlite.binding
llvmlite.binding.get_host_cpu_name = lambda: "nehalem"
"""


def base_path():
    """It finds a Python that the image's user can run, which one in root's home is not."""
    hidden = os.getuid() == 0 and any(not each.stat().st_mode & 1 for each in Path(sys.base_prefix).parents)
    return os.defpath if hidden else f"{sys.base_prefix}/bin:{os.defpath}"


def build(root):
    """Returns the last stage's environment, and its other instructions by name."""
    text = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "").replace("/opt/", f"{root}/")
    steps = [line.split(maxsplit=1) for line in text.splitlines() if line and not line.startswith("#")]
    context = {line[1:] for line in (DEPLOY.parent / ".dockerignore").read_text().split() if line[0] == "!"}
    environment, others = {}, {}
    for instruction, rest in steps:
        if instruction == "FROM":
            environment, others = {"PATH": base_path()}, {}
        elif instruction == "ENV":
            environment |= (each.split("=") for each in string.Template(rest).substitute(environment).split())
        elif instruction == "COPY" and rest.startswith("--from="):
            _, kept, _ = rest.split()
            for each in set(root.iterdir()) - {Path(kept)}:
                shutil.rmtree(each)
        elif instruction == "COPY":
            *sources, target = rest.split()
            assert set(sources) <= context
            Path(target).mkdir(parents=True, exist_ok=True)
            for source in (DEPLOY.parent / each for each in sources):
                shutil.copytree(source, target, dirs_exist_ok=True) if source.is_dir() else shutil.copy(
                    source, target
                )
        elif instruction == "RUN":
            # pip needs to know where its index is. Nothing of numba's may leak in.
            outer = {
                key: value for key, value in os.environ.items() if not key.startswith(("NUMBA", "PYTHON"))
            }
            subprocess.run(rest, shell=True, check=True, env=outer | environment, cwd=root, umask=0o022)
        else:
            others[instruction] = rest
    return environment, others


@pytest.fixture
def root():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


def test_it_serves_without_root_writing_or_compiling_on_another_cpu(root, tmp_path):
    environment, image = build(root)
    (root / "sitecustomize.py").write_text(ANOTHER_CPU)
    for path in root.rglob("*"):
        if not path.is_symlink():
            os.utime(path, (0, 0))  # a layer keeps whole seconds at best
            path.chmod(path.stat().st_mode & 0o555)
    root.chmod(0o555)
    user, group = map(int, image["USER"].split(":"))
    assert user
    identity = {"user": user, "group": group, "extra_groups": []} if os.getuid() == 0 else {}
    environment |= {"HOME": str(root), "PYTHONPATH": str(root)}
    environment |= {"NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1"}  # numba prints what it loads

    address, log = f"127.0.0.1:{free_port()}", tmp_path / "log"
    command = [*json.loads(image["ENTRYPOINT"]), *json.loads(image["CMD"]), "--sample", f"--listen={address}"]
    with (
        log.open("w") as output,
        subprocess.Popen(
            command, env=environment, cwd=root, stdout=output, stderr=output, **identity
        ) as process,
    ):

        def is_ready():
            assert process.poll() is None, log.read_text()
            with suppress(requests.ConnectionError):
                return Extender(f"http://{address}").is_ready()
            return False

        try:
            wait_for(is_ready, "the extender", 600)
        finally:
            process.terminate()
    assert process.returncode == 0
    assert "data loaded from" in log.read_text()
    assert "cannot" not in log.read_text()  # a kernel that was compiled could not be saved
