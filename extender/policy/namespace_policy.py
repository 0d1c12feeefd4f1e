"""What the policy says about the pods of one namespace."""

import math
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from extender.cache.owners import Owners
from extender.kube.namespace import Namespace
from extender.kube.pod import Pod
from extender.kube.schema import Labels
from extender.policy import duration
from extender.policy.model import KUBE_SYSTEM, OPENSHIFT, SYSTEM_NAMESPACES, BuiltIn, Preemption, Rule
from extender.policy.rule_index import RuleIndex

PROTECT = "kube-reprieve/protect"
EVICT = "descheduler.alpha.kubernetes.io/evict"
# A tenant gains nothing by forging it: a kubelet never runs a mirror pod that it did not make.
MIRROR = "kubernetes.io/config.mirror"
OPENSHIFT_LABEL = "node.openshift.io/os_id"  # its kubelets put it on their nodes, where no tenant can


class PodClass(NamedTuple):
    """All that the policy looks at in a pod. In one namespace, pods of a class have the same protections."""

    rules: int  # those that select it
    asking: Labels  # its annotations that ask for protection
    is_static: bool
    is_placeholder: bool  # its priority is negative, so it is there to be evicted


class Matcher:
    """Applies one policy to namespaces and pods."""

    def __init__(self, policy: Preemption) -> None:
        self.index, self._policy = RuleIndex(policy.protect), policy
        self._asking = {PROTECT, *(rule.opt_in_annotation for rule in policy.protect)}

    def in_namespace(self, namespace: Namespace) -> "NamespacePolicy":
        name = namespace.name
        is_protected = may_be_protected(name, self._policy) and not _lets_pods_go(namespace)
        is_trusted = among(name, self._policy.trusted_namespaces)
        # Any tenant who may create a namespace can give it a name that the default globs match.
        named = (glob for glob in self._policy.protected_namespaces if glob not in SYSTEM_NAMESPACES)
        overrides = name == KUBE_SYSTEM or is_trusted or (is_protected and among(name, named))
        overrides_on_openshift = is_protected and fnmatchcase(name, OPENSHIFT)
        return NamespacePolicy(
            is_protected, is_trusted, overrides, overrides_on_openshift, self.index.reaching(namespace), self
        )

    def class_of(self, pod: Pod, owners: Owners | None) -> PodClass:
        asking = tuple(each for each in pod.annotations if each[0] in self._asking)
        is_static = MIRROR in dict(pod.annotations)
        return PodClass(self.index.selecting(pod, owners), asking, is_static, pod.priority < 0)


class NamespacePolicy(NamedTuple):
    """The part of the policy that applies in one namespace."""

    protected: bool
    trusted: bool
    overrides: bool
    overrides_on_openshift: bool  # which keeps such names from tenants
    reaching: int  # the set of rules that reach it
    matcher: Matcher

    def rules(self) -> Iterator[Rule]:
        return self.matcher.index.each(self.reaching)

    def may_override(self, *, is_openshift: bool) -> bool:
        """Any namespace can use a system priority class, so priority alone is not enough."""
        return self.overrides or (self.overrides_on_openshift and is_openshift)

    def heeds(self, annotation: str) -> bool:
        """False if a pod here gains nothing by this annotation, and may be evicted for want of that."""
        named = any(annotation in (rule.opt_in_annotation, *rule.annotations) for rule in self.rules())
        return named or self.protected or (self.trusted and annotation == PROTECT)

    def possible_protections(self, pod: Pod) -> Iterator[tuple[str, float]]:
        """Yield those that a pod has in some state of its owners."""
        return self.protections(self.matcher.class_of(pod, None))

    def protections(self, pods: PodClass) -> Iterator[tuple[str, float]]:
        """Yield the name of each protection, and for how many seconds after a pod's start it lasts."""
        annotations = dict(pods.asking)
        if pods.is_static:
            yield BuiltIn.STATIC_POD, math.inf
        for rule in self.matcher.index.each(self.reaching & pods.rules):
            asked = asked_for(annotations, rule.opt_in_annotation) if rule.opt_in_annotation else math.inf
            if lasts := asked if rule.min_runtime is None else min(asked, rule.min_runtime):
                yield rule.name, lasts
        if self.protected and not pods.is_placeholder:
            yield BuiltIn.NAMESPACE, math.inf
        if self.trusted and (lasts := asked_for(annotations, PROTECT)):
            yield BuiltIn.ANNOTATION, lasts


def may_be_protected(name: str, policy: Preemption) -> bool:
    """True if the namespace is a protected one, unless its annotation says otherwise."""
    return policy.protect_kube_system if name == KUBE_SYSTEM else among(name, policy.protected_namespaces)


def _lets_pods_go(namespace: Namespace) -> bool:
    """The descheduler asks only that the annotation be there. But whoever writes "false" means that."""
    return dict(namespace.annotations).get(EVICT, "false").strip().lower() in ("", "true")


def among(name: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


def asked_for(annotations: dict[str, str], key: str) -> float:
    """Return the seconds of protection that an annotation asks for."""
    text = annotations.get(key, "").strip().lower()
    if text in ("", "false", "no", "off"):
        return 0
    try:
        return duration.seconds(text)
    except ValueError:  # "true", or a slip by someone who could have written that: in doubt, evict nothing
        return math.inf
