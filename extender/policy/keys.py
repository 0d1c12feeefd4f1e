"""The keys of the labels and annotations that the extender reads under a policy. Plugins may read others."""

from extender.kube.groups import (
    FRAMEWORK_KEYS,
    GANG_KEYS,
    KUEUE_SERVING,
    LEADER_WORKER_SET,
    MINIMUM_KEYS,
)
from extender.kube.storage import BETA_CLASS, SELECTED_NODE
from extender.policy.cost_inputs import CHECKPOINT, DELETION_COST
from extender.policy.model import Preemption
from extender.policy.namespace_policy import EVICT, MIRROR, PROTECT

_OF_STORAGE = (SELECTED_NODE, BETA_CLASS)
_OF_GANGS = (*GANG_KEYS, KUEUE_SERVING, *MINIMUM_KEYS)


def annotations_read(policy: Preemption) -> set[str]:
    named = (key for rule in policy.protect for key in (rule.opt_in_annotation, *rule.annotations) if key)
    built_in = (PROTECT, EVICT, MIRROR, CHECKPOINT, DELETION_COST, *_OF_STORAGE, *_OF_GANGS)
    return {*built_in, *policy.gang_keys, *named}


def keys_read(policy: Preemption) -> frozenset[str]:
    """Return those annotations, and the labels that decide a pod's rules and its workload."""
    selected = (requirement.key for rule in policy.protect for requirement in rule.pod_selector)
    return frozenset(
        {*annotations_read(policy), *selected, *FRAMEWORK_KEYS, LEADER_WORKER_SET, "pod-template-hash"}
    )
