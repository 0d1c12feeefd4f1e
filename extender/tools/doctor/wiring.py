"""Checks that the scheduler's config calls the extender, and evicts nothing when a call fails."""

from collections.abc import Callable, Iterator
from functools import partial

from extender.kube.schema import InputError, quote
from extender.model.profile import Config, runs, scheduler_name
from extender.model.scorers import NEWEST, OLDEST
from extender.model.scoring_config import STOCK, read_scoring
from extender.policy import duration
from extender.preempt.request import EVERY_POD
from extender.tools.doctor.findings import CANDIDATES, CONFIG, POLICY, SCORERS, Finding, sentence, some
from extender.tools.scheduler_config import config, scope, scoring
from extender.tools.scheduler_config.config import AFFINITY, PREEMPTION

MERGE = "`reprieve scheduler-config --merge FILE`"
LONG_TIMEOUT = 30  # seconds. Six times the default; a hung call stops all scheduling for this long
# Offered nodes times running pods. The scheduler took 1.6 s at 75 million, and 23 s at 750 million.
COSTLY_OFFER = 100_000_000
STOCK_PERCENTAGE, STOCK_NODES = 10, 100  # DefaultPreemption's default minimums for candidate nodes


def faults(document: Config, ours: Config) -> Iterator[Finding]:
    """Yield what is wrong with the scheduler's config. `ours` is the extender's entry in it."""
    yield from _entry(ours)
    yield from _timeout(ours)
    yield from _transport(ours)
    yield from _plugins(document, ours)
    yield from _order(document, ours)
    yield from _scope(document, ours)
    yield from _filter_query(document, ours)
    yield from _lost_in_prioritize(document, ours)


def _entry(ours: Config) -> Iterator[Finding]:
    if not ours.get("preemptVerb"):
        yield CONFIG.error("There is no preemptVerb, so no pod is protected.", "Set preemptVerb: preempt.")
    for key, verbs in config.SERVED.items():
        if ours.get(key) and not config.is_served(key, ours[key]):
            fix = f"Set {key}: {verbs[0]}." if verbs else f"Remove {key}."
            yield CONFIG.error(f"{key} is {quote(ours[key])}, which the extender does not serve.", fix)
    if ours.get("prioritizeVerb") and (ours.get("weight") or 0) <= 0:
        yield CONFIG.error(
            "The scheduler does not start with a prioritizeVerb and no weight.", "Set weight: 2."
        )
    if ours.get("ignorable"):
        yield CONFIG.error(
            "ignorable is true, so whenever a call fails the scheduler evicts its own choice, protected "
            "or not.",
            "Set ignorable: false.",
        )
    if not ours.get("nodeCacheCapable"):
        yield (CONFIG.error if ours.get("filterVerb") else CONFIG.warning)(
            "nodeCacheCapable is not true, so each call carries whole nodes and pods. That is slow, and on a "
            "large cluster it passes the limit on a request's size.",
            "Set nodeCacheCapable: true.",
        )
    if ours.get("managedResources"):
        yield CONFIG.error(
            "managedResources is set, so a pod that asks for none of those preempts without the extender.",
            "Remove managedResources.",
        )


def _timeout(ours: Config) -> Iterator[Finding]:
    text, fix = ours.get("httpTimeout") or "0", f"Set httpTimeout: {config.TIMEOUT}s."
    try:
        seconds = duration.seconds(text) or config.TIMEOUT
    except ValueError as error:
        yield CONFIG.error(f"httpTimeout: {error}.", fix)
        return
    if seconds < config.TIMEOUT:
        yield CONFIG.warning(
            f"httpTimeout is {text}, and the extender may take nearly {config.TIMEOUT}s. A preemptor whose "
            "call times out can wait minutes for its next try.",
            fix,
        )
    elif seconds > LONG_TIMEOUT:
        yield CONFIG.warning(
            f"httpTimeout is {text}. If the extender hangs, each call stops all scheduling for that long.",
            fix,
        )


