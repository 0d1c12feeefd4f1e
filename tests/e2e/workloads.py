"""Workloads whose pods the real controllers create, and a scene in which a test places and preempts them.

Every pod has an `app` label with the name of its workload. Results are lists of those names.
"""

import time
from contextlib import ExitStack, contextmanager

from extender.kube.schema import timestamp
from loadtests.rig.kube_api import failure
from loadtests.rig.processes import free_port, wait_for
from loadtests.rig.reprieve import scheduler_config
from tests import build
from tests.build import name_of
from tests.e2e.support import wait_until_cached

MINUTE = 60
HOUR = 3600
DAY = 86400

# Owners come first, so that nothing is created again once it is deleted.
KINDS = (
    "Deployment",
    "StatefulSet",
    "ControllerRevision",
    "ReplicaSet",
    "Job",
    "PodDisruptionBudget",
    "Pod",
    "Node",
)


def template(app, cpu, labels=None, **spec):
    containers = [build.container(cpu=str(cpu))]
    return {
        "metadata": {"labels": {"app": app, **(labels or {})}},
        "spec": {"containers": containers, **spec},
    }


def deployment(name, replicas, cpu, namespace="default", **pod_spec):
    spec = {
        "replicas": replicas,
        "selector": {"matchLabels": {"app": name}},
        "template": template(name, cpu, **pod_spec),
    }
    return {"kind": "Deployment", "metadata": {"name": name, "namespace": namespace}, "spec": spec}


def stateful_set(name, replicas, cpu):
    made = deployment(name, replicas, cpu) | {"kind": "StatefulSet"}
    made["spec"] |= {"serviceName": name, "podManagementPolicy": "Parallel"}
    return made


def job(name, pods, cpu, labels=None):
    spec = {
        "parallelism": pods,
        "completions": pods,
        "template": template(name, cpu, labels, restartPolicy="Never"),
    }
    return {"kind": "Job", "metadata": {"name": name, "namespace": "default"}, "spec": spec}


def job_of_a_job_set(name, pods, cpu):
    """The Job that the JobSet controller would create."""
    made = job(
        name, pods, cpu, {"jobset.sigs.k8s.io/jobset-name": name, "jobset.sigs.k8s.io/jobset-uid": name}
    )
    made["metadata"]["ownerReferences"] = [reference("jobset.x-k8s.io/v1alpha2", "JobSet", name, name)]
    made["spec"]["completionMode"] = "Indexed"
    return made


def owned_pod(name, app, cpu, owner, labels=None):
    """A pod that an operator, or another pod, would create."""
    made = template(app, cpu, labels, restartPolicy="Never") | {"kind": "Pod"}
    made["metadata"] |= {"name": name, "namespace": "default", "ownerReferences": [owner]}
    return made


def reference(api_version, kind, name, uid):
    return {"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": True}


def reference_to(pod):
    return reference("v1", "Pod", name_of(pod), pod["metadata"]["uid"])


def budget(app, namespace="default", **spec):
    """A PDB with no status, which the disruption controller writes."""
    spec = {"selector": {"matchLabels": {"app": app}}, **spec}
    return {"kind": "PodDisruptionBudget", "metadata": {"name": app, "namespace": namespace}, "spec": spec}


def running(age, ready=True):
    """The status of a pod whose container started this many seconds ago."""
    since = timestamp(time.time() - age)
    return _status("Running", since, ready, {"running": {"startedAt": since}})


def crashing(age):
    return _status(
        "Running", timestamp(time.time() - age), False, {"waiting": {"reason": "CrashLoopBackOff"}}
    )


def without_its_image(age):
    return _status(
        "Pending", timestamp(time.time() - age), False, {"waiting": {"reason": "ImagePullBackOff"}}
    )


def _status(phase, since, ready, state):
    return {
        "phase": phase,
        "startTime": since,
        "conditions": [{"type": "Ready", "status": str(ready), "lastTransitionTime": since}],
        "containerStatuses": [{"name": "main", "image": "none", "ready": ready, "state": state}],
    }


def app_of(pod):
    return pod["metadata"].get("labels", {}).get("app")


def clear(api):
    """Delete all that a scene holds. No garbage collector runs, so finalizers are removed here."""

    def is_clear():
        left = [each for kind in KINDS for each in api.all(kind)]
        for each in left:
            api.delete(each)
            if each["kind"] == "Job" or each["metadata"].get("finalizers"):
                api.patch(each, {"metadata": {"finalizers": None}}, tolerate=(404,))
        return not left

    wait_for(is_clear, "the scene to be deleted")


class Sidecar:
    """The extender, at an address that it keeps when it restarts."""

    def __init__(self, plane, policy):
        self._plane = plane
        self._policy = policy
        self._port = free_port()
        self._stack = ExitStack()

    def start(self):
        serving = self._plane.extender("--policy", str(self._policy), user="kube-reprieve", port=self._port)
        self.extender = self._stack.enter_context(serving)

    def stop(self):
        self._stack.close()


