"""What would become of a pod: the scheduler's filters, our scorers and the preempt verb, with no effects."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from typing import NamedTuple

import numpy as np
from typing_extensions import TypedDict

from extender.cache.cluster import Cluster
from extender.kube.incoming import Incoming
from extender.model.fit.filters import failures
from extender.model.profile import Config, scheduler_name
from extender.model.scorers import Unmodelled, unmodelled
from extender.model.scoring_config import ScoringConfig, read_scoring
from extender.model.total_score import DEFAULT_WEIGHT, all_scores, total_of
from extender.policy.file import Loaded
from extender.policy.model import DEFAULT
from extender.policy.plugins.choice import PluginError, Scorer
from extender.policy.plugins.filtering import obey
from extender.policy.plugins.views import CandidatesView
from extender.policy.prioritize import weighted_sum
from extender.policy.protection_index import ProtectionIndex
from extender.preempt.delay import delay_ends
from extender.preempt.record.report import Report, report
from extender.tools.engine import Engine
from extender.tools.gangs import GangAnswer, answer_for
from extender.tools.scheduler_config.config import is_served, profiles
from scoring.arrays import Floats
from scoring.plugins.api import Kind
from scoring.scaling import MAX_SCORE, whole_scores

_GAPS = {
    Unmodelled.CONFIG: "its config has scoring that is not modelled",
    Unmodelled.VERSION: "its version is not modelled",
    Unmodelled.DEVICES: "it also scores the pod's resource claims",
    Unmodelled.SELECTORS: "Services or controllers could not be listed",
}


class Failed(TypedDict):
    """A node that the pod does not fit on."""

    node: str
    reasons: list[str]  # in the order of the scheduler's filters


class Feasible(TypedDict):
    """A node that the pod fits on, with its scores."""

    node: str
    score: int  # what prioritize answers
    scores: dict[str, float]  # by scorer, on the same scale
    total: float  # the sum of the next
    plugins: dict[str, float]  # the weighted score of each of the scheduler's plugins, and of each scorer


class Spared(TypedDict):
    """One of the scheduler's would-be victims that a rule protects."""

    pod: str
    node: str
    rule: str


class Explanation(TypedDict):
    """What `explain -o json` prints for a pending pod or a manifest."""

    pod: str
    priority: int
    policy: str
    notes: list[str]
    feasible: list[Feasible]  # by `score`, the best first
    failed: list[Failed]
    preemption: Report | None  # None if it fits somewhere
    spared: list[Spared]  # those of the scheduler's candidates that a rule keeps
    gang: GangAnswer | None  # None unless other members have no node either


def guarded(loaded: Loaded, notes: list[str]) -> Loaded:
    """Return the policy with each plugin's failure turned into a note."""

    def noting_failure(kind: Kind, name: str, call: Callable[[], Floats]) -> Floats | None:
        try:
            with redirect_stdout(sys.stderr):  # a plugin may print
                return call()
        except PluginError as error:
            if (note := f"Left out of this answer: {error}.") not in notes:
                notes.append(note)
            return None

    return loaded._replace(policy=loaded.policy.guarded(noting_failure))


def explain(
    cluster: Cluster, loaded: Loaded, incoming: Incoming, now: float, config: Config | None = None
) -> Explanation:
    """config: the scheduler's. Without it, scoring is the default one, with the policy's scorers."""
    notes = list(caveats(cluster, loaded, incoming))
    loaded = guarded(loaded, notes)
    obey(cluster, loaded.policy.filters)
    reasons = failures(cluster, incoming, sorted(cluster.nodes.records))
    scoring, names = (
        _scoring(cluster, loaded, incoming, config),
        [name for name in reasons if not reasons[name]],
    )
    feasible = _scored(cluster, loaded, incoming, names, scoring)
    if feasible and (gap := unmodelled(cluster, incoming, scoring.config)):
        notes.append(f"The scheduler's scores may differ from these, since {_GAPS[gap]}.")
    engine = Engine(cluster, ProtectionIndex(cluster, loaded.policy))
    preemption, spared = (None, []) if feasible else _preemption(engine, loaded, incoming, now)
    gang = engine.gang([incoming])
    is_planned = gang and len(gang.unbound) + gang.to_come > 1
    if preemption and preemption["victims"] and delay_ends(loaded.policy.preemption, incoming, now) > now:
        notes.append("Only pods of negative priority are evicted before the policy's delay is over.")
    return Explanation(
        pod=incoming.pod.full_name,
        priority=incoming.pod.priority,
        policy=loaded.digest,
        notes=notes,
        feasible=feasible,
        failed=[Failed(node=name, reasons=each) for name, each in reasons.items() if each],
        preemption=preemption,
        spared=spared,
        gang=answer_for(engine, gang, now) if gang and is_planned else None,
    )


