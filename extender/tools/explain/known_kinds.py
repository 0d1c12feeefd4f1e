"""The kinds that we know: where each has its pod templates, and what its controller makes of them."""

from collections.abc import Callable
from typing import NamedTuple

from extender.kube.owner import GroupKind
from extender.tools.explain import controllers
from extender.tools.explain.template import Field, Made


class Known(NamedTuple):
    """A kind of object that makes pods."""

    paths: tuple[str, ...] = ()  # of its templates. Each key is a glob
    make: Callable[[Field], Made] = controllers.one_pod
    why_none: str = ""  # why its pods cannot be told, if it has nothing at those paths


def _ray(cluster: str, *more: str, why_none: str = "") -> Known:
    paths = f"{cluster}.headGroupSpec.template", f"{cluster}.workerGroupSpecs.*.template", *more
    return Known(paths, controllers.ray, why_none)


_TEMPLATE = ("spec.template",)
_PENDING = "Explain one of its pending pods"
_SPARK = Known(
    why_none="Spark makes its pods, and sizes them from cores, memory and an overhead that the image's "
    f"defaults can change. A template is only their start. {_PENDING}"
)
_FLINK = Known(
    why_none="Flink makes its pods, and takes their size and number from `resource`, the job's parallelism "
    f"and the operator's defaults. A podTemplate is only their start. {_PENDING}"
)
_TRAIN_JOB = Known(
    why_none="its pod templates are in the runtime that spec.runtimeRef names. Explain the JobSet that it "
    "makes, or one of its pending pods"
)

# Kubernetes' own kinds have no group here, since a manifest may give an old one or none.
_BY_GROUP: dict[str, dict[str, Known]] = {
    "": {
        **dict.fromkeys(
            ("Deployment", "ReplicaSet", "StatefulSet", "ReplicationController"),
            Known(_TEMPLATE, controllers.replicated),
        ),
        "DaemonSet": Known(_TEMPLATE),
        "Job": Known(_TEMPLATE, controllers.job),
        "CronJob": Known(("spec.jobTemplate.spec.template",), controllers.cron_job),
    },
    "agones.dev": {
        "Fleet": Known(("spec.template.spec.template",), controllers.fleet),
        "GameServer": Known(_TEMPLATE, controllers.game_server),
    },
    "apps.kruise.io": {
        **dict.fromkeys(("CloneSet", "StatefulSet"), Known(_TEMPLATE, controllers.selected)),
        "DaemonSet": Known(_TEMPLATE),
    },
    "argoproj.io": {
        "Rollout": Known(
            _TEMPLATE, controllers.rollout, "it has no template. Explain the workload in spec.workloadRef"
        ),
    },
    "batch.volcano.sh": {"Job": Known(("spec.tasks.*.template",), controllers.volcano_job)},
    "flink.apache.org": {"FlinkDeployment": _FLINK},
    "jobset.x-k8s.io": {
        "JobSet": Known(("spec.replicatedJobs.*.template.spec.template",), controllers.job_set),
    },
    "kubeflow.org": dict.fromkeys(
        ("PyTorchJob", "TFJob", "MPIJob", "XGBoostJob", "PaddleJob", "JAXJob"),
        Known(("spec.*ReplicaSpecs.*.template",), controllers.kubeflow_job),
    ),
    "leaderworkerset.x-k8s.io": {
        "LeaderWorkerSet": Known(
            ("spec.leaderWorkerTemplate.leaderTemplate", "spec.leaderWorkerTemplate.workerTemplate"),
            controllers.leader_worker_set,
        ),
    },
    "ray.io": {
        "RayCluster": _ray("spec"),
        "RayJob": _ray(
            "spec.rayClusterSpec",
            "spec.submitterPodTemplate",
            why_none="it has no rayClusterSpec, so it runs on a RayCluster that exists. Explain that one",
        ),
        "RayService": _ray("spec.rayClusterConfig"),
    },
    "serving.knative.dev": dict.fromkeys(("Service", "Configuration"), Known(_TEMPLATE, controllers.knative)),
    "serving.kserve.io": {
        "InferenceService": Known(
            ("spec.predictor", "spec.transformer", "spec.explainer"), controllers.inference_service
        ),
    },
    "spark.apache.org": {"SparkApplication": _SPARK},
    "sparkoperator.k8s.io": dict.fromkeys(("SparkApplication", "ScheduledSparkApplication"), _SPARK),
    "trainer.kubeflow.org": {"TrainJob": _TRAIN_JOB},
}
KNOWN = {
    GroupKind(group, kind.lower()): known
    for group, kinds in _BY_GROUP.items()
    for kind, known in kinds.items()
}
