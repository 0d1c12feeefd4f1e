"""Plugins and the simulator, with the real scheduler as the judge."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from loadtests import fidelity
from loadtests.openb_trace import read_objects
from loadtests.rig.binaries import find_programs
from loadtests.rig.control_plane import ControlPlane
from loadtests.rig.processes import free_port, wait_for
from loadtests.rig.reprieve import Extender, scheduler_config
from tests import build, tutorial
from tests.build import GPU, node, pod
from tests.e2e.support import place


@contextmanager
def shell(script, folder, **environment):
    """With all that it starts, which is stopped afterwards."""
    programs = (Path(sys.executable).parent, Path(find_programs()["kube-scheduler"]).parent)
    environment["PATH"] = os.pathsep.join([*map(str, programs), os.environ["PATH"]])
    options = {"cwd": folder, "env": os.environ | environment, "start_new_session": True}
    with subprocess.Popen(["bash", "-ec", script], **options) as process:
        try:
            yield
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def test_the_tutorials_file_serves_the_real_scheduler_and_is_swapped(plane, start, tmp_path):
    # The in-tree scorers would take the emptier node, whose GPUs need all of its cores.
    plane.api.create(node("gpus", 40, resources={GPU: "8"}), node("plain", 8))
    tutorial.save_files(tmp_path)
    address = f"127.0.0.1:{free_port()}"
    script = tutorial.blocks("sh")[-1].replace("reprieve serve", f"reprieve serve --listen {address}")
    script = script.replace("scheduler-config", f"scheduler-config --url http://{address}")
    start(shell(script, tmp_path, KUBECONFIG=str(plane.kubeconfig("admin"))))
    extender = Extender(f"http://{address}")

    def is_ready():
        try:
            return extender.is_ready()
        except OSError:
            return False

    def placed(name):
        return place(plane.api, pod(name, cpu=1, schedulerName="research"))

    wait_for(is_ready, "the extender", 300)
    assert [placed(f"first-{i}") for i in range(4)] == ["plain"] * 4

    scorer = tmp_path / "keep_cores.py"
    scorer.write_text(re.sub("return .*", "return gpus", scorer.read_text()))
    probe = {"Pod": pod("probe", cpu=1), "NodeNames": ["gpus", "plain"]}
    wait_for(lambda: extender.call("prioritize", **probe)[0]["Score"] == 10, "the swap")
    assert [placed(f"second-{i}") for i in range(3)] == ["gpus"] * 3

    scorer.write_text(re.sub("return .*", "return 1 / 0", scorer.read_text()))
    wait_for(lambda: extender.call("prioritize", **probe)[0]["Score"] == 0, "the broken scorer")
    errors = extender.metric("reprieve_plugin_errors_total", plugin="keep_cores.py")
    placed("third")
    assert extender.metric("reprieve_plugin_errors_total", plugin="keep_cores.py") == errors + 1


@pytest.mark.parametrize("profile", ["score", "offload"])
def test_bin_pack_packs_a_burst(plane, start, policy_file, profile):
    plane.api.create(*(node(f"n{i}") for i in range(40)), *(pod(f"p{i}", cpu=1) for i in range(40)))
    policy_file.write_text(build.policy([{"name": "bin-pack"}]))
    extender = start(plane.extender("--policy", str(policy_file)))
    start(plane.scheduler(scheduler_config(extender.url, "--profile", profile, "--scorers-only")))
    used = {plane.api.wait_until_bound(pod(f"p{i}")) for i in range(40)}
    assert len(used) <= (10 if profile == "offload" else 14)  # under score, a slow binding costs some


def test_the_filter_in_the_docs_holds_in_placement_and_in_preemption(plane, wire_up, tmp_path):
    manual = (build.DEPLOY.parent / "docs" / "plugins.md").read_text()
    (tmp_path / "gpu_nodes.py").write_text(re.search("## Filters.*?```python(.*?)```", manual, re.DOTALL)[1])
    # Stock would put the first pod on the empty GPU node, and evict the notebook for the second.
    nodes = [node(name, resources={GPU: "8"}) for name in ("idle", "in-use")] + [node("plain")]
    running = [pod("notebook", "in-use", 4), pod("batch", "plain", 3, 10)]
    wire_up([*nodes, *running], "--profile", "offload", filters=[{"name": "gpu_nodes.py"}])
    assert place(plane.api, pod("web", cpu=1, priority=1000)) == "plain"
    assert place(plane.api, pod("urgent", cpu=3, priority=1000)) == "plain"
    assert place(plane.api, pod("training", cpu=1, requests={GPU: "1"})) == "idle"
    assert sorted(map(build.name_of, plane.api.all("Pod"))) == ["notebook", "training", "urgent", "web"]


def test_work_lost_takes_two_notebooks_before_a_training_job(plane, wire_up):
    def gpus(count):
        return {"requests": {GPU: str(count)}}

    running = [pod("job", "large", **gpus(8)), *(pod(f"notebook-{i}", "small", **gpus(1)) for i in range(2))]
    nodes = node("large", resources={GPU: "8"}), node("small", resources={GPU: "2"})
    wire_up([*nodes, *running], cost={"name": "work-lost"})
    assert place(plane.api, pod("urgent", priority=1000, **gpus(2))) == "small"
    assert sorted(map(build.name_of, plane.api.all("Pod"))) == ["job", "urgent"]


@pytest.mark.parametrize(("scorer", "pods", "gpus"), [("least-allocated", 60, 60), ("bin-pack", 65, 80)])
def test_the_simulator_agrees_with_the_real_scheduler(tmp_path, scorer, pods, gpus):
    """Small pods fill three quarters of the cluster, and then large ones want whole nodes."""
    files = tmp_path / "nodes.csv", tmp_path / "pods.csv"
    files[0].write_text("sn,cpu_milli,memory_mib,gpu\n" + "".join(f"n{i},8,8,4\n" for i in range(20)))
    rows = (f"p{i},1,1,{1 if i < 60 else 4}\n" for i in range(70))
    files[1].write_text("name,cpu_milli,memory_mib,num_gpu\n" + "".join(rows))
    with ControlPlane(tmp_path).started(fidelity.stored(*read_objects(*files, prioritised=False))) as plane:
        real = fidelity.scheduled(plane, scorer)
    assert fidelity.simulated(*files, scorer)[:2] == (pods, gpus)
    # One binding that is slow to show can start a node too many.
    assert (real.pods, real.gpus) in [(pods, gpus), (pods - 1, gpus - 4)]
