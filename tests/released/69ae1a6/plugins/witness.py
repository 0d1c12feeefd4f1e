"""Plugins that print all that their views show, by node or by pod."""

import json

import numpy as np

from scoring.plugins import Bools, Candidates, Floats, Pod, Texts, Victims, cost, scorer


def _tell(pod: Pod, names: Texts, columns: dict[str, Floats | Bools | Texts], **more) -> Floats:
    more["pod"] = [pod.namespace, pod.name, pod.priority, dict(pod.labels), dict(pod.annotations)]
    more["request"] = [pod.request("cpu"), pod.request(resource="memory")]
    more["dtypes"] = {key: str(column.dtype) for key, column in columns.items()}
    more |= {key: dict(zip(names, column.tolist(), strict=True)) for key, column in columns.items()}
    print("witness:", json.dumps(more))
    return np.zeros(len(names))


@scorer
def of_candidates(view: Candidates, count: int, share=0.5, flag: bool = False, words: tuple[str, ...] = ()):
    requests, pods = view.mix("cpu", "nvidia.com/gpu")
    columns = {
        "allocatable": view.allocatable(resource="memory"),
        "requested": view.requested(resource="cpu"),
        "free": view.free(resource="pods"),
        "label": view.label("host") + view.label("absent") + view.label(key="absent", default="!"),
        "annotation": view.annotation("price") + view.annotation(key="absent", default="!"),
        "count_pods": view.count_pods({"app": "web"}),
        "count_pods elsewhere": view.count_pods(labels={"app": "web"}, namespace="games"),
        "affinity": view.affinity(),
    }
    arguments = [count, share, flag, words]
    return _tell(view.pod, view.names, columns, len=len(view), mix=(pods @ requests).tolist(), args=arguments)


@cost
def of_victims(view: Victims) -> Floats:
    columns = {
        "namespaces": view.namespaces,
        "priority": view.priority,
        "runtime": view.runtime,
        "trusted": view.trusted,
        "deletion_cost": view.deletion_cost,
        "gang_size": view.gang_size,
        "requests": view.request(resource="cpu"),
        "size": view.size().round(4),
        "size of cpu": view.size("cpu").round(4),
        "annotation": view.annotation(key="checkpoint-seconds", default="none"),
        "node_label": view.node_label("host") + view.node_label(key="absent", default="!"),
        "node_annotation": view.node_annotation(key="price", default="none"),
    }
    return _tell(view.preemptor, view.label(key="app", default=""), columns, len=len(view))


@scorer
def failing(view: Candidates) -> Floats:
    if view.pod.name == "picky":
        raise ValueError("on purpose")
    return np.zeros(len(view))
