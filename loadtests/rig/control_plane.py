"""etcd and kube-apiserver, and schedulers and extenders attached to them. Nodes are plain objects."""

import json
import secrets
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from subprocess import Popen
from typing import Any

import trustme

from loadtests.rig import reprieve
from loadtests.rig.binaries import find_programs, version
from loadtests.rig.etcd import preload
from loadtests.rig.kube_api import KubeApi
from loadtests.rig.processes import free_port, loopback_session, running
from loadtests.rig.servers import Server

STOCK_CONFIG = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}

SERVICE_ADDRESS = "10.0.0.1"  # the first of the service range
SCHEDULER = "system:kube-scheduler"
# By user. kube-reprieve has no rights until it is given some.
GROUPS = {"admin": "system:masters", SCHEDULER: "rig", "kube-reprieve": "rig"}


def synchronous_preemption() -> list[str]:
    """The scheduler's flags for deleting victims within the cycle, so that it cannot miss their going."""
    return ["--feature-gates=SchedulerAsyncPreemption=false"] * (version()[:2] >= (1, 32))


class ControlPlane:
    def __init__(self, folder: Path, *, for_kubelet: bool = False) -> None:
        """folder: for keys, data and logs.

        for_kubelet: pods get tokens, and the API is at its Service's address, which the caller must own.
        """
        self.folder, self._programs, self._for_kubelet = folder, find_programs(), for_kubelet
        self._host, self._port = (SERVICE_ADDRESS, 443) if for_kubelet else ("127.0.0.1", free_port())
        self.url, self.etcd_url = f"https://{self._host}:{self._port}", f"http://127.0.0.1:{free_port()}"
        # There is no kube-proxy. On loopback, a test can listen at a Service's own address.
        prefix = "10.0.0" if for_kubelet else f"127.{self._port // 256}.{self._port % 256}"
        self._service_range = f"{prefix}.0/24"
        tokens = {user: secrets.token_hex() for user in GROUPS}
        ca = folder / "ca.pem"

        authority = trustme.CA()
        authority.cert_pem.write_to_path(str(ca))
        certificate = authority.issue_cert(*{"127.0.0.1", self._host})
        certificate.cert_chain_pems[0].write_to_path(str(folder / "cert.pem"))
        certificate.private_key_pem.write_to_path(str(folder / "key.pem"))
        lines = (f"{token},{user},{user},{GROUPS[user]}\n" for user, token in tokens.items())
        (folder / "tokens.csv").write_text("".join(lines))
        self._tls = [f"--tls-cert-file={folder}/cert.pem", f"--tls-private-key-file={folder}/key.pem"]

        self.api = KubeApi(self.url, tokens["admin"], ca)
        for user, token in tokens.items():
            self.write_kubeconfig(self.kubeconfig(user), {"token": token})

    def kubeconfig(self, user: str) -> Path:
        return self.folder / f"{user.replace(':', '-')}.kubeconfig"

    def write_kubeconfig(self, path: Path, user: dict[str, str], url: str = "") -> None:
        """url: of something that stands in front of the API server."""
        cluster = {"server": url or self.url, "certificate-authority": str(self.folder / "ca.pem")}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "rig", "cluster": cluster}],
            "users": [{"name": "rig", "user": user}],
            "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": "rig"}}],
            "current-context": "rig",
        }
        path.write_text(json.dumps(kubeconfig))

    @contextmanager
    def started(
        self, contents: Iterable[dict[str, Any]] = (), **environment: str
    ) -> Iterator["ControlPlane"]:
        """environment: for the API server."""
        with self.etcd():
            preload(self.etcd_url, contents)
            with self.api_server(**environment):
                yield self

    def etcd(self) -> AbstractContextManager[object]:
        url, peer = self.etcd_url, f"http://127.0.0.1:{free_port()}"
        command = [
            self._programs["etcd"],
            f"--data-dir={self.folder}/etcd",
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
            f"--quota-backend-bytes={8 * 2**30}",
        ]
        return running(command, self.folder / "etcd.log", lambda: loopback_session().get(f"{url}/health").ok)

    def api_server(self, *flags: str, **environment: str) -> AbstractContextManager[Popen[bytes]]:
        command = [
            self._programs["kube-apiserver"],
            *self._tls,
            f"--etcd-servers={self.etcd_url}",
            f"--secure-port={self._port}",
            f"--bind-address={self._host}",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
            f"--token-auth-file={self.folder}/tokens.csv",
            f"--service-account-key-file={self.folder}/cert.pem",
            f"--service-account-signing-key-file={self.folder}/key.pem",
            "--service-account-issuer=kube-reprieve-rig",
            f"--service-cluster-ip-range={self._service_range}",
            "--disable-admission-plugins=TaintNodesByCondition,RuntimeClass,StorageObjectInUseProtection"
            + ",ServiceAccount" * (not self._for_kubelet),
            *flags,
        ]
        return running(command, self.folder / "apiserver.log", self.api.is_ready, **environment)

    def extender(
        self, *options: str, user: str = SCHEDULER, port: int = 0, anonymous: bool = True
    ) -> AbstractContextManager[reprieve.Extender]:
        kubeconfig = str(self.kubeconfig(user))
        log = self.folder / "extender.log"
        return reprieve.serve(log, "--kubeconfig", kubeconfig, *options, port=port, anonymous=anonymous)

    def controllers(self, *names: str) -> AbstractContextManager[object]:
        """kube-controller-manager, with only these controllers."""
        command = [
            self._programs["kube-controller-manager"],
            f"--kubeconfig={self.kubeconfig('admin')}",
            f"--controllers={','.join(names)}",
            f"--root-ca-file={self.folder}/ca.pem",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
            "--leader-elect=false",
            "--secure-port=0",
        ]
        return running(command, self.folder / "controller.log", lambda: True)

    @contextmanager
    def scheduler(self, config: dict[str, Any], *flags: str, name: str = "scheduler") -> Iterator[Server]:
        """name: of its files. Leader election is off, unless the flags turn it on."""
        # The default client limit would cap the scheduler at 50 pods a second.
        connection = {"kubeconfig": str(self.kubeconfig(SCHEDULER)), "qps": 5000, "burst": 5000}
        connection |= config.get("clientConnection", {})
        path, port = self.folder / f"{name}.json", free_port()
        path.write_text(
            json.dumps(config | {"clientConnection": connection, "leaderElection": {"leaderElect": False}})
        )
        command = [
            self._programs["kube-scheduler"],
            *self._tls,
            f"--config={path}",
            "--bind-address=127.0.0.1",
            f"--secure-port={port}",
            "--authorization-always-allow-paths=/metrics,/readyz,/healthz",
            # As docs/versions.md advises: with its queueing hints, 1.32 cannot be prompted to retry a pod.
            *["--feature-gates=SchedulerQueueingHints=false"] * (version()[:2] == (1, 32)),
            *flags,
        ]
        scheduler = Server(f"https://127.0.0.1:{port}", self.folder / "ca.pem")
        with running(command, self.folder / f"{name}.log", scheduler.is_ready) as scheduler.process:
            yield scheduler
