"""What a scheduler's config lets the preempt verb do, and the query that tells the extender so."""

from collections.abc import Iterator
from urllib.parse import parse_qsl, urlencode

from extender.model.default_preemption import MIN_CANDIDATE_NODES
from extender.model.fit.filters import FILTERS
from extender.model.profile import Config, args_of, listed, runs, scheduler_name
from extender.preempt.request import EVERY_POD
from extender.tools.scheduler_config import config

_FILTERING = ("multiPoint", "preFilter", "filter")
# The default plugins that are not in FILTERS. None rejects a node for a pod that is searched for everywhere.
_OTHER_DEFAULTS = {
    "DefaultBinder",
    "DefaultPreemption",
    "DynamicResources",
    "ImageLocality",
    "NodeName",
    "NodeResourcesBalancedAllocation",
    "PrioritySort",
    "SchedulingGates",
}


def query_of(entry: Config) -> dict[str, str]:
    return dict(parse_qsl((entry.get("preemptVerb") or "").partition("?")[2]))


def searches_all_nodes(entry: Config) -> bool:
    return query_of(entry).get("nodes") == "all"


def preempt_verb(document: Config, ours: Config) -> str:
    """Return the verb for our entry, which must be in the config's list of extenders."""
    percentages = {config.preemption_args(each).get(config.PERCENTAGE) for each in _preempting(document)}
    query = {"nodes": "all"} if percentages == {0} and not any(unmodelled(document, ours)) else {}
    query |= {"keep": ",".join(resources)} if (resources := kept(document, ours)) else {}
    query |= {"profile": "offload"} if config.offloads(ours) else {}
    return f"{config.PREEMPT}?{urlencode(query, safe='/,')}".rstrip("?")


def preempting_before(document: Config, ours: Config) -> list[Config]:
    called = config.in_calling_order(document)
    return [each for each in called[: called.index(ours)] if each.get("preemptVerb")]


def kept(document: Config, ours: Config) -> list[str]:
    """Return the resources for whose pods an earlier extender approves the victims."""
    names = {
        resource["name"]
        for each in preempting_before(document, ours)
        for resource in each.get("managedResources") or [{"name": EVERY_POD}]
    }
    return [EVERY_POD] if EVERY_POD in names else sorted(names)


def unmodelled(document: Config, ours: Config) -> Iterator[str]:
    """Yield each reason why the extender cannot tell which nodes the scheduler accepts."""
    for each in document.get("extenders") or ():
        if each is not ours and (each.get("filterVerb") or each.get("preemptVerb")):
            yield f"the extender {each['urlPrefix']} can reject nodes"
    for profile in _preempting(document):
        yield from (f"{scheduler_name(profile)} {reason}" for reason in _unmodelled_in(profile))


def _unmodelled_in(profile: Config) -> Iterator[str]:
    enabled = {name for point in _FILTERING for name in listed(profile, point, "enabled")}
    for name in sorted(enabled - _OTHER_DEFAULTS - {each.name for each in FILTERS}):
        yield f"has the plugin {name}"
    for name in sorted({each.name for each in FILTERS if each.enforced}):
        if not runs(profile, name, "filter"):
            yield f"has the filter {name} off"
    added = args_of(profile, "NodeAffinity").get("addedAffinity") or {}
    if added.get("requiredDuringSchedulingIgnoredDuringExecution"):
        yield "has a required addedAffinity"
    constraints = args_of(profile, "PodTopologySpread").get("defaultConstraints") or ()
    if any(each.get("whenUnsatisfiable") != "ScheduleAnyway" for each in constraints):
        yield "has a DoNotSchedule default constraint"
    if config.preemption_args(profile).get(config.ABSOLUTE, MIN_CANDIDATE_NODES) < MIN_CANDIDATE_NODES:
        yield f"has a {config.ABSOLUTE} under {MIN_CANDIDATE_NODES}"


def _preempting(document: Config) -> Iterator[Config]:
    return (each for each in config.profiles(document) if runs(each, config.PREEMPTION, "postFilter"))
