"""Pods of one workload hold one copy of their common parts between them."""

import functools
from itertools import chain
from typing import Any

from extender.kube.owner import Owner, OwnerReference
from extender.kube.pod import Pod

MAX_SHARED = 64  # items. What is shared outlives its pods, so large values would pile up as pods come and go


# Bounded, so it needs no reference counts. Replicas arrive together, in lists and in rollouts.
@functools.lru_cache(maxsize=16384, typed=True)
def _first_seen(value: Any) -> Any:
    return value


def _if_short(values: tuple[Any, ...]) -> Any:
    return _first_seen(values) if len(values) <= MAX_SHARED else values


def _is_small(pod: Pod) -> bool:
    """True if the pod's affinity holds few names and values in all."""
    size = 0
    for term in chain.from_iterable(pod.affinity):
        requirements = (*term.selector, *(term.namespace_selector or ()))
        size += 1 + len(term.namespaces) + sum(1 + len(each.values or ()) for each in requirements)
    return size <= MAX_SHARED


def with_shared_parts(pod: Pod) -> Pod:
    return pod._replace(
        namespace=_first_seen(pod.namespace),
        node=_first_seen(pod.node),
        # One by one too, for pods that differ in a single label.
        labels=_first_seen(tuple(map(_first_seen, pod.labels))),
        annotations=_first_seen(tuple((_first_seen(key), text) for key, text in pod.annotations)),
        owners=_if_short(pod.owners),
        owner_references=_if_short(
            tuple(OwnerReference(_first_seen(kind), uid) for kind, uid in pod.owner_references)
        ),
        controller=_first_seen(pod.controller),
        pod_group=_first_seen(pod.pod_group),
        priority_class=_first_seen(pod.priority_class),
        scheduler=_first_seen(pod.scheduler),
        requests=_if_short(pod.requests),
        default_requests=_first_seen(pod.default_requests),
        sidecar_correction=_first_seen(pod.sidecar_correction),
        ports=_if_short(pod.ports),
        packed_placement=_first_seen(pod.packed_placement),
        affinity=_first_seen(pod.affinity) if _is_small(pod) else pod.affinity,
    )


def owner_with_shared_parts(owner: Owner) -> Owner:
    return owner._replace(namespace=_first_seen(owner.namespace), fields=_first_seen(owner.fields))
