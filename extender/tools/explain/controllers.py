"""What each controller makes of a pod template. A function raises InputError if that cannot be told."""

from typing import Any

from extender.kube.groups import LEADER_WORKER_SET, LEADER_WORKER_SIZE
from extender.kube.schema import InputError, quote
from extender.tools.explain.template import GENERATED, MAX_COUNT, Field, Made

GROUP_KEY = "leaderworkerset.sigs.k8s.io/group-key"
_MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
_RAY_AUTOSCALER = {"requests": {"cpu": "500m", "memory": "512Mi"}}  # KubeRay's default


def one_pod(template: Field) -> Made:
    return Made()


def replicated(template: Field) -> Made:
    return Made(template.up().at("replicas").whole_number(1))


def selected(template: Field) -> Made:
    """A kind that is like a Deployment. Its selector finds the pods that it already has."""
    selector = template.up().at("selector")
    labels = () if selector.at("matchExpressions").value else selector.at("matchLabels").children()
    return replicated(template)._replace(selector={str(each.keys[-1]): each.text for each in labels})


def rollout(template: Field) -> Made:
    if template.up().at("workloadRef").value:
        raise InputError("its template is in the workload that spec.workloadRef names. Explain that one")
    return selected(template)


def _parallel(spec: Field) -> int:
    return min(spec.at("parallelism").whole_number(1), spec.at("completions").whole_number(MAX_COUNT))


def job(template: Field) -> Made:
    name = template.object_name
    return Made(
        _parallel(template.up()), selector={"batch.kubernetes.io/job-name": name}, labels={"job-name": name}
    )


def cron_job(template: Field) -> Made:
    return Made(_parallel(template.up()))


def _refuse_exclusive(owner: Field, annotation: str) -> None:
    if owner.at("metadata", "annotations", annotation).value:
        raise InputError(
            f"with {annotation}, a webhook gives each group of its pods an affinity of its own. "
            "Explain one of its pending pods, or remove the annotation to see where the pods alone fit"
        )


def job_set(template: Field) -> Made:
    replicated_job = template.up(3)
    for owner in (template.root, template.up(2)):
        _refuse_exclusive(owner, "alpha.jobset.sigs.k8s.io/exclusive-topology")
    each = _parallel(template.up())
    selector = {
        "jobset.sigs.k8s.io/jobset-name": template.object_name,
        "jobset.sigs.k8s.io/replicatedjob-name": replicated_job.at("name").text,
    }
    return Made(replicated_job.at("replicas").whole_number(1) * each, each, selector)


def leader_worker_set(template: Field) -> Made:
    """The count is for one group. With no leaderTemplate, the leader is like a worker."""
    for annotation in ("exclusive-topology", "subgroup-exclusive-topology"):
        _refuse_exclusive(template.root, f"leaderworkerset.sigs.k8s.io/{annotation}")
    name = template.object_name
    size = max(1, template.up().at("size").whole_number(1))
    made = Made(size, size, labels={GROUP_KEY: f"{name}-0"}, annotations={LEADER_WORKER_SIZE: str(size)})
    if not template.up().at("leaderTemplate").value:
        return made._replace(selector={LEADER_WORKER_SET: name})
    count = 1 if template.keys[-1] == "leaderTemplate" else size - 1
    return made._replace(count=count, per_replica=count, labels={**made.labels, LEADER_WORKER_SET: name})


def kubeflow_job(template: Field) -> Made:
    role = str(template.keys[-2]).lower()
    is_mpi_worker = template.kind.lower() == "mpijob" and role == "worker"
    is_mpi_operators = template.root.at("apiVersion").text.endswith("/v2beta1")
    selector = {
        "training.kubeflow.org/job-name": template.object_name,
        f"training.kubeflow.org/{'job-role' if is_mpi_operators else 'replica-type'}": role,
    }
    spec = template.root.at("spec")
    elastic = spec.at("elasticPolicy", "minReplicas").whole_number(0)
    least = spec.at("runPolicy", "schedulingPolicy", "minAvailable").whole_number(elastic)
    return Made(
        template.up().at("replicas").whole_number(0 if is_mpi_worker else 1),
        selector=selector,
        annotations={_MIN_MEMBER: str(least)} if least else {},
    )


def volcano_job(template: Field) -> Made:
    task, spec, name = template.up(), template.root.at("spec"), template.object_name
    least = spec.at("minAvailable").whole_number(0) or sum(
        each.at("minAvailable").whole_number(each.at("replicas").whole_number(0))
        for each in spec.at("tasks").children()
    )
    own = template.at("spec").value
    claims = filter(None, (each.at("volumeClaimName").text for each in spec.at("volumes").children()))
    volumes = [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]
    inherited = {
        "schedulerName": own.get("schedulerName") or spec.at("schedulerName").text or "volcano",
        "priorityClassName": own.get("priorityClassName") or spec.at("priorityClassName").value,
        "volumes": [*(own.get("volumes") or ()), *volumes],
    }
    uid = template.root.at("metadata", "uid").text or GENERATED
    return Made(
        task.at("replicas").whole_number(0),
        selector={
            "volcano.sh/job-name": name,
            "volcano.sh/task-spec": task.at("name").text or f"default{task.keys[-1]}",
        },
        annotations={"scheduling.k8s.io/group-name": f"{name}-{uid}", _MIN_MEMBER: str(least)},
        spec=own | inherited,
    )