@contextmanager
def staged(plane, folder, *flags, **policy):
    """Run the controllers, a sidecar and its scheduler, for the tests of one module. Yields the sidecar."""
    (folder / "policy.yaml").write_text(build.policy(**policy))
    sidecar = Sidecar(plane, folder / "policy.yaml")
    with ExitStack() as stack:
        stack.callback(plane.api.clear, "Event")
        stack.callback(clear, plane.api)
        # A test that has a PDB runs the disruption controller by itself, so that it can stop it.
        stack.enter_context(plane.controllers("deployment", "replicaset", "statefulset", "job"))
        stack.callback(sidecar.stop)
        sidecar.start()
        stack.enter_context(plane.scheduler(scheduler_config(sidecar.extender.url), *flags))
        yield sidecar


class Scene:
    """Plays the kubelets. Add the nodes last: until then the scheduler cannot place a pod by itself.

    A pod that replaces a victim is left to the scheduler, and never becomes ready.
    """

    def __init__(self, api, extender):
        self.api = api
        self.extender = extender
        self._apps = {}  # of the pods that were started, by UID
        self._victims = {}  # their apps, by UID
        self._preemptors = []

    def run(self, workload, on, status):
        """Create the workload, and start one of its pods on each of these nodes. Return the pods."""
        self.api.create(workload)
        return self.start(app_of(workload["spec"].get("template", workload)), on, status)

    def start(self, app, on, status):
        pods = self.wait_for_new_pods(app, len(on))
        for pod, node in zip(pods, on, strict=True):
            metadata = {"name": name_of(pod), "namespace": pod["metadata"]["namespace"]}
            self.api.create({"kind": "Binding", "metadata": metadata, "target": {"name": node}})
            self.api.patch(pod, {"status": status}, "/status")
            self._apps[pod["metadata"]["uid"]] = app
        return pods

    def wait_for_new_pods(self, app, count):
        def find():
            pods = [each for each in self.api.all("Pod", "spec.nodeName=") if app_of(each) == app]
            return pods[:count] if len(pods) >= count else None

        return wait_for(find, f"{count} new pods of {app}")

    def add_budget(self, pdb, healthy):
        """Create the PDB, and wait until the disruption controller has counted its pods."""
        self.api.create(pdb)

        def is_counted():
            status = self.api.get(pdb)["status"]
            return status["expectedPods"] and status["currentHealthy"] == healthy

        wait_for(is_counted, "the PDB's status")

    def add_nodes(self, *nodes):
        """Create them, and wait until the scheduler and the extender have seen the whole scene."""
        self.api.create(*nodes)

        def is_seen():
            # The scheduler tells how many nodes it knows only when a pod fits on none of them.
            [probe] = self.api.create(build.pod("probe", cpu=1000, preemptionPolicy="Never"))
            message = failure(self.api.wait_until_tried(probe))
            wait_until_cached(self.api, self.extender)
            self.api.delete(probe)
            return message.startswith(f"0/{len(nodes)} nodes")

        wait_for(is_seen, "the scheduler to see the nodes")
        self.wait_until_mirrored("Node", "PodDisruptionBudget")

    def wait_until_mirrored(self, *kinds):
        def is_mirrored():
            return all(
                self.extender.metric("reprieve_mirror_objects", kind=kind) == len(self.api.all(kind))
                for kind in kinds
            )

        wait_for(is_mirrored, "the extender's cache")

    def add_preemptors(self, cpu, count=1, **fields):
        names = [f"p{len(self._preemptors) + i}" for i in range(count)]
        created = self.api.create(
            *(build.pod(name, **{"cpu": cpu, "priority": 1000} | fields) for name in names)
        )
        self._preemptors += created
        return created

    def add_gang(self, workload):
        """Create a Job, and take its pods as preemptors."""
        self.api.create(workload)
        created = self.wait_for_new_pods(name_of(workload), workload["spec"]["parallelism"])
        self._preemptors += created
        return created

    def preempt(self, cpu, count=1):
        """Create preemptors, all at once. Return whom the scheduler evicted, once every one is bound."""
        self.add_preemptors(cpu, count)
        return self.finish()

    def finish(self, seconds=30):
        """Let the victims exit until every preemptor is bound. Return whom the scheduler evicted."""

        def are_bound():
            bound = all(self.api.get(each)["spec"].get("nodeName") for each in self._preemptors)
            for pod in self.terminating():
                self._victims[pod["metadata"]["uid"]] = app_of(pod)
                self.api.patch(pod, {"status": {"phase": "Failed"}}, "/status", tolerate=(404,))
                self.api.delete(pod)
            return bound

        wait_for(are_bound, "the preemptors to be bound", seconds)
        return sorted(self._victims.values())

    def terminating(self):
        """Return the pods that the scheduler has evicted, and that have not exited yet."""
        return [
            pod
            for pod in self.api.all("Pod")
            if "deletionTimestamp" in pod["metadata"]
            and any(each.get("reason") == "PreemptionByScheduler" for each in pod["status"]["conditions"])
        ]

    def stock_choice(self):
        """Return whom stock would evict for the first preemptor. Later offers depend on our reply."""
        uids = {each["metadata"]["uid"] for each in self._preemptors}
        first = next(each for each in self.extender.decisions() if each["uid"] in uids)
        return sorted(self._apps[victim["uid"]] for victim in first["stock"]["victims"])
