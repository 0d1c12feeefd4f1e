"""A control plane in this network namespace, and one node in an emulated machine, joined by a tap."""

import json
import socket
from contextlib import ExitStack

import pytest

from loadtests.rig.control_plane import SERVICE_ADDRESS, STOCK_CONFIG, ControlPlane
from loadtests.rig.processes import running
from tests.node.disk import DISK, INITRD, KERNEL, PAUSE, run

NODE_ADDRESS, POD_RANGE = "10.0.0.2", "10.1.0.0/24"  # init.sh has the first too
CONTROLLERS = (
    *("deployment", "replicaset", "disruption", "resourcequota", "garbagecollector", "namespace"),
    *("serviceaccount", "root-ca-cert-publisher", "endpoint", "endpointslice", "job"),
)
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "cgroupDriver": "cgroupfs",
    "makeIPTablesUtilChains": False,
    # Only the API server can reach it.
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
}
BRIDGE = {
    "type": "bridge",
    "isDefaultGateway": True,
    "ipam": {"type": "host-local", "subnet": POD_RANGE},
}
CONTAINERD = f"""
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE}"
cni.bin_dir = "/usr/lib/cni"
"""


def set_up_network():
    # The kubelet's pods reach the API at its Service's address, so there is no need of kube-proxy.
    if any(name.startswith(("e", "w")) for _, name in socket.if_nameindex()):
        pytest.exit("These tests need a network namespace of their own. Run `make e2e-node`.", 2)
    for command in (
        "link set lo up",
        "tuntap add node mode tap",
        f"address add {SERVICE_ADDRESS}/24 dev node",
        "link set node up",
        f"route add {POD_RANGE} via {NODE_ADDRESS}",
    ):
        run("ip", *command.split())


def machine(plane):
    settings, disk = plane.folder / "settings", plane.folder / "settings.img"
    settings.mkdir()
    kubeconfig = plane.kubeconfig("admin").read_text().replace(str(plane.folder), "/settings")
    for name, text in {
        "ca.pem": (plane.folder / "ca.pem").read_text(),
        "kubeconfig": kubeconfig,
        "kubelet.json": json.dumps(KUBELET),
        "containerd.toml": CONTAINERD,
        "pods.conflist": json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [BRIDGE]}),
    }.items():
        (settings / name).write_text(text)
    run("mke2fs", "-q", "-t", "ext4", "-d", settings, disk, "4M")
    command = [
        *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-smp", "2", "-m", "6G", "-nodefaults"),
        *("-display", "none", "-serial", "file:/dev/stdout", "-no-reboot", "-snapshot"),
        *("-kernel", str(KERNEL), "-initrd", str(INITRD)),
        *("-append", "root=/dev/vda rw init=/init.sh console=ttyS0 net.ifnames=0 panic=-1 quiet"),
        *("-drive", f"file={DISK},format=raw,if=virtio", "-drive", f"file={disk},format=raw,if=virtio"),
        *("-nic", "tap,ifname=node,script=no,downscript=no,model=virtio-net-pci"),
    ]

    def is_ready():
        conditions = (each for node in plane.api.all("Node") for each in node["status"].get("conditions", ()))
        return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)

    return running(command, plane.folder / "node.log", is_ready)


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    set_up_network()
    plane = ControlPlane(tmp_path_factory.mktemp("plane"), for_kubelet=True)
    plane.kubeconfig("admin").chmod(0o600)  # or helm warns
    with ExitStack() as stack:
        stack.enter_context(plane.etcd())
        # With no kube-proxy, the API server reaches a webhook at its Service's endpoints.
        flags = "--kubelet-preferred-address-types=InternalIP", "--enable-aggregator-routing"
        stack.enter_context(plane.api_server(*flags))
        stack.enter_context(plane.controllers(*CONTROLLERS))
        stack.enter_context(plane.scheduler(STOCK_CONFIG))
        stack.enter_context(machine(plane))
        yield plane
