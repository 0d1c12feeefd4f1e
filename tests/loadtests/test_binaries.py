"""With stand-ins for the programs and for the installer."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from loadtests.rig import binaries

INSTALLER = """
PATH=/usr/bin:/bin
echo "$@" >> "$(dirname "$0")/installs"
prefix=${4#--prefix=}
mkdir -p "$prefix/conda-meta"
sleep 0.1
cd "$prefix/conda-meta" && touch kubernetes-server-1.30.3-0.json etcd-3-0.json
"""


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def on_path(tmp_path, monkeypatch):
    """A PATH that has only a control plane of 1.33.4."""
    monkeypatch.setattr(binaries, "TOOLS", tmp_path / "tools")
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("K8S", "KUBEBUILDER_ASSETS"):
        monkeypatch.delenv(name, raising=False)
    for name in binaries.PROGRAMS:
        script(tmp_path / name, "echo Kubernetes v1.33.4")
    return tmp_path


@pytest.mark.parametrize("asked", ["", "1.33.4", "v1.33.4"])
def test_programs_on_the_path_are_used(on_path, monkeypatch, asked):
    monkeypatch.setenv("K8S", asked)
    assert {Path(each).parent for each in binaries.find_programs().values()} == {on_path}
    assert binaries.version() == (1, 33, 4)


def test_another_version_is_installed_once_however_many_ask(on_path, monkeypatch):
    monkeypatch.setenv("K8S", "1.30.3")
    script(on_path / "micromamba", INSTALLER)
    with ThreadPoolExecutor(3) as pool:
        found = set(pool.map(lambda _: binaries.find_programs()["kube-scheduler"], range(3)))
    assert found == {str(on_path / "tools/kubernetes-1.30.3/bin/kube-scheduler")}
    [install] = (on_path / "installs").read_text().splitlines()
    assert "kubernetes-server=1.30.3" in install


@pytest.mark.usefixtures("on_path")
@pytest.mark.parametrize(
    ("asked", "cause"), [("1.30.3", "kube-apiserver 1.30.3 is not in"), ("1.30", "a whole version")]
)
def test_no_other_version_is_run_in_place_of_the_one_asked_for(monkeypatch, asked, cause):
    monkeypatch.setenv("K8S", asked)
    with pytest.raises((FileNotFoundError, ValueError), match=cause):
        binaries.find_programs()
