"""The policy file's keys. Their docstrings are the descriptions in deploy/policy.schema.json."""

from enum import StrEnum
from typing import Annotated, Literal, cast

from pydantic import AfterValidator, Field

from extender.kube.owner import GroupKind, OwnerKind
from extender.kube.schema import Int32, quote
from extender.policy import fields
from extender.policy.fields import Section, SomeWords, Words, in_any_case
from extender.policy.owner_state import OwnerState
from extender.policy.plugins.choice import Choice, Cost, Guard, NodeFilter, Scorer

MAX_RULES = 1000
ANY_VALUE = "*"
KUBE_SYSTEM = "kube-system"
OPENSHIFT = "openshift-*"
SYSTEM_NAMESPACES = ("kube-*", OPENSHIFT)

Mode = Literal["enforce", "shadow"]


class BuiltIn(StrEnum):
    """Names that stand where a rule's would, in logs, Events and metrics."""

    STATIC_POD = "static-pod"
    NAMESPACE = "protected-namespace"
    ANNOTATION = "protect-annotation"
    BUDGET = "disruption-budget"
    LESS_HARM = "less-harm"  # no protection: another choice was better


def _rule_name(name: str) -> str:
    if not name.isprintable():
        raise ValueError(f"{quote(name)} holds a control character")
    if name in set(BuiltIn):
        raise ValueError(f"{quote(name)} is the name of a built-in protection")
    return name


class Rule(Section):
    """A pod that matches everything a rule states is protected from preemption."""

    null_is_absent = False

    name: Annotated[str, Field(max_length=63), AfterValidator(_rule_name)] = ""
    """Shown in logs, metrics and the preemptor's Events. By default rule-1, rule-2 and so on."""
    namespaces: SomeWords[fields.Glob] = ("*",)
    """Names or globs of the namespaces that the rule applies to."""
    namespace_selector: fields.StrictSelector = ()
    """The labels of the pod's namespace match this selector."""
    pod_selector: fields.StrictSelector = ()
    """The pod's labels match this selector."""
    annotations: dict[fields.AnnotationKey, fields.AnnotationValue] = {}  # noqa: RUF012 (pydantic copies it)
    """The pod has each of these annotations, with this value. "*" is any value."""
    opt_in_annotation: fields.AnnotationKey | None = None
    """The pod has this annotation, set to "true" or to how long it is protected after it starts."""
    priority_class_names: SomeWords[fields.ObjectName] | None = None
    """The pod has one of these as its priorityClassName."""
    owner_kinds: SomeWords[fields.KindName] | None = None
    """One of the pod's owners is of one of these kinds."""
    owner_state: OwnerState | None = None
    """The pod has an owner of this kind, which has one of these values at this field or is not known."""
    min_runtime: fields.Duration | None = None
    """Protect the pod only for this long after it starts, such as 10m. By default, always."""
    override_priority: Int32 | None = None
    """Replaces preemption.overridePriority for this rule."""


def _named(rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
    by_name: dict[str, Rule] = {}
    for number, rule in enumerate(rules, 1):
        name = rule.name or f"rule-{number}"
        if name in by_name:
            raise ValueError(f"two rules are named {quote(name)}")
        by_name[name] = rule.model_copy(update={"name": name})
    return tuple(by_name.values())


def _owner_kinds(rules: tuple[Rule, ...]) -> frozenset[OwnerKind]:
    kinds: dict[GroupKind, OwnerKind] = {}
    for state in filter(None, (rule.owner_state for rule in rules)):
        kind = kinds.get(state.group_kind) or OwnerKind(state.api_version, state.kind, frozenset())
        if kind.api_version != state.api_version:
            raise ValueError(f"{kind.kind} is named in {kind.api_version} and {state.api_version}; use one")
        kinds[state.group_kind] = kind._replace(fields=kind.fields | {state.path})
    return frozenset(kinds.values())


def _in_one_version(rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
    _owner_kinds(rules)
    return rules


class Preemption(Section):
    """Which pods are protected, and how victims are chosen among the rest."""

    never_null = ("mode",)  # an unset template variable must not mean enforce

    mode: Annotated[Mode, in_any_case("enforce", "shadow")] = "enforce"
    """In shadow mode the scheduler evicts its own choice, and the extender records what would differ."""
    cost: Cost = Cost()
    """How victims of one priority are weighed."""
    override_priority: Int32 = 2_000_000_000
    """From this priority, pods of kube-system and of namespaces named here may evict protected pods."""
    protected_namespaces: Words[fields.Glob] = SYSTEM_NAMESPACES
    """Names or globs of namespaces whose pods are spared, besides kube-system."""
    protect_kube_system: bool = True
    """With false, the pods of kube-system are not spared, whatever protectedNamespaces has."""
    trusted_namespaces: Words[fields.Glob] = ()
    """Namespaces or globs where the protect annotation, hard PDBs and deletion cost in full all count."""
    gang_keys: Words[fields.AnnotationKey] = ()
    """Labels or annotations that name a pod's gang, besides the built-in ones."""
    ignore_budgets: Words[fields.BudgetGlob] = ()
    """PDBs that preemption does not count. Each is a name or a namespace/name, or a glob of one."""
    reserve_after: fields.DurationOrNever = Field(default=cast(float, "5m"), validate_default=True)
    """When a preemptor has been held back this long, the node whose protections end first is kept for it."""
    delay: fields.Duration | None = None
    """A node autoscaler's chance: a pod evicts nobody for this long after it first fails. Default: none."""
    delay_below_priority: Int32 | None = None
    """Preemptors from this priority up have no delay. By default it is overridePriority."""
    protect: Annotated[
        tuple[Rule, ...], Field(max_length=MAX_RULES), AfterValidator(_named), AfterValidator(_in_one_version)
    ] = ()

    def owner_kinds(self) -> frozenset[OwnerKind]:
        """Return the kinds that `ownerState` rules name, each with all of its fields that they name."""
        return _owner_kinds(self.protect)


def _each_once(plugins: tuple[Choice, ...]) -> tuple[Choice, ...]:
    if len({plugin.name for plugin in plugins}) < len(plugins):
        raise ValueError(f"a {plugins[0].kind} is listed twice")
    return plugins


class Policy(Section):
    """The admin's settings for kube-reprieve: protection, victim cost, and node filters and scoring."""

    api_version: Annotated[Literal["kube-reprieve/v1"], in_any_case("kube-reprieve/v1")]
    kind: Annotated[Literal["Policy"], in_any_case("Policy")]
    preemption: Preemption = Preemption()
    filters: Annotated[tuple[NodeFilter, ...], AfterValidator(_each_once)] = ()
    """A pod may use only the nodes that all of these pass. In a cluster they need the offload profile."""
    scoring: Annotated[tuple[Scorer, ...], Field(min_length=1), AfterValidator(_each_once)] = (
        Scorer(name="affinity"),
    )
    """The scorers behind the prioritize verb."""

    def plugins(self) -> tuple[Choice, ...]:
        return (*self.filters, *self.scoring, self.preemption.cost)

    def guarded(self, guard: Guard) -> "Policy":
        """Return a copy that calls each plugin through `guard`. The original raises a plugin's failure."""
        preemption = self.preemption.model_copy(update={"cost": self.preemption.cost.guarded(guard)})
        scoring = tuple(scorer.guarded(guard) for scorer in self.scoring)
        filters = tuple(each.guarded(guard) for each in self.filters)
        return self.model_copy(update={"preemption": preemption, "filters": filters, "scoring": scoring})


DEFAULT = Policy.model_validate({"apiVersion": "kube-reprieve/v1", "kind": "Policy"})
