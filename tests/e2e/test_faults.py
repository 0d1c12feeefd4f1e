"""Through each fault, no protected pod is evicted, preemption comes back, and the cache ends right.

Each test has a control plane of its own, and the scene is in siege.py.
"""

import pickle
import signal
import sys
from contextlib import ExitStack

import pytest

from extender.kube.kinds import KINDS, ON_DEMAND
from loadtests.rig import etcd
from loadtests.rig.control_plane import STOCK_CONFIG, ControlPlane
from loadtests.rig.processes import free_port, running, wait_for
from loadtests.rig.reprieve import Extender, scheduler_config
from tests import build
from tests.cache.contents import contents
from tests.e2e.api_proxy import proxying
from tests.e2e.siege import POLICY, Siege

ACCOUNT = {"kind": "ServiceAccount", "metadata": {"name": "reprieve", "namespace": "default"}}
BINDING = {
    "kind": "ClusterRoleBinding",
    "metadata": {"name": "reprieve"},
    "roleRef": {"kind": "ClusterRole", "name": "system:kube-scheduler"},
    "subjects": [{"kind": "ServiceAccount", **ACCOUNT["metadata"]}],
}
WATCHED = [kind for kind in KINDS if kind not in ON_DEMAND]
WATCHES = len(WATCHED) - 2  # that role may not watch StorageClasses, nor VolumeAttachments before 1.32
ELECTION = [
    "--leader-elect",
    "--leader-elect-lease-duration=10s",
    "--leader-elect-renew-deadline=8s",
    "--leader-elect-retry-period=1s",
]


class Rig(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.plane = folder, ControlPlane(folder)
        self.policy, self.token = folder / "policy.yaml", folder / "token"

    def control_plane(self, *flags):
        self.enter_context(self.plane.etcd())
        self.api_server = self.enter_context(self.plane.api_server(*flags))
        self.api, self.proxy = self.plane.api, self.enter_context(proxying(self.plane))
        self.api.create(ACCOUNT, BINDING)
        self.token.write_text(self.api.token(ACCOUNT) + "\n")
        self.policy.write_text(build.policy(**POLICY))
        self.siege = Siege(self.api)

    def extender(self, name="extender", port=0, proxied=False):
        kubeconfig, address = self.folder / f"{name}.kubeconfig", f"127.0.0.1:{port or free_port()}"
        url = self.proxy.url if proxied else ""
        self.plane.write_kubeconfig(kubeconfig, {"tokenFile": str(self.token)}, url)
        extender = Extender(f"http://{address}")
        extender.log, extender.cache = self.folder / f"{name}.log", self.folder / f"{name}.cache"
        command = [sys.executable, "-m", "tests.e2e.inspected", "serve", "--listen", address]
        command += ["--kubeconfig", str(kubeconfig), "--policy", str(self.policy), "--allow-anonymous"]
        environment = {"CACHE_FILE": str(extender.cache), "PYTHONPATH": str(build.DEPLOY.parent)}
        extender.process = self.enter_context(
            running(command, extender.log, extender.is_ready, **environment)
        )
        return extender

    def scheduler(self, extender, *flags, name="scheduler"):
        return self.enter_context(self.plane.scheduler(scheduler_config(extender.url), *flags, name=name))

    def begin(self, *api_flags, **options):
        self.control_plane(*api_flags)
        extender = self.extender(**options)
        self.scheduler(extender)
        self.enter_context(self.siege).wait_for_preemptions()
        return extender, self.siege

    def check_the_end(self, extender):
        wait_for(extender.is_ready, "the extender to be ready")
        self.siege.wait_for_preemptions()
        self.siege.stop()
        try:
            wait_for(lambda: cache_of(extender) == self.fresh_list(), "the cache", 30)
        except TimeoutError:
            assert cache_of(extender) == self.fresh_list()
        assert not self.siege.lost()
        assert "Traceback" not in extender.log.read_text()

    def fresh_list(self):
        return contents(build.cluster(*(raw for kind in WATCHED for raw in self.api.all(kind))))


def cache_of(extender):
    extender.cache.unlink(missing_ok=True)
    extender.process.send_signal(signal.SIGUSR1)
    wait_for(extender.cache.exists, "the cache to be saved")
    return pickle.loads(extender.cache.read_bytes())


def kill(*processes):
    for process in processes:
        process.kill()
        process.wait()


def wait_until_not_ready(extender):
    wait_for(lambda: extender.metric("reprieve_ready") == 0, "the extender to notice")


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path) as rig:
        yield rig
    for path in sorted(tmp_path.glob("*er*.log")):  # pytest shows this if the test failed
        lines = (line[:300] for line in path.read_text().splitlines())
        print(f"--- {path.name}", *list(lines)[-25:], sep="\n")


