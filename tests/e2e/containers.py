"""Running a pod's containers as plain processes, from its spec, since there is no container engine.

Each container gets a folder in place of its /etc, and each port becomes a free one on loopback.
"""

import re
import shutil
import tempfile
import warnings
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml

from loadtests.rig import reprieve
from loadtests.rig.binaries import find_programs
from loadtests.rig.processes import free_port, loopback_session, running

VERBS, STATUS, WEBHOOK, SCHEDULER = 8888, 8889, 10250, 10259


def project(folder, files):
    """Write or replace a ConfigMap's files as the kubelet does: all at once, by swapping a link."""
    folder.mkdir(exist_ok=True)
    version, data = Path(tempfile.mkdtemp(prefix="..", dir=folder)), folder / "..data"
    old = data.resolve() if data.exists() else None
    for name, text in files.items():
        (version / name).write_bytes(text.encode())
    (folder / "..new").symlink_to(version.name)
    (folder / "..new").rename(data)
    for name in files:
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    if old:
        shutil.rmtree(old)


class Pod:
    def __init__(self, folder, spec, volumes, service_account=None, service_address=None):
        """volumes: each one's path, by name. service_account: a kubeconfig, for the mounted token.

        service_address: where its webhook listens, if it is to get its Service's calls.
        """
        self.webhook = (service_address, WEBHOOK) if service_address else ("127.0.0.1", free_port())
        self._folder, self._service_account = folder, service_account
        self._containers = {
            each["name"]: each for each in (*spec.get("initContainers", ()), *spec["containers"])
        }
        self.ports = {port: free_port() for port in (VERBS, STATUS, SCHEDULER)}
        self.processes, empty = {}, {each["name"] for each in spec["volumes"] if "emptyDir" in each}
        self.extender = reprieve.Extender(f"http://127.0.0.1:{self.ports[VERBS]}")
        self.status = reprieve.Extender(f"http://127.0.0.1:{self.ports[STATUS]}")
        for name, container in self._containers.items():
            for mount in container["volumeMounts"]:
                link = folder / name / mount["mountPath"].lstrip("/")
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(
                    volumes[mount["name"]] if mount["name"] not in empty else tempfile.mkdtemp(dir=folder)
                )

    @contextmanager
    def started(self):
        """Enter once both containers are ready."""
        # With no address of a cluster's own, the extender goes on to $KUBECONFIG.
        environment = {"KUBERNETES_SERVICE_HOST": "", "KUBECONFIG": str(self._service_account or "/dev/null")}
        commands = {
            "reprieve": [*reprieve.COMMAND, *self._arguments("reprieve")],
            "kube-scheduler": self._scheduler(),
        }
        with ExitStack() as stack:
            for name, command in commands.items():
                log = self._folder / f"{name}.log"
                ready = running(command, log, lambda name=name: self._is_ready(name), **environment)
                self.processes[name] = stack.enter_context(ready)
                stack.callback(lambda log=log: print(f"--- {log}\n{log.read_text()[-3000:]}"))
            yield self

    def log(self, container):
        return (self._folder / f"{container}.log").read_text()

    def probe(self, container, kind):
        """Whether it passes. A refused connection raises."""
        get = self._containers[container][kind]["httpGet"]
        # kubeadm names its ports from 1.34.
        named = {
            each.get("name"): each["containerPort"] for each in self._containers[container].get("ports", ())
        }
        port = self.ports[named.get(get["port"], get["port"])]
        url = f"{get.get('scheme', 'HTTP').lower()}://127.0.0.1:{port}{get['path']}"
        with warnings.catch_warnings(action="ignore"):  # the kubelet checks no certificate either
            return loopback_session().get(url, verify=False, timeout=30).ok

    def failing_probes(self):
        return [
            (name, key)
            for name, container in self._containers.items()
            for key in container
            if key.endswith("Probe") and not self.probe(name, key)
        ]

    def _is_ready(self, name):
        return self.probe(
            name, "readinessProbe" if "readinessProbe" in self._containers[name] else "startupProbe"
        )

    def _localized(self, container, text):
        text = text.replace("/etc/", f"{self._folder}/{container}/etc/")
        text = text.replace(f"=:{WEBHOOK}", "={}:{}".format(*self.webhook))
        address = rf"(127\.0\.0\.1)?:({VERBS}|{STATUS})\b"
        return re.sub(address, lambda found: f"127.0.0.1:{self.ports[int(found[2])]}", text)

    def _arguments(self, name):
        container = self._containers[name]
        return [self._localized(name, each) for each in (*container.get("command", ()), *container["args"])]

    def _scheduler(self):
        program, *flags = self._arguments("kube-scheduler")
        [path] = (each.removeprefix("--config=") for each in flags if each.startswith("--config="))
        config = yaml.safe_load(self._localized("kube-scheduler", Path(path).read_text()))
        if self._service_account:
            config.setdefault("clientConnection", {})["kubeconfig"] = str(self._service_account)
            flags += [
                f"--{use}-kubeconfig={self._service_account}" for use in ("authentication", "authorization")
            ]
        (self._folder / "scheduler.yaml").write_text(yaml.safe_dump(config))
        local = ["--bind-address=127.0.0.1", f"--secure-port={self.ports[SCHEDULER]}"]
        return [find_programs()[program], *flags, f"--config={self._folder}/scheduler.yaml", *local]