class _Scoring(NamedTuple):
    """The arguments of `all_scores` that stand for the scheduler's config."""

    scorers: Sequence[Scorer]
    config: ScoringConfig
    weight: int


def _scoring(cluster: Cluster, loaded: Loaded, incoming: Incoming, config: Config | None) -> _Scoring:
    own = (each for each in profiles(config or {}) if scheduler_name(each) == incoming.pod.scheduler)
    found = read_scoring(next(own, {}))
    found = found._replace(minor_version=cluster.minor_version or found.minor_version)
    if config is None:
        return _Scoring(loaded.policy.scoring, found, DEFAULT_WEIGHT)
    for each in config.get("extenders") or ():
        if each.get("prioritizeVerb") and is_served("preemptVerb", each.get("preemptVerb") or ""):
            return _Scoring(loaded.policy.scoring, found, each.get("weight") or DEFAULT_WEIGHT)
    return _Scoring(DEFAULT.scoring, found, DEFAULT_WEIGHT)


def _scored(
    cluster: Cluster, loaded: Loaded, incoming: Incoming, names: list[str], scoring: _Scoring
) -> list[Feasible]:
    if not names:
        return []
    scorers, rows = loaded.policy.scoring, cluster.nodes.rows(names)
    sums = {each.name: weighted_sum(CandidatesView(cluster, incoming.pod, rows), [each]) for each in scorers}
    totals = whole_scores(sum(sums.values(), np.zeros(len(rows))))
    parts = {each.name: MAX_SCORE * sums[each.name] / each.weight for each in scorers}
    plugins = all_scores(cluster, incoming, rows, *scoring)
    total = total_of(plugins, len(rows))
    return [
        Feasible(
            node=names[i],
            score=int(totals[i]),
            scores={name: round(float(values[i]), 2) for name, values in parts.items()},
            total=round(float(total[i]), 2),
            plugins={name: round(float(values[i]), 2) for name, values in plugins.items()},
        )
        for i in np.argsort(-totals, kind="stable")
    ]


def _preemption(
    engine: Engine, loaded: Loaded, incoming: Incoming, now: float
) -> tuple[Report, list[Spared]]:
    found = engine.preemptions(incoming, now)
    decision = found.ours
    entry = report(
        engine.cluster,
        engine.protections,
        incoming.pod,
        decision,
        found.stock,
        mode=loaded.policy.preemption.mode,
        policy=loaded.digest,
        offered_nodes=len(found.candidates),
        now=now,
    )
    spared = [
        Spared(pod=pod.full_name, node=pod.node, rule=decision.protected[pod.uid])
        for each in found.candidates.values()
        for pod in each.victims
        if pod.uid in decision.protected and pod not in decision.victims
    ]
    return entry, spared


def caveats(cluster: Cluster, loaded: Loaded, incoming: Incoming) -> Iterator[str]:
    pod = incoming.pod
    if loaded == Loaded():
        yield "This is the default policy. Give --policy to use the server's."
    if not cluster.namespaces:
        yield "No namespaces were found, so every namespaceSelector of the policy is taken to match."
    if pod.gated:
        yield "The pod has scheduling gates. The scheduler does not try it until they are removed."
    if pod.has_devices:
        yield "The pod has resource claims, whose filter is not modelled."
    elif pod.needs_node_features:
        yield "From Kubernetes 1.36 the pod needs features that a node declares, which are not modelled."
    elif not cluster.volumes.knows(pod):
        yield "Some of the pod's claims, volumes or storage classes were not found, so they were not checked."
    elif not cluster.volumes.can_place(pod):
        yield "Existing volumes, storage capacity and a node's drivers were not checked for its claims."
    if pod.nominated_node:
        yield f"The pod is nominated to {pod.nominated_node}, and will not preempt while its victims leave."
