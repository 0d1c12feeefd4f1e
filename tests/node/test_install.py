"""The image and the chart under a real kubelet, by the README's own commands."""

import itertools
import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from loadtests.rig.binaries import tool
from loadtests.rig.processes import wait_for
from tests import build
from tests.node.disk import PAUSE, RELEASES, REPOSITORY, ROOT, VERSION, released

SLOT = "example.com/slot"  # the node has two, so that it is full whatever the emulator's size
PATIENCE = 900  # seconds. The emulator is tens of times slower than a real node
README = (ROOT / "README.md").read_text()
POLICY = re.search(r"```yaml\n(.*?)```", README, re.DOTALL)[1]
ROLLED_OUT = f"kubectl -n kube-reprieve rollout status deployment/kube-reprieve --timeout={PATIENCE}s"


def from_readme(start):
    """The command that starts with these words, with its continuation lines."""
    command = re.search(rf"^ *({start}(?:.*\\\n)*.*)", README, re.MULTILINE)[1]
    return command.replace("REGISTRY/kube-reprieve", REPOSITORY)


class Admin:
    def __init__(self, plane, folder):
        self.api, self._folder, self._numbers = plane.api, folder, itertools.count()
        self.scheduler_name = None  # that of new pods. With none, they rely on the webhook
        programs = [Path(each).parent for each in (sys.executable, tool("helm"), tool("kubectl"))]
        path = os.pathsep.join(map(str, [*programs, os.environ["PATH"]]))
        self._environment = os.environ | {"PATH": path, "KUBECONFIG": str(plane.kubeconfig("admin"))}
        (folder / "deploy").symlink_to(ROOT / "deploy")

    def run(self, command, check=True):
        done = subprocess.run(
            command, shell=True, cwd=self._folder, env=self._environment, capture_output=True, text=True
        )
        assert not (check and done.returncode), f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout

    def write_policy(self, mode):
        (self._folder / "policy.yaml").write_text(POLICY.replace("mode: shadow", f"mode: {mode}"))

    def replicas(self):
        return {build.name_of(each): each for each in self.api.all("Pod", "metadata.namespace=kube-reprieve")}

    def restarts(self):
        """Of the sidecar, then the scheduler, in each pod."""
        keys = ("initContainerStatuses", "containerStatuses")
        return {
            name: [each["status"][key][0]["restartCount"] for key in keys]
            for name, each in self.replicas().items()
        }

    def leader(self):
        lease = json.loads(self.run("kubectl -n kube-reprieve get lease kube-reprieve -o json"))
        return lease["spec"].get("holderIdentity", "").partition("_")[0]

    def wait_for_doctor(self, mode):
        def is_well():
            time.sleep(5)
            print(said := self.run("reprieve doctor", check=False))
            return said.count(f"in {mode} mode") == 2 and "Errors: 0. Warnings: 0. Not checked: 0." in said

        wait_for(is_well, f"doctor to pass in {mode} mode", PATIENCE)

    def start(self, name, priority, namespace="default"):
        """Return once its container runs."""
        containers = [build.container(**{SLOT: "1"}) | {"image": PAUSE}]
        fields = {"namespace": namespace, "containers": containers, "schedulerName": self.scheduler_name}
        [pod] = self.api.create(build.pod(f"{name}-{next(self._numbers)}", priority=priority, **fields))
        assert pod["spec"]["schedulerName"] == "kube-reprieve"
        wait_for(lambda: self.api.get(pod)["status"]["phase"] == "Running", f"{name} to run", PATIENCE)
        return pod

    def victim(self, game):
        """Fill the node with a batch pod, and say which pod a preemptor takes. Stock takes the game."""
        batch = self.start("batch", 10)
        preemptor = self.start("urgent", 1000)
        gone = [name for name, pod in {"game": game, "batch": batch}.items() if not self.api.get(pod)]
        self.api.delete_each([batch, preemptor])
        return gone


@pytest.fixture
def admin(plane, tmp_path):
    admin = Admin(plane, tmp_path)
    plane.api.create(build.namespace("games"))
    plane.api.patch(build.node("n1"), {"status": {"capacity": {SLOT: "2"}}}, "/status")
    yield admin
    print(admin.run("kubectl get pods,events -A -o wide", check=False))
    print(admin.run("kubectl -n kube-reprieve logs -l kube-reprieve/sidecar --all-containers", check=False))
    admin.run("helm uninstall --no-hooks kube-reprieve -n kube-reprieve; kubectl delete pods -n games --all")
    wait_for(lambda: not admin.replicas(), "the chart's pods to go", PATIENCE)