def ray(template: Field) -> Made:
    if template.keys[-1] == "submitterPodTemplate":
        return Made()
    group = template.up()
    is_head = group.keys[-1] == "headGroupSpec"
    labels = {
        "ray.io/node-type": "head" if is_head else "worker",
        "ray.io/group": "headgroup" if is_head else group.at("groupName").text,
    }
    made = _ray_head(template) if is_head else _ray_workers(group)
    if template.kind.lower() == "raycluster":
        return made._replace(selector=labels | {"ray.io/cluster": template.object_name})
    return made._replace(labels=labels | {"ray.io/cluster": f"{template.object_name}-{GENERATED}"})


def _ray_head(template: Field) -> Made:
    cluster = template.up(2)
    if not cluster.at("enableInTreeAutoscaling").value:
        return Made()
    resources = cluster.at("autoscalerOptions", "resources").value
    autoscaler = {"name": "autoscaler", "resources": _RAY_AUTOSCALER if resources is None else resources}
    spec = template.at("spec").value
    return Made(spec=spec | {"containers": [*spec["containers"], autoscaler]})


def _ray_workers(group: Field) -> Made:
    hosts = group.at("numOfHosts").whole_number(1)
    wanted = max(group.at("replicas").whole_number(0), group.at("minReplicas").whole_number(0))
    replicas = min(wanted, group.at("maxReplicas").whole_number(MAX_COUNT))
    return Made(0 if group.at("suspend").value else replicas * hosts, hosts)


def _sidecar_note(what: str) -> tuple[str]:
    return (f"The pod also gets {what}, which the installation sizes. That is not counted.",)


def knative(template: Field) -> Made:
    """A revision starts with the larger of its initial and its least scale."""

    def scale(name: str, default: int) -> int:
        annotations = template.at("metadata", "annotations")
        older = annotations.at(f"autoscaling.knative.dev/{name}Scale").whole_number(default)
        return annotations.at(f"autoscaling.knative.dev/{name}-scale").whole_number(older)

    return Made(max(scale("initial", 1), scale("min", 0)), notes=_sidecar_note("Knative's queue-proxy"))


def game_server(template: Field) -> Made:
    """Agones finds a free host port for each port, unless its policy is Static."""
    ports: list[dict[str, Any]] = []
    for port in template.up().at("ports").children():
        if port.at("portPolicy").text == "Static":
            protocol = port.at("protocol").text or "UDP"
            number = port.at("hostPort").whole_number(0)
            ports += [{"hostPort": number, "protocol": each} for each in ("TCP", "UDP") if each in protocol]
    spec = template.at("spec").value
    if ports:
        first, *others = spec["containers"]
        spec = spec | {"containers": [first | {"ports": [*(first.get("ports") or ()), *ports]}, *others]}
    return Made(spec=spec, notes=_sidecar_note("Agones' SDK sidecar"))


def fleet(template: Field) -> Made:
    return game_server(template)._replace(count=template.root.at("spec", "replicas").whole_number(0))


def inference_service(component: Field) -> Made:
    """A component is itself a pod's spec. Only one that brings its own containers is complete."""
    containers = component.at("containers").children()
    # `model`, and the older keys such as `sklearn`, hold a model for a runtime to serve.
    has_model = any(each.keys[-1] == "model" or each.at("storageUri").value for each in component.children())
    if has_model or not containers:
        runtime = component.at("model", "runtime").text
        source = f"the ServingRuntime {quote(runtime)}" if runtime else "a ServingRuntime of the cluster"
        raise InputError(
            f"{component.where} takes its containers, and may take resources and a node selector, from "
            f"{source}. Explain the Deployment that KServe makes, or one of its pending pods"
        )
    if component.at("workerSpec").value:
        raise InputError(f"{component.where}.workerSpec: KServe works out the number and size of these pods")
    requests = containers[0].at("resources", "requests")
    if any(requests.at(name).value is None for name in ("cpu", "memory")):
        raise InputError(f"{requests.where}: state cpu and memory, or KServe takes them from its ConfigMap")
    return Made(
        component.at("minReplicas").whole_number(1),
        selector={
            "serving.kserve.io/inferenceservice": component.object_name,
            "component": str(component.keys[-1]),
        },
        labels=component.at("labels").value or {},
        annotations=component.at("annotations").value or {},
        spec=component.value,
        notes=_sidecar_note("any of KServe's storage initializer, agent and queue-proxy that it needs"),
    )
