"""Finding the control plane's programs, or installing them from conda-forge."""

import os
import shutil
import subprocess
from pathlib import Path

VERSION = "1.34.3"
PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager")
INSTALLED = Path(__file__).parents[2] / ".tools" / f"kubernetes-{VERSION}"


def find_programs() -> dict[str, str]:
    """Each program's path: from KUBEBUILDER_ASSETS, PATH or our own install, in that order."""
    folders = (os.environ.get("KUBEBUILDER_ASSETS"), os.environ.get("PATH"), str(INSTALLED / "bin"))
    path = os.pathsep.join(filter(None, folders))
    if missing := [name for name in PROGRAMS if not shutil.which(name, path=path)]:
        installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
        if installer is None:
            raise FileNotFoundError(
                f"{', '.join(missing)} not found in KUBEBUILDER_ASSETS or PATH, "
                "and there is no micromamba, mamba or conda to install them with"
            )
        options = ["--yes", "--quiet", "--prefix", str(INSTALLED), "--override-channels", "-c", "conda-forge"]
        subprocess.run([installer, "create", *options, f"kubernetes-server={VERSION}", "etcd"], check=True)
    return {name: shutil.which(name, path=path) or name for name in PROGRAMS}
