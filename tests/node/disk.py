"""Builds the emulated node's disk: Debian, containerd, the kubelet, and every image that its pods use."""

import os
import shutil
import ssl
import subprocess
import tomllib
from pathlib import Path

from loadtests.rig.binaries import TOOLS, find_programs, version

ROOT = Path(__file__).parents[2]
FOLDER = TOOLS / "node"
DISK, KERNEL, INITRD = FOLDER / "disk.img", FOLDER / "vmlinuz", FOLDER / "initrd.img"
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
RELEASES = sorted(each.parent.name for each in ROOT.glob("tests/released/*/chart"))
REPOSITORY, PAUSE = "registry.example/kube-reprieve", "registry.example/pause:1"
PYTHON = "docker.io/library/python:3.11-slim"
NEEDED = ("mmdebstrap", "buildah", "mke2fs", "qemu-system-x86_64", "ip", "unshare", "git")
NODE_PACKAGES = (
    "linux-image-cloud-amd64,kmod,mount,iproute2,iptables,busybox-static,"
    "containerd,runc,containernetworking-plugins"
)


def run(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **options)


def buildah(*arguments):
    """With a store of its own, so that the machine's images are left alone."""
    store = (f"--root={FOLDER}/store", f"--runroot={FOLDER}/run", "--storage-driver=vfs")
    run("buildah", *store, *arguments, env=os.environ | {"BUILDAH_ISOLATION": "chroot"})


def debian(name, packages):
    """A tar of Debian 12, whose Python is 3.11. It is made once."""
    if not (tar := FOLDER / f"{name}.tar").exists():
        run("mmdebstrap", "--variant=essential", f"--include={packages}", "bookworm", FOLDER / "new.tar")
        (FOLDER / "new.tar").rename(tar)
    return tar


def image(name, files, *settings):
    """files: by their paths in the image. A tar is unpacked."""
    buildah("from", "--name=new", "scratch")
    for target, source in files.items():
        buildah("add", "--quiet", "new", source, target)
    buildah("config", "--env=PATH=/usr/local/bin:/usr/bin:/bin", *settings, "new")
    buildah("commit", "--quiet", "--rm", "new", name)
    return name


def product(tag, source):
    name = f"{REPOSITORY}:{tag}"
    buildah("build", "--pull-never", f"--file={source}/deploy/Dockerfile", f"--tag={name}", source)
    return name


def released(commit):
    """The folder with that release's files."""
    if not (folder := FOLDER / commit).exists():
        run("git", "-C", ROOT, "archive", f"--output={folder}.tar", commit)
        shutil.unpack_archive(f"{folder}.tar", folder)
    return folder


def images(root):
    # No registry is asked, so the base image is Debian's Python. pip trusts what this machine trusts.
    trusted = Path(ssl.get_default_verify_paths().cafile).resolve()
    base = debian("python", "python3,python3-venv,libstdc++6")
    image(PYTHON, {"/": base, "/etc/pip-ca.pem": trusted}, "--env=PIP_CERT=/etc/pip-ca.pem")
    yield product(VERSION, ROOT)
    yield from (product(commit, released(commit)) for commit in RELEASES)
    yield image(PAUSE, {"/bin/sleep": root / "bin/busybox"}, '--entrypoint=["/bin/sleep", "1000000"]')
    scheduler = f"registry.k8s.io/kube-scheduler:v{'.'.join(map(str, version()))}"
    # conda-forge's build needs a C library.
    yield image(scheduler, {"/": base, "/usr/local/bin/kube-scheduler": find_programs()["kube-scheduler"]})


def import_images(root):
    """containerd unpacks them here, in namespaces of its own. In the emulator that takes minutes for each."""
    for number, name in enumerate(images(root)):
        buildah("push", "--quiet", name, f"docker-archive:{root}/tmp/{number}.tar:{name}")
    script = """
        mount -t proc proc /proc && mount -t tmpfs tmpfs /run
        printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]' > /run/import.toml
        containerd --config /run/import.toml --log-level error &
        for each in /tmp/*.tar; do ctr --connect-timeout 60s -n k8s.io images import $each; rm $each; done
        kill $! && wait
    """
    run("unshare", "--mount", "--net", "--pid", "--fork", "chroot", root, "sh", "-ec", script)


def main():
    if os.geteuid() or not all(map(shutil.which, NEEDED)):
        raise SystemExit(f"This needs root on Debian, and these programs: {', '.join(NEEDED)}")
    root = FOLDER / "root"
    for each in (root, FOLDER / "store", FOLDER / "run"):
        shutil.rmtree(each, ignore_errors=True)
    root.mkdir(parents=True)
    run("tar", "--extract", f"--file={debian('node', NODE_PACKAGES)}", f"--directory={root}")
    shutil.copy(Path(find_programs()["kube-scheduler"]).with_name("kubelet"), root / "usr/local/bin")
    shutil.copy(Path(__file__).with_name("init.sh"), root / "init.sh")
    import_images(root)
    for each in (KERNEL, INITRD):
        shutil.copy(root / each.name, each)
    DISK.unlink(missing_ok=True)
    run("mke2fs", "-q", "-t", "ext4", "-d", root, DISK, "8G")


if __name__ == "__main__":
    main()