def _transport(ours: Config) -> Iterator[Finding]:
    tls, fix = (
        ours.get("tlsConfig") or {},
        "Use mutual TLS: scheduler-config's --tls-ca, --tls-cert and --tls-key.",
    )
    warning = partial(CONFIG.warning, fix=fix)
    if not config.uses_tls(ours):
        if config.Address.of(ours["urlPrefix"]).host != config.LOOPBACK:
            yield warning("The calls leave loopback without TLS. Whoever answers them can evict any pod.")
    elif tls.get("insecure") or (ours.get("enableHTTPS") and not (tls.get("caFile") or tls.get("caData"))):
        yield warning(
            "The scheduler does not check the extender's certificate. Whoever answers can evict any pod."
        )
    elif not (tls.get("certFile") or tls.get("certData")):
        yield warning("The scheduler has no client certificate, and `reprieve serve` demands one.")


def _plugins(document: Config, ours: Config) -> Iterator[Finding]:
    def where(holds: Callable[[Config], bool]) -> str:
        return some(scheduler_name(each) for each in config.profiles(document) if holds(each))

    if names := where(lambda each: not runs(each, PREEMPTION, "postFilter")):
        yield CONFIG.warning(
            f"{PREEMPTION} is off for {names}, so it never calls preempt. A plugin that preempts in its "
            "place may not call extenders.",
            f"Turn {PREEMPTION} on, unless those pods must never preempt.",
        )
    for first, then in (("preFilter", "filter"), ("preScore", "score")):
        if names := where(partial(_lacks_state, first=first, then=then)):
            yield CONFIG.error(
                f"{AFFINITY} runs at {then} but not at {first} for {names}, so no pod is placed.",
                f"Turn it on at both {first} and {then}, or off at both.",
            )
    verb = ours.get("filterVerb")
    if not config.offloads(ours) and (names := where(lambda each: not runs(each, AFFINITY, "filter"))):
        cause = (
            "the bare filter verb keeps no state, so a burst of pods breaks" if verb else "nothing enforces"
        )
        yield CONFIG.error(
            f"{AFFINITY}'s filter is off for {names}, and {cause} required affinity.",
            "Turn it on, or use the offload profile.",
        )
    if verb and (names := where(lambda each: runs(each, AFFINITY, "filter"))):
        yield CONFIG.warning(
            f"{AFFINITY}'s filter is still on for {names}, so the filter verb only costs time, and stops all "
            "scheduling while the extender is down.",
            "Turn it off, or remove filterVerb.",
        )
    if not ours.get("prioritizeVerb") and (names := where(lambda each: not runs(each, AFFINITY, "score"))):
        yield CONFIG.warning(
            f"{AFFINITY}'s score is off for {names} and there is no prioritizeVerb, so preferred affinity "
            "is ignored.",
            "Turn it on, or use the score profile.",
        )


def _lacks_state(profile: Config, first: str, then: str) -> bool:
    return runs(profile, AFFINITY, then) and not runs(profile, AFFINITY, first)


def _order(document: Config, ours: Config) -> Iterator[Finding]:
    called = config.in_calling_order(document)
    for later in called[called.index(ours) + 1 :]:
        name = later["urlPrefix"]
        fix = f"Run {MERGE}, which puts ours last."
        if later.get("ignorable"):
            fix = "Give it ignorable: false, and list it before ours. Ignorable ones are called last."
        if later.get("preemptVerb"):
            yield CONFIG.warning(
                f"The extender {name} preempts after ours, and can name protected pods.", fix
            )


def _scope(document: Config, ours: Config) -> Iterator[Finding]:
    """The config may have changed since the preempt verb's query was written."""
    fix = f"Run {MERGE}, which sets preemptVerb to suit."
    if scope.searches_all_nodes(ours) and (reason := next(scope.unmodelled(document, ours), None)):
        message = (
            f"preemptVerb has nodes=all, but {reason}. Victims may be named where their preemptor cannot go."
        )
        yield CONFIG.warning(message, fix)
    keeps = set(scope.query_of(ours).get("keep", "").split(","))
    if EVERY_POD not in keeps and not keeps.issuperset(scope.kept(document, ours)):
        names = some(each["urlPrefix"] for each in scope.preempting_before(document, ours))
        yield CONFIG.warning(f"Victims that the extender {names} needs evicted may be spared.", fix)


