"""Finding the control plane's programs and other tools, or installing them into .tools/."""

import fcntl
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

DEFAULT_VERSION = "1.34.3"
HELM_VERSION = "4.2.0"
PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager")
TOOLS = Path(__file__).parents[2] / ".tools"


def find_programs() -> dict[str, str]:
    """Each program's path. Those in KUBEBUILDER_ASSETS or PATH are used, unless K8S asks for others."""
    return {name: _at_hand(name) or tool(name) for name in PROGRAMS}


def tool(name: str) -> str:
    """The path of helm, kubectl, kubeadm, promtool or one of PROGRAMS."""
    if name == "promtool":
        found, installer = _at_hand(name) or _promtool_from_debian(), "apt-get"
    else:
        found, installer = _from_conda_forge(name) or _at_hand(name), "micromamba, mamba or conda"
    if not found:
        wanted = f"{name} {_asked()}" if name.startswith("kube") and _asked() else name
        raise FileNotFoundError(
            f"{wanted} is not in KUBEBUILDER_ASSETS or PATH, and there is no {installer} to install it with"
        )
    return found


def version() -> tuple[int, ...]:
    """Of the scheduler that the rig runs, such as (1, 34, 3)."""
    return tuple(map(int, _reported(find_programs()["kube-scheduler"]).split(".")))


def _asked() -> str | None:
    asked = os.environ.get("K8S", "").removeprefix("v")
    if asked and not re.fullmatch(r"\d+\.\d+\.\d+", asked):
        raise ValueError(f"K8S must be a whole version, such as {DEFAULT_VERSION}, and not {asked!r}")
    return asked or None


def _at_hand(name: str) -> str | None:
    path = os.pathsep.join(filter(None, map(os.environ.get, ("KUBEBUILDER_ASSETS", "PATH"))))
    found = shutil.which(name, path=path)
    if found and name.startswith("kube") and _asked() and _reported(found) != _asked():
        return None
    return found


@cache
def _reported(program: str) -> str:
    arguments = {"kubectl": ["version", "--client"], "kubeadm": ["version", "-o", "short"]}
    command = [program, *arguments.get(Path(program).name, ["--version"])]
    found = re.search(r"v(\d+\.\d+\.\d+)", subprocess.run(command, capture_output=True, text=True).stdout)
    return found[1] if found else ""


def _from_conda_forge(name: str) -> str | None:
    kubernetes = _asked() or DEFAULT_VERSION
    server = (f"kubernetes-{kubernetes}", f"kubernetes-server={kubernetes}", "etcd")
    folder, *packages = {
        **dict.fromkeys((*PROGRAMS, "kubeadm"), server),
        "kubectl": (f"kubectl-{kubernetes}", f"kubernetes-client={kubernetes}"),
        "helm": (f"helm-{HELM_VERSION}", f"kubernetes-helm={HELM_VERSION}"),
    }[name]
    with _locked(folder) as prefix:
        # A package's record is written after its files, so an interrupted install is done again.
        records = (f"conda-meta/{package.replace('=', '-')}-*.json" for package in packages)
        if not all(any(prefix.glob(record)) for record in records):
            installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
            if installer is None:
                return None
            shutil.rmtree(prefix, ignore_errors=True)
            options = ["--yes", "--quiet", f"--prefix={prefix}", "--override-channels", "-c", "conda-forge"]
            subprocess.run([installer, "create", *options, *packages], check=True)
    return str(prefix / "bin" / name)


def _promtool_from_debian() -> str | None:
    """conda-forge's prometheus has no promtool. This needs no root, and installs nothing system-wide."""
    with _locked("promtool") as program:
        if program.exists():
            return str(program)
        if not shutil.which("apt-get"):
            return None
        with tempfile.TemporaryDirectory(dir=TOOLS) as scratch:

            def run(*command: str) -> str:
                return subprocess.check_output(command, cwd=scratch, text=True)

            Path(scratch, "partial").mkdir()
            private = ("-qq", f"-oDir::State::Lists={scratch}", f"-oDir::Cache={scratch}")
            run("apt-get", *private, "update")
            # Newer releases give it a package of its own.
            separate = run("apt-cache", *private, "search", "--names-only", "^promtool$")
            run("apt-get", *private, "download", "promtool" if separate else "prometheus")
            run("dpkg-deb", "--extract", str(next(Path(scratch).glob("*.deb"))), "files")
            Path(scratch, "files/usr/bin/promtool").rename(program)
    return str(program)


@contextmanager
def _locked(name: str) -> Iterator[Path]:
    """A place in .tools/, once no other process is installing there."""
    TOOLS.mkdir(exist_ok=True)
    with (TOOLS / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield TOOLS / name
