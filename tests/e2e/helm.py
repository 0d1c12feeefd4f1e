"""helm and kubectl, as an admin runs them."""

import json
import os
import subprocess

import yaml

from loadtests.rig.binaries import DEFAULT_VERSION, tool
from tests.build import DEPLOY

CHART = str(DEPLOY / "chart")
IMAGE = "--set=image.repository=registry.example/kube-reprieve"


def run(program, *arguments, kubeconfig=os.devnull):
    """Raises RuntimeError, with what the program said."""
    command = [tool(program), f"--kubeconfig={kubeconfig}", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    if done.returncode:
        raise RuntimeError(done.stderr or done.stdout)
    return done


def rendered(*options, version=DEFAULT_VERSION, chart=CHART):
    """The chart's objects by kind and name, with no cluster."""
    output = run("helm", "template", "reprieve", chart, IMAGE, f"--kube-version={version}", *options).stdout
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(output) if each}


class Release:
    """The chart in a namespace of the same name, which enforces the restricted Pod Security level."""

    def __init__(self, plane, name, folder):
        self.name, self._folder, self._admin = name, folder, plane.kubeconfig("admin")
        self._admin.chmod(0o600)  # or Helm 3 warns
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        plane.api.create({"kind": "Namespace", "metadata": {"name": name, "labels": labels}})

    def install(self, *options, chart=CHART):
        """Or upgrade. Returns all that helm printed."""
        done = self.helm("upgrade", "--install", self.name, chart, IMAGE, *options)
        return done.stdout + done.stderr

    def helm(self, *arguments):
        return run("helm", f"--namespace={self.name}", *arguments, kubeconfig=self._admin)

    def kubectl(self, *arguments):
        options = (f"--namespace={self.name}", f"--cache-dir={self._folder}/kubectl")
        return run("kubectl", *options, *arguments, kubeconfig=self._admin).stdout

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "--output=json"))

    def kubeconfig(self, service_account):
        """One that has only a token of that account."""
        config, path = yaml.safe_load(self._admin.read_text()), self._folder / f"{service_account}.kubeconfig"
        config["users"][0]["user"] = {"token": self.kubectl("create", "token", service_account).strip()}
        path.write_text(json.dumps(config))
        return path


def containers(objects):
    spec = objects["Deployment", "reprieve"]["spec"]["template"]["spec"]
    return {each["name"]: each for each in (*spec["initContainers"], *spec["containers"])}