def _filter_query(document: Config, ours: Config) -> Iterator[Finding]:
    """So too since the filter verb's was."""
    fix = f"Run {MERGE}, which sets filterVerb to suit."
    try:
        given, wanted = scoring.query_of(ours), scoring.wanted_query(document, ours)
    except InputError as error:
        yield CONFIG.error(f"The query of filterVerb is refused, so no pod is placed: {error}.", fix)
        return
    names = set(map(scheduler_name, config.profiles(document)))
    is_same = all(
        given.config_of(name, 0)._replace(minor_version=0) == wanted.config_of(name, 0) for name in names
    )
    if given.one_node and not wanted.one_node:
        reason = next(scoring.unmodelled(document, ours))
        yield CONFIG.error(f"filterVerb has nodes=one, but {reason}.", fix)
    elif given.one_node and not (is_same and given.weight == wanted.weight):
        yield CONFIG.error("The extender picks nodes by other scoring than the config's, which is lost.", fix)


def _lost_in_prioritize(document: Config, ours: Config) -> Iterator[Finding]:
    """That verb has one weight for all profiles, and knows none of InterPodAffinity's arguments."""
    if not ours.get("prioritizeVerb"):
        return
    for profile in config.profiles(document):
        found = read_scoring(profile)
        # The score profile turns the plugin off itself, with the lines that an admin would write.
        weight = (
            found.weights[AFFINITY]
            if config.offloads(ours)
            else found.weights[AFFINITY] or ours.get("weight")
        )
        has_args = (
            found.ignores_others_preferences or found.hard_affinity_weight != STOCK.hard_affinity_weight
        )
        is_used = not config.offloads(ours) or any(scoring.unmodelled(document, ours))
        if is_used and (has_args or (found.sets_affinity_weight and weight != ours.get("weight"))):
            yield CONFIG.warning(
                f"{scheduler_name(profile)} has its own settings for {AFFINITY}'s score, and prioritize, "
                "which stands in for it, does not follow them.",
                "Use the guard profile if they matter. For no such score, take affinity out of the policy.",
            )


def who_scores(document: Config, ours: Config, cluster_version: int) -> Iterator[Finding]:
    """Under offload, say whether the extender picks each pod's node."""
    try:
        query = scoring.query_of(ours)
    except InputError:  # `faults` reports it
        return
    slow = "The scheduler gets all feasible nodes and scores them itself, which is slower, since"
    version = query.config_of("", cluster_version).minor_version
    if reason := next(scoring.unmodelled(document, ours), None):
        yield SCORERS.warning(f"{slow} {reason}.", "Remove that, if speed matters more.")
    elif not query.one_node:
        yield SCORERS.warning(f"{slow} filterVerb does not describe its scoring.", f"Run {MERGE}.")
    elif not OLDEST <= version <= NEWEST:
        known = f"1.{OLDEST} to 1.{NEWEST}"
        yield SCORERS.warning(
            f"{slow} the extender knows the scores of {known}, not 1.{version}.",
            f"Upgrade it. Until then, the config's settings for {AFFINITY} are not followed.",
        )
    else:
        yield SCORERS.ok("The extender picks each pod's node, with the scheduler's own scoring.")