def test_the_readmes_install_then_a_policy_edit_then_the_leaders_death(admin):
    admin.write_policy("shadow")
    admin.run(from_readme("helm install"))
    admin.run(ROLLED_OUT)
    admin.scheduler_name = "kube-reprieve"
    game = admin.start("game", 0, "games")  # doctor warns of a rule that matches no pod
    admin.wait_for_doctor("shadow")
    admin.scheduler_name = None
    assert admin.victim(game) == ["game"]
    shadow = from_readme("reprieve explain --shadow")
    wait_for(
        lambda: re.search(r"^games/Pod/game-0 +1 +games$", admin.run(shadow), re.MULTILINE), "the record"
    )

    game, before = admin.start("game", 0, "games"), admin.restarts()
    admin.write_policy("enforce")
    admin.run(from_readme("helm upgrade"))
    admin.wait_for_doctor("enforce")
    assert admin.victim(game) == ["batch"]
    assert admin.restarts() == before == {name: [0, 0] for name in before}

    # The kubelet restarts the leader's sidecar alone. Until its pod is seen to be unready, some calls to the
    # webhook fail, so these pods name the scheduler.
    admin.scheduler_name = "kube-reprieve"
    leader = admin.leader()
    admin.run(f"kubectl -n kube-reprieve exec {leader} -c reprieve -- sh -c 'kill 1'", check=False)
    wait_for(lambda: admin.restarts()[leader] == [1, 0], "the sidecar to be restarted", PATIENCE)
    assert admin.victim(game) == ["batch"]

    admin.run(f"kubectl -n kube-reprieve delete pod {leader} --force --grace-period=0")
    assert admin.victim(game) == ["batch"]
    assert admin.leader() in admin.replicas().keys() - {leader}
    admin.run(ROLLED_OUT)
    admin.wait_for_doctor("enforce")

    # The new pod has a certificate of its own. An uninstall gives a waiting pod to the default scheduler.
    admin.scheduler_name = None
    assert admin.victim(game) == ["batch"]
    [waiting] = admin.api.create(build.pod("waiting", cpu=1000))
    assert waiting["spec"]["schedulerName"] == "kube-reprieve"
    admin.run(f"helm uninstall kube-reprieve -n kube-reprieve --timeout {PATIENCE}s")
    assert admin.api.get(waiting)["spec"]["schedulerName"] == "default-scheduler"
    assert admin.api.get(game)["status"]["phase"] == "Running"
    admin.api.delete(waiting)


@pytest.mark.parametrize("commit", RELEASES)
def test_protection_holds_throughout_a_rolling_upgrade_from_a_release(admin, commit):
    admin.scheduler_name = "kube-reprieve"  # those charts had no webhook
    admin.write_policy("enforce")
    install = from_readme("helm install").replace("deploy/chart", str(released(commit) / "deploy/chart"))
    admin.run(f"{install} --set-string image.tag={commit}")
    admin.run(ROLLED_OUT)
    game, old = admin.start("game", 0, "games"), admin.replicas().keys()
    assert admin.victim(game) == ["batch"]

    # A user that the image does not know, as OpenShift would assign.
    options = f"--set image.tag={VERSION} --set podSecurityContext.runAsUser=1000660000"
    options += " --set routing.enabled=true"
    admin.run(f"helm upgrade kube-reprieve deploy/chart -n kube-reprieve --reuse-values {options}")
    with ThreadPoolExecutor(1) as pool:
        rollout = pool.submit(admin.run, ROLLED_OUT)
        while not rollout.done():
            assert admin.victim(game) == ["batch"]
    rollout.result()
    wait_for(lambda: old.isdisjoint(admin.replicas()), "the old pods to go", PATIENCE)
    assert admin.victim(game) == ["batch"]
    assert admin.run(f"kubectl -n kube-reprieve exec {admin.leader()} -c reprieve -- id -u") == "1000660000\n"
    admin.wait_for_doctor("enforce")
    admin.scheduler_name = None
    assert admin.victim(game) == ["batch"]
