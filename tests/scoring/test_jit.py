"""The compile cache, tried on a copy of the package in fresh processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import scoring
from scoring import jit
from scoring.fit import totals_by_node

# `domain_totals` takes NONE from another file.
SCRIPT = """
import numpy as np
from scoring.jit import compile_kernels
from scoring.topology import Placed, domain_totals
compile_kernels()
zero = np.zeros(1, np.int64)
[total] = domain_totals(Placed(zero, 1, zero, zero + 7), zero)
print(total, "loaded" if domain_totals.stats.cache_hits else "compiled")
"""
# Root can write anywhere, so the file system is made read-only from inside the process.
READ_ONLY = """
import errno, os, sys
def refuse(event, args):
    if event == "os.mkdir" or (event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)):
        raise OSError(errno.EROFS, "Read-only file system")
sys.addaudithook(refuse)
"""
COMPILING = {"NUMBA_DISABLE_JIT": "0"}


@pytest.fixture
def run(tmp_path):
    shutil.copytree(
        Path(scoring.__file__).parent, tmp_path / "scoring", ignore=shutil.ignore_patterns("__pycache__")
    )

    def run(prefix=""):
        env = os.environ | COMPILING | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(
            [sys.executable, "-B", "-c", prefix + SCRIPT], cwd=tmp_path, env=env, text=True
        ).strip()

    return run


def test_an_edit_to_any_source_file_discards_the_cache(run, tmp_path):
    assert [run(), run()] == ["7 compiled", "7 loaded"]
    path = tmp_path / "scoring" / "arrays.py"
    path.write_text(path.read_text().replace("NONE = -1", "NONE = 0"))
    assert run() == "0 compiled"


def test_a_read_only_file_system_works_cold_and_warm(run, tmp_path):
    assert run(READ_ONLY) == "7 compiled"
    assert not (tmp_path / "cache").exists()
    run()
    assert run(READ_ONLY) == "7 loaded"


def test_a_damaged_cache_is_passed_over(run, tmp_path):
    run()
    for path in (tmp_path / "cache").rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:40])
    assert run() == "7 compiled"


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")
def test_other_argument_types_raise_and_do_not_compile():
    with pytest.raises(TypeError, match="No matching definition"):
        totals_by_node(np.zeros((1, 1), np.int32), np.zeros(1, np.int64), 1)
    assert {len(kernel.signatures) for kernel in jit._kernels} == {1}


def test_the_server_compiles_every_kernel_but_the_simulators():
    root = Path(scoring.__file__).parents[1]
    files = (path for package in ("scoring", "extender") for path in (root / package).rglob("*.py"))
    sources = "".join(path.read_text() for path in files if path.name != "seeding.py")
    script = "import extender.server.lifecycle, scoring.jit; print(len(scoring.jit._kernels))"
    compiled = subprocess.check_output([sys.executable, "-c", script], env=os.environ | COMPILING)
    assert int(compiled) == sources.count("@kernel\n")


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="there is no compiled demo to compare with")
def test_the_demo_is_the_same_with_compilation_off(tmp_path):
    command = [sys.executable, "-m", "extender", "demo"]
    plain = os.environ | {"NUMBA_DISABLE_JIT": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert subprocess.check_output(command, env=plain) == subprocess.check_output(command)
    assert not list(tmp_path.iterdir())