def test_stock_evicts_the_protected_pods_of_this_scene(rig):
    rig.control_plane()
    rig.enter_context(rig.plane.scheduler(STOCK_CONFIG))
    siege = rig.enter_context(rig.siege)
    wait_for(siege.lost, "a game to be evicted")
    assert all(name.startswith("game") for name in siege.lost())
    siege.change()
    # It is the scheduler's first choice whenever the others have left no room.
    rig.api.create(*(build.pod(f"filler-{name}", name, 4, 2000) for name in ("n1", "n2", "n3")))
    wait_for(lambda: "promoted" in siege.lost(), "the newly protected pod to be evicted")


def test_the_api_server_is_killed_and_restarted(rig):
    extender, siege = rig.begin()
    kill(rig.api_server)
    wait_until_not_ready(extender)
    siege.change_in_etcd(rig.plane.etcd_url)
    rig.enter_context(rig.plane.api_server())
    siege.wait_for_tries()
    rig.check_the_end(extender)


def test_etcd_is_compacted(rig):
    # With its cache, the API server would go on answering from a history of its own.
    extender, siege = rig.begin("--watch-cache=false", proxied=True)
    rig.proxy.refusing = 503
    rig.proxy.cut_watches()
    wait_until_not_ready(extender)
    siege.change()
    siege.wait_for_tries()
    etcd.compact(rig.plane.etcd_url)
    assert not rig.proxy.errors
    rig.proxy.refusing = None
    wait_for(lambda: len(rig.proxy.errors) >= WATCHES, "each watch to expire")
    assert all('"code":410' in event for event in rig.proxy.errors)
    rig.check_the_end(extender)
    assert "cannot follow Pod objects: ApiError('the API server answered 410" in extender.log.read_text()


def test_the_watches_go_silent(rig):
    extender, siege = rig.begin(proxied=True)
    rig.proxy.silence_watches()
    siege.change()
    siege.wait_for_tries()
    # It still believes in its cache, where the newly protected pod is the best victim.
    assert extender.is_ready()
    [stale] = (pod for pod in cache_of(extender)["records"]["Pod"].values() if pod.name == "promoted")
    assert not stale.labels
    wait_for(lambda: extender.metric("reprieve_mirror_age_seconds", kind="Pod") > 20, "the age to show")
    wait_for(lambda: extender.metric("reprieve_watch_errors_total") >= WATCHES, "it to give up on them")
    rig.check_the_end(extender)
    assert extender.metric("reprieve_mirror_age_seconds", kind="Pod") < 20


def test_the_api_server_answers_429(rig):
    extender, siege = rig.begin(proxied=True)
    rig.proxy.refusing = 429
    # First only the reads of victims, while the watches last.
    wait_for(
        lambda: extender.metric("reprieve_preemptions_total", outcome="victims-unconfirmed"), "a refusal"
    )
    rig.proxy.cut_watches()
    wait_until_not_ready(extender)
    siege.change()
    siege.wait_for_tries()
    assert extender.metric("reprieve_request_errors_total", verb="preempt")
    rig.proxy.refusing = None
    rig.check_the_end(extender)


def test_the_token_is_rotated(rig):
    extender, siege = rig.begin(proxied=True)
    rig.api.delete(ACCOUNT)
    rig.api.create(ACCOUNT)
    wait_for(lambda: 401 in rig.proxy.statuses, "the old token to be refused")
    rig.proxy.cut_watches()
    wait_until_not_ready(extender)
    siege.change()
    siege.wait_for_tries()
    rig.token.write_text(rig.api.token(ACCOUNT) + "\n")
    rig.check_the_end(extender)


def test_the_extender_is_killed(rig):
    port = free_port()
    extender, siege = rig.begin(port=port)
    kill(extender.process)
    siege.change()
    siege.wait_for_tries()
    rig.check_the_end(rig.extender("restarted", port))


def test_the_policy_is_broken(rig):
    extender, siege = rig.begin()
    good = rig.policy.read_text()
    for count, broken in enumerate((good[:-20], good.replace("protect", "protects"), ""), 1):
        rig.policy.write_text(broken)
        wait_for(lambda n=count: extender.metric("reprieve_policy_reload_errors_total") == n, "the error")
        if count == 1:
            siege.change()
        siege.wait_for_preemptions()
    rig.policy.write_text(good)
    wait_for(lambda: extender.metric("reprieve_policy_last_reload_successful"), "the mended policy")
    rig.check_the_end(extender)


def test_the_other_scheduler_and_sidecar_take_over(rig):
    rig.control_plane()
    first, second = rig.extender("first-extender"), rig.extender("second-extender")
    leader = rig.scheduler(first, *ELECTION, name="first-scheduler")
    siege = rig.enter_context(rig.siege)
    siege.wait_for_preemptions()
    rig.scheduler(second, *ELECTION, name="second-scheduler")
    siege.wait_for_preemptions()
    assert not second.decisions()
    kill(leader.process, first.process)
    siege.change()
    rig.check_the_end(second)
    assert second.metric("reprieve_spared_total", rule="games")
