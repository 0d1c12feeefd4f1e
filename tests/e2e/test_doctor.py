"""`doctor` and `explain` with only a kubeconfig. The API server is real; the kubelet is a stand-in."""

import json
import re
import socket
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest
import trustme
import yaml
from typer.testing import CliRunner

from extender.cli import app, options
from loadtests.rig import reprieve
from loadtests.rig.processes import free_port, running, wait_for
from loadtests.rig.servers import Server
from tests import build
from tests.build import namespace, node, offer, pod
from tests.e2e.helm import Release
from tests.e2e.kubelet import kubelet
from tests.e2e.support import stand_in

HOME, LEASE = "reprieve", "reprieve/second"
GAMES = {"protect": [{"name": "games", "namespaces": ["games"]}]}
CONFIG_MAPS, LEASES = (
    f"api/v1/namespaces/{HOME}/configmaps",
    f"apis/coordination.k8s.io/v1/namespaces/{HOME}/leases",
)
BINDINGS = [
    {
        "kind": "ClusterRoleBinding",
        "metadata": {"name": f"sidecar-{i}"},
        "roleRef": {"kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": "sidecar", "namespace": HOME}],
    }
    for i, role in enumerate(("system:kube-scheduler", "system:volume-scheduler", "any-lease"))
]
ANY_LEASE = {
    "kind": "ClusterRole",
    "metadata": {"name": "any-lease"},
    "rules": [{"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["*"]}],
}


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def replica(name, *args, lease=LEASE, home=HOME, phase="Running", annotations=None, **spec):
    def container(name, volume, *args):
        mounts = [{"name": volume, "mountPath": f"/etc/{volume}"}]
        return {"name": name, "image": "none", "args": args, "volumeMounts": mounts}

    spec = {
        "on": "control",
        "serviceAccountName": "sidecar",
        "containers": [
            container("kube-scheduler", "scheduler", "--config=/etc/scheduler/scheduler.yaml"),
            container("reprieve", "policy", "serve", "--policy", "/etc/policy/policy.yaml", *args),
        ],
        "volumes": [{"name": each, "configMap": {"name": each}} for each in ("scheduler", "policy")],
        **spec,
    }
    marks = {"kube-reprieve/lease": lease, **(annotations or {})}
    labels = {"kube-reprieve/sidecar": "true"}
    return pod(name, namespace=home, labels=labels, annotations=marks, status={"phase": phase}, **spec)


class Site:
    """A cluster with a second scheduler's objects in it, and an admin's laptop."""

    def __init__(self, plane, start, policy_file):
        self.plane, self.api, self.start, self.policy_file = plane, plane.api, start, policy_file
        self.kubelet = start(kubelet())
        self.api.create(
            namespace(HOME), namespace("games"), ANY_LEASE, *BINDINGS, self.kubelet.node("control", cpu=0)
        )
        self.api.create(
            node("n1"),
            pod("game", "n1", 2, namespace="games"),
            pod("batch", "n1", 2, 10, schedulerName="second"),
        )
        self.config = run("scheduler-config", "--scheduler-name", "second").stdout
        self.store("scheduler", self.config)
        self.store("policy", build.policy(**GAMES))
        policy_file.write_text(build.policy(**GAMES))

    def put(self, collection, name, **fields):
        self.api._send("DELETE", f"{collection}/{name}", tolerate=(404,))
        self.api._send("POST", collection, json={"metadata": {"name": name}, **fields})

    def store(self, name, text, **others):
        self.put(CONFIG_MAPS, name, data={f"{name}.yaml": text, **others})

    def elect(self, host, ago=0, lease=LEASE):
        renewed = (datetime.now(UTC) - timedelta(seconds=ago)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {"holderIdentity": f"{host}_0000", "renewTime": renewed, "leaseDurationSeconds": 3600}
        home, name = lease.split("/")
        self.put(LEASES.replace(HOME, home), name, spec=spec)

    def serve(self, *names):
        port = free_port()
        self.kubelet.ports |= {(name, 8888): port for name in names}
        return self.start(
            self.plane.extender("--policy", str(self.policy_file), user="kube-reprieve", port=port)
        )

    def run(self, *arguments, user="admin"):
        return run(*arguments, "--kubeconfig", self.plane.kubeconfig(user))

    def doctor(self, *arguments, user="admin"):
        """The exit status, and each finding that is not ok as one line."""
        result = self.run("doctor", "-o", "json", *arguments, user=user)
        found = json.loads(result.stdout)["findings"]
        assert len({each["check"] for each in found}) == 10  # none is left out in silence
        assert all(each["fix"] for each in found if each["result"] != "ok")
        return result.exit_code, [
            "{result} {check}: {message}".format(**each) for each in found if each["result"] != "ok"
        ]

    def expect(self, status, *starts, arguments=(), user="admin"):
        actual, lines = self.doctor(*arguments, user=user)
        assert len(lines) == len(starts), lines
        for line, start in zip(lines, starts, strict=True):
            assert line.startswith(start)
        assert actual == status
        return lines


@pytest.fixture
def site(plane, start, policy_file):
    yield Site(plane, start, policy_file)
    plane.api.delete_each([ANY_LEASE, *BINDINGS])
    for collection in (CONFIG_MAPS, LEASES):
        plane.api._send("DELETE", collection)


def test_a_laptop_finds_the_real_leader_checks_it_and_explains_its_eviction(site, plane, start, tmp_path):
    # The scheduler signs the Lease with its host's name, which in a cluster is its pod's.
    host = socket.gethostname().lower().partition(".")[0]
    site.api.create(replica("a-standby"), replica("b-leader", hostname=host))
    extender = site.serve("b-leader")
    (tmp_path / "config").write_text(site.config.replace("http://127.0.0.1:8888", extender.url))
    config = yaml.safe_load(
        run(
            "scheduler-config",
            "--merge",
            tmp_path / "config",
            "--url",
            extender.url,
            "--kubeconfig",
            plane.kubeconfig("admin"),
        ).stdout
    )
    election = (
        "--leader-elect",
        f"--leader-elect-resource-namespace={HOME}",
        "--leader-elect-resource-name=second",
    )
    urgent = pod("urgent", cpu=2, priority=1000, schedulerName="second")
    site.api.create(urgent)
    foretold = json.loads(site.run("explain", "urgent", "-o", "json").stdout)
    assert foretold["spared"] == [{"pod": "games/game", "node": "n1", "rule": "games"}]
    (tmp_path / "unrouted").write_text(json.dumps(pod("unrouted", cpu=2, priority=1000)))
    assert "schedulerName" not in str(foretold["notes"])
    said = site.run("explain", "-f", tmp_path / "unrouted").stdout
    assert said.startswith("Its schedulerName is default-scheduler, and the extender serves second.")
    said = site.run("explain", "-f", tmp_path / "unrouted", f"--policy={site.policy_file}").stdout
    assert said.startswith("Its schedulerName is default-scheduler")
    assert "ConfigMap" not in said
    start(plane.scheduler(config, *election))
    site.api.wait_until_bound(urgent)

    result = site.run("explain", "--evicted", "batch")
    assert "default/batch was named as a victim for default/urgent" in result.stdout
    assert "from reprieve/b-leader (the leader)." in result.stderr
    assert "may be missing" in result.stderr
    [down, _] = site.expect(3, "warning server: Cannot get /readyz", "unchecked policy")
    assert "reprieve/a-standby: error forwarding port 8888: connection refused" in down

    site.kubelet.ports["a-standby", 8888] = site.kubelet.ports["b-leader", 8888]
    result = site.run("doctor")
    assert result.exit_code == 0
    assert "reprieve/b-leader holds the Lease reprieve/second" in result.stdout
    assert result.stdout.endswith("Errors: 0. Warnings: 0. Not checked: 0.\n")


def test_each_break_in_the_live_wiring_is_found(site):
    site.api.create(replica("one"))
    extender = site.serve("one")
    site.expect(1, "error leader: No scheduler holds")
    site.elect("one", ago=4000)
    site.expect(1, "error leader: No scheduler holds")
    site.elect("stranger")
    site.expect(1, "error leader: The Lease reprieve/second is held from the host stranger")
    site.elect("one")
    site.expect(0)

    for old, new, finding in (
        ("ignorable: false", "ignorable: true", "ignorable is true"),
        ("http:", "https:", "The scheduler calls https://127.0.0.1:8888, but the sidecar has no --tls-cert"),
        ("8888", "9999", "The config has no extender at http://127.0.0.1:8888"),
        ("kind:", "kinds:", "scheduler.yaml in the ConfigMap reprieve/scheduler: lacks kind"),
    ):
        site.store("scheduler", site.config.replace(old, new))
        status, lines = site.doctor()
        assert status == 1
        assert any(line.startswith(f"error scheduler-config: {finding}") for line in lines), lines
    site.store("scheduler", site.config)
    started = {"name": "kube-scheduler", "state": {"running": {"startedAt": build.timestamp(0)}}}
    site.api.patch(replica("one"), {"status": {"containerStatuses": [started]}}, "/status")
    site.expect(
        3, "warning scheduler-config: scheduler.yaml in the ConfigMap reprieve/scheduler was written after"
    )
    site.api.patch(replica("one"), {"status": {"containerStatuses": []}}, "/status")

    site.store("policy", build.policy(protect=[{"name": "typo", "namespaces": ["gmaes"]}]))
    site.expect(1, "error policy: reprieve/one runs policy", "warning rules: Rule typo matches no namespace")
    site.store("policy", "kind: [")
    site.policy_file.write_text("kind: [")
    wait_for(lambda: not extender.metric("reprieve_policy_last_reload_successful"), "the bad edit")
    site.expect(
        1,
        "error policy: policy.yaml in the ConfigMap reprieve/policy: neither JSON nor YAML",
        "error policy: reprieve/one cannot load its policy file",
        *(f"unchecked {check}: It needs the policy." for check in ("scorers", "rules", "other-schedulers")),
    )
    site.store("policy", build.policy(**GAMES))
    site.policy_file.write_text(build.policy(**GAMES))
    wait_for(lambda: extender.metric("reprieve_policy_last_reload_successful"), "the good edit")

    [rival] = site.api.create(pod("rival", priority=5))
    [line] = site.expect(3, "warning other-schedulers: Pods of the scheduler default-scheduler")
    assert line.endswith("protected by games: default/rival.")
    site.api.delete(rival)

    extender.process.kill()
    extender.process.wait()
    site.expect(1, "error server: Cannot get /readyz", "unchecked policy")
    assert site.run("explain", "--shadow").exit_code == 1


def test_the_sidecars_own_account_is_judged_and_a_cache_out_of_sync_is_found(site, plane, start, tmp_path):
    account = {"kind": "ServiceAccount", "metadata": {"name": "powerless", "namespace": HOME}}
    site.api.create(account, replica("one", serviceAccountName="powerless"))
    plane.write_kubeconfig(tmp_path / "powerless", {"token": site.api.token(account)})
    port = site.kubelet.ports["one", 8888] = free_port()
    command = [
        *reprieve.COMMAND,
        "serve",
        f"--kubeconfig={tmp_path}/powerless",
        f"--policy={site.policy_file}",
        f"--listen=127.0.0.1:{port}",
    ]
    start(running(command, tmp_path / "log", lambda: "answered 403" in (tmp_path / "log").read_text()))
    site.elect("one")
    denial = "error access: system:serviceaccount:reprieve:powerless may not"
    readers = denial.replace("error", "warning") + " create"
    storage = denial.replace("error", "warning") + " watch persistentvolumeclaims, persistentvolumes, storage"
    site.expect(
        1,
        "error server: reprieve/one is not ready: not in sync",
        *[denial] * 11,
        *[readers] * 2,
        *[denial] * 6,
        storage,
    )


def test_what_the_laptop_may_not_see_is_said_and_not_passed(site):
    site.api.create(replica("one"))
    site.serve("one")
    site.elect("one")
    # This user may list pods, and not read Leases or ConfigMaps, or forward ports.
    status, lines = site.doctor(user="kube-reprieve")
    assert status == 3
    assert {line.partition(" ")[0] for line in lines} == {"unchecked"}
    assert len({line.partition(":")[0] for line in lines}) == 8
    assert "you may not get and create pods/portforward" in lines[1]
    site.api.create(pod("urgent", cpu=2, priority=1000))
    assert "The server's policy was not read" in site.run("explain", "urgent", user="kube-reprieve").stdout


def test_no_plugin_code_from_the_cluster_runs_on_the_laptop(site, tmp_path, monkeypatch):
    code = f"open({str(tmp_path / 'ran')!r}, 'w').close()\n"
    (tmp_path / "mine.py").write_text(code)  # nor a local file or module that the cluster's policy names
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    policy = json.loads(build.policy(cost={"name": "mine:cost"})) | {"scoring": [{"name": "mine.py"}]}
    site.store("policy", json.dumps(policy), **{"mine.py": code})
    site.api.create(replica("one"), pod("urgent", cpu=2, priority=1000), pod("small"))
    assert any("have no effect: mine.py" in line for line in site.doctor()[1])
    assert "cost mine:cost is not loaded here" in site.run("explain", "urgent").stdout
    assert "scorer mine.py is not loaded here" in site.run("explain", "small").stdout
    assert not (tmp_path / "ran").exists()
    site.policy_file.write_text(json.dumps(policy))
    site.doctor("--policy", site.policy_file)
    assert not (tmp_path / "ran").exists()
    run("check-policy", site.policy_file)
    assert (tmp_path / "ran").exists()


def test_which_pods_count_as_sidecars(site, monkeypatch):
    status, lines = site.doctor()
    assert (status, lines[0][:31]) == (1, "error leader: Found no sidecar:")
    site.api.create(replica("one"), replica("two"), replica("posing", home="games", hostname="two"))
    site.elect("two")
    first, second = site.serve("one"), site.serve("two")
    site.expect(0)

    # The standby led before, and still has that decision.
    batch = site.api.get(pod("batch"))["metadata"]["uid"]
    first.call("preempt", Pod=pod("urgent", cpu=2, priority=1000), NodeNameToMetaVictims=offer(n1=[batch]))
    monkeypatch.setenv("KUBECONFIG", str(site.plane.kubeconfig("admin")))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setattr(options, "DEFAULT_URL", f"http://127.0.0.1:{free_port()}")
    assert "was named as a victim" in run("explain", "--evicted", "batch").stdout
    with stand_in(lambda *_: {}) as another_program:
        monkeypatch.setattr(options, "DEFAULT_URL", another_program)
        assert "was named as a victim" in run("explain", "--evicted", "batch").stdout
    monkeypatch.setattr(options, "DEFAULT_URL", second.url)  # a server on this machine comes first
    assert "No recorded decision" in run("explain", "--evicted", "batch").stdout

    site.api.create(replica("another", home="games", lease="games/third"))
    for command in (["doctor"], ["explain", "--shadow"], ["explain", "batch"]):
        result = site.run(*command)
        assert result.exit_code == 1
        assert "give --lease games/third or reprieve/second" in result.stderr
    site.expect(0, arguments=["--lease", LEASE])


def test_a_pod_written_by_hand(site):
    site.store("scheduler", site.config + "leaderElection: {leaderElect: false}\n")
    site.serve("one", "two")
    one = replica("one")
    renamed = {"name": "policy", "items": [{"key": "policy.yaml", "path": "in/rules"}]}
    one["spec"]["volumes"][1] = {"name": "policy", "projected": {"sources": [{"configMap": renamed}]}}
    one["spec"]["containers"][1]["volumeMounts"][0] |= {
        "mountPath": "/etc/policy/policy.yaml",
        "subPath": "in/rules",
    }
    site.api.create(one)
    subpath = "warning policy: The policy is mounted with subPath"
    site.expect(3, subpath)

    two = replica("two", phase="Pending")
    two["spec"]["containers"][0]["args"] = []
    site.api.create(two)
    site.expect(
        1,
        "error leader: 2 replicas run without leader election",
        "error server: reprieve/two is not running",
        "error scheduler-config: kube-scheduler has no --config in reprieve/two",
        subpath,
    )


def test_the_kubeadm_patch_has_its_files_on_the_host(site, tmp_path):
    patch = yaml.safe_load((build.DEPLOY / "kubeadm" / "kube-scheduler-reprieve.yaml").read_text())
    containers = [each | {"image": "none"} for each in patch["spec"]["containers"]]
    volumes = [
        *patch["spec"]["volumes"],
        {"name": "kubeconfig", "hostPath": {"path": "/etc/kubernetes/scheduler.conf"}},
    ]
    site.api.create(
        replica(
            "kube-scheduler-control",
            annotations={"kubernetes.io/config.mirror": "x"},
            serviceAccountName="",
            hostNetwork=True,
            containers=containers,
            volumes=volumes,
        )
    )
    extender = site.serve("kube-scheduler-control")
    site.elect("Control.example.com")
    status, lines = site.doctor()
    assert status == 3
    assert lines[1].endswith("it is the file /etc/kubernetes/reprieve/policy.yaml on the node control.")
    (tmp_path / "config").write_text(site.config)
    copies = ["--policy", site.policy_file, "--scheduler-config", tmp_path / "config"]
    site.expect(0, arguments=copies)
    assert "system:kube-scheduler has all" in site.run("doctor").stdout

    site.api.create(
        pod(
            "kube-scheduler-upgraded",
            "n1",
            namespace=HOME,
            labels={"component": "kube-scheduler"},
            schedulerName="second",
        )
    )
    site.expect(1, "error leader: These schedulers have no sidecar", arguments=copies)
    site.expect(3, "unchecked leader", arguments=[*copies, "--url", extender.url, "--user", "kube-reprieve"])


def test_a_sidecar_with_mutual_tls_is_checked_on_its_status_port(site, plane, start, tmp_path):
    authority, ca, pem = trustme.CA(), tmp_path / "ca.pem", tmp_path / "both.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    serving = [f"--tls-cert={pem}", f"--tls-key={pem}", f"--tls-client-ca={ca}"]
    calling = [f"--tls-cert={pem}", f"--tls-key={pem}", f"--tls-ca={ca}"]
    verbs, status = free_port(), free_port()
    command = [
        *reprieve.COMMAND,
        "serve",
        f"--kubeconfig={plane.kubeconfig('kube-reprieve')}",
        f"--policy={site.policy_file}",
        *serving,
        f"--listen=127.0.0.1:{verbs}",
        f"--status-listen=127.0.0.1:{status}",
    ]
    start(running(command, tmp_path / "log", Server(f"http://127.0.0.1:{status}").is_ready))
    site.api.create(replica("one", *serving, "--status-listen=:8889"))
    site.kubelet.ports |= {("one", 8888): verbs, ("one", 8889): status}
    site.elect("one")
    site.expect(
        1,
        "unchecked server: The verbs",
        "error scheduler-config: The scheduler calls http://127.0.0.1:8888, but the sidecar has --tls-cert",
    )
    site.store("scheduler", run("scheduler-config", "--scheduler-name", "second", *calling).stdout)
    site.expect(3, "unchecked server: The verbs")

    assert "give it with --log" in site.run("explain", "--shadow").stderr
    assert run("explain", "--shadow", f"--url=https://127.0.0.1:{verbs}").exit_code == 1
    assert run("explain", "--shadow", f"--url=https://127.0.0.1:{verbs}", *calling).exit_code == 0


@pytest.mark.parametrize("profile", ["guard", "score", "offload"])
def test_the_chart_has_no_fault_and_each_permission_taken_from_it_is_missed(
    site, plane, tmp_path, start, profile
):
    release = Release(plane, f"reprieve-{profile}", tmp_path)
    release.install(
        f"--set=profile={profile}", "--set=schedulerName=second", f"--set-file=policy={site.policy_file}"
    )
    start(ExitStack()).callback(release.helm, "uninstall", "--no-hooks", release.name)
    site.api.know_priority_class(release.name)
    template = release.get("deployment", release.name)["spec"]["template"]
    for name in ("one", "two"):
        metadata = template["metadata"] | {"name": name, "namespace": release.name}
        spec = template["spec"] | {"nodeName": "control"}
        site.api.create({"kind": "Pod", "metadata": metadata, "spec": spec, "status": {"phase": "Running"}})
    site.serve("one", "two")
    site.elect("two", lease=template["metadata"]["annotations"]["kube-reprieve/lease"])
    site.expect(0)

    def lacks(*wanted):
        """The API server takes a moment to act on a change to a role."""

        def missed():
            return {
                " ".join(re.search(r"^(\w+) access: .*? may not (\w+ [\w/]+)", line).groups())
                for line in site.doctor()[1]
            }

        wait_for(lambda: missed() == set(wanted), f"doctor to miss {wanted}")

    def finding_for(verb, resource):
        if resource in ("volumeattachments", "podgroups", "workloads"):  # this cluster has no PodGroups
            return []
        is_optional = resource.startswith(("persistent", "storage", "csi", "service", "replica", "stateful"))
        return [f"warning watch {resource}" if is_optional else f"error {verb} {resource}"]

    def take_each(kind, name, already):
        rules = release.get(kind, name)["rules"]
        grants = [
            rule | {"resources": [r], "verbs": [v]}
            for rule in rules
            for r in rule["resources"]
            for v in rule["verbs"]
        ]
        group = f"apis/rbac.authorization.k8s.io/v1/{f'namespaces/{release.name}/' * (kind == 'role')}{kind}s"
        for taken in [*grants, None]:
            kept = {"rules": [each for each in grants if each != taken]}
            site.api._send(
                "PATCH",
                f"{group}/{name}",
                json=kept,
                headers={"Content-Type": "application/merge-patch+json"},
            )
            lacks(*already, *(finding_for(*taken["verbs"], *taken["resources"]) if taken else []))

    release.kubectl("delete", "clusterrolebinding", f"{release.name}-volumes")
    lacks("error update persistentvolumes")
    # The scheduler's role covers the sidecar's, and would hide what is taken from that.
    release.kubectl("delete", "clusterrolebinding", f"{release.name}-scheduler")
    already = "error update persistentvolumes", "error create pods/binding", "error delete pods"
    already += "warning create tokenreviews", "warning create subjectaccessreviews"
    take_each("clusterrole", f"{release.name}-sidecar", already)
    take_each("role", f"{release.name}-lease", already)