def scorers(document: Config, ours: Config, names: list[str]) -> Iterator[Finding]:
    """Check that the policy's scorers (`names`) are called, and that preferred affinity counts once."""
    in_tree = {scheduler_name(each): runs(each, AFFINITY, "score") for each in config.profiles(document)}
    on, off = (some(name for name in in_tree if in_tree[name] is state) for state in (True, False))
    if not ours.get("prioritizeVerb"):
        if unused := [name for name in names if name != "affinity"]:
            yield SCORERS.warning(
                f"The scheduler never calls prioritize, so these scorers have no effect: {some(unused)}.",
                "Take them out of the policy, or use the score profile.",
            )
        else:
            yield SCORERS.ok("The scheduler scores nodes by itself, and the policy adds no scorer.")
    elif off and "affinity" not in names:
        yield SCORERS.warning(
            f"{AFFINITY}'s score is off for {off}, and the policy's scoring lacks affinity, so preferred "
            "affinity is ignored.",
            "Add {name: affinity} to the policy's scoring.",
        )
    elif on and "affinity" in names:
        yield SCORERS.warning(
            f"Both {AFFINITY} and the affinity scorer run for {on}, so preferred affinity counts twice.",
            f"Take affinity out of the policy's scoring, or run {MERGE} with --profile score.",
        )
    else:
        yield SCORERS.ok(f"The scheduler calls {some(names)}.")


def filters(ours: Config, names: list[str]) -> Iterator[Finding]:
    """Check that the policy's filters (`names`), if it has any, hold in placement and in preemption."""
    if not names:
        return
    if not config.offloads(ours):
        yield POLICY.error(
            f"The scheduler's profile is not offload, so these filters have no effect: {some(names)}.",
            "Take them out of the policy, or use the offload profile.",
        )
    elif scope.query_of(ours).get("profile") != "offload":
        yield POLICY.warning(
            "preemptVerb lacks profile=offload, so after a restart preemption ignores these filters until "
            f"the filter verb is first called: {some(names)}.",
            f"Run {MERGE}, which sets preemptVerb to suit.",
        )
    else:
        yield POLICY.ok(f"Placement and preemption obey these filters: {some(names)}.")


def candidates(document: Config, ours: Config, nodes: int, pods: int) -> Iterator[Finding]:
    """Check that the share of nodes that the scheduler offers for preemption suits the cluster's size."""
    costly, few, can_search = [], [], not any(scope.unmodelled(document, ours))
    for profile in config.profiles(document):
        args = config.preemption_args(profile)
        percentage = args.get(config.PERCENTAGE, STOCK_PERCENTAGE)
        at_least = args.get(config.ABSOLUTE, STOCK_NODES)
        offered = min(nodes, max(nodes * percentage // 100, at_least))
        if not runs(profile, PREEMPTION, "postFilter"):
            continue
        if (
            offered * pods >= COSTLY_OFFER
            and (can_search or percentage > STOCK_PERCENTAGE)
            and offered > STOCK_NODES
        ):
            costly.append(f"{scheduler_name(profile)} offers {offered:,}")
        elif (
            offered < nodes
            and not scope.searches_all_nodes(ours)
            and (can_search or nodes * pods < COSTLY_OFFER)
        ):
            few.append(f"{scheduler_name(profile)} offers {offered:,}")
    size = f"{nodes:,} nodes, with {pods:,} pods"
    if costly:
        yield CANDIDATES.warning(
            f"Of {size}, {some(costly)} for each preemption, and places nothing meanwhile. Offering every "
            "node took the scheduler 23 s at 5,000 nodes and 150,000 pods, and a tenth of them 1.6 s.",
            f"If preemption is frequent, {_offering(0 if can_search else STOCK_PERCENTAGE)}.",
        )
    if few:
        yield CANDIDATES.warning(
            f"Of {size}, {some(few)}, so a preemptor may not be offered a node that protection leaves it.",
            sentence(_offering(0 if can_search else 100)),
        )
    if not (costly or few):
        yield CANDIDATES.ok(f"The share of nodes that is offered suits {size}.")


def _offering(percentage: int) -> str:
    where = "the chart's candidatePercentage or scheduler-config's --candidate-percentage"
    search = "" if percentage else ", with which the extender searches the nodes that are not offered"
    return f"set {where} to {percentage}{search}"
