"""With no extra installed, a tool works or says which extra it needs. .ci/check-install has real installs."""

import subprocess
import sys

import pytest

from extender.tools.extras import MODULES
from tests.build import DEPLOY

ROOT = DEPLOY.parent


def without_extras(code, *arguments):
    """Python finds no module that is None in sys.modules."""
    script = f"import sys\nsys.modules.update(dict.fromkeys({MODULES['loadtest']}))\n{code}"
    return subprocess.run(
        [sys.executable, "-c", script, *arguments], cwd=ROOT, capture_output=True, text=True
    )


def reprieve(line):
    return without_extras("from extender.__main__ import main\nmain()", *line.split())


@pytest.mark.parametrize(
    ("line", "extra"),
    [
        ("simulate --nodes examples/nodes.csv --pods examples/pods.csv", "tools"),
        ("scheduler-config --merge tests/scheduler_config/admins.yaml", "tools"),
        ("loadtest --ramp", "tools"),
        ("loadtest", "loadtest"),
    ],
)
def test_a_command_names_its_extra_in_one_line(line, extra):
    done = reprieve(line)
    [message] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "")
    assert f"pip install '.[{extra}]' in a checkout" in message
    assert f"pip install 'kube-reprieve[{extra}] @ git+URL'" in message


@pytest.mark.parametrize(
    "line",
    [
        "audit --sample",
        "explain shop/checkout --sample",
        "loadtest --replay tests/released/921529d/saved/recording.gz",
        "scheduler-config",
    ],
)
def test_a_command_needs_no_extra(line):
    done = reprieve(line)
    assert done.returncode == 0, done.stderr


def test_the_python_api_imports_and_simulate_names_its_extra():
    code = """
import kube_reprieve.testing
try:
    kube_reprieve.simulate(nodes="examples/nodes.csv", pods="examples/pods.csv")
except ImportError as error:
    print(error)
"""
    done = without_extras(code)
    assert "pip install '.[tools]'" in done.stdout, done.stderr
