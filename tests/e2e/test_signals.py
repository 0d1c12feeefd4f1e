"""SIGTERM at each stage of a start, for a plain process and for PID 1, as in a container."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from loadtests.rig.processes import wait_for
from loadtests.rig.reprieve import COMMAND

AS_PID_1 = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child"]


def catches_sigterm(pid):
    [mask] = re.findall(r"SigCgt:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())
    return int(mask, 16) >> (signal.SIGTERM - 1) & 1


def child_of(pid):
    return subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True).stdout


@pytest.mark.parametrize("stage", ["importing", "reading", "compiling", "ready"])
@pytest.mark.parametrize("wrapper", [[], AS_PID_1], ids=["plain", "pid-1"])
def test_sigterm_is_a_clean_exit(stage, wrapper, tmp_path):
    if wrapper and (not shutil.which("unshare") or subprocess.run([*wrapper, "true"]).returncode):
        pytest.skip("this machine permits no PID namespace")
    log, pipe, cache = tmp_path / "log", tmp_path / "pipe", tmp_path / "cache"
    os.mkfifo(pipe)
    command = [*wrapper, *COMMAND, "serve", "--listen=127.0.0.1:0"]
    command.append(f"--snapshot={pipe}" if stage == "reading" else "--sample")
    environment = os.environ | ({"NUMBA_CACHE_DIR": str(cache)} if stage == "compiling" else {})
    with log.open("w") as output, subprocess.Popen(command, stderr=output, env=environment) as process:
        try:
            pid = int(wait_for(lambda: child_of(process.pid), "the fork")) if wrapper else process.pid
            if stage == "importing":
                wait_for(lambda: catches_sigterm(pid), "a handler")
                assert "numba" not in Path(f"/proc/{pid}/maps").read_text()
            elif stage == "reading":
                writer = os.open(pipe, os.O_WRONLY)  # it returns once the snapshot is being read
            elif stage == "compiling":
                wait_for(lambda: any(cache.rglob("*.nbc")), "the first kernel")
            else:
                wait_for(lambda: "ready, with" in log.read_text(), "it to be ready", 600)
            os.kill(pid, signal.SIGTERM)
            assert process.wait(600) == 0
        finally:
            process.kill()
    if stage == "reading":
        os.close(writer)
    if stage == "compiling":  # it did not wait for the rest
        assert not any(cache.rglob("search.*"))
    assert "Traceback" not in log.read_text()
    assert ("ready, with" in log.read_text()) == (stage == "ready")
