"""Wiring the extender into a scheduler's config. Doing it again changes nothing."""

import copy
from contextlib import suppress
from enum import StrEnum
from itertools import starmap
from typing import NamedTuple

from extender.kube.pod import DEFAULT_SCHEDULER
from extender.kube.schema import InputError
from extender.model.profile import Config, listed, runs, scheduler_name
from extender.model.scoring_config import WEIGHTS, read_scoring
from extender.policy import duration
from extender.tools.scheduler_config import config, scope, scoring
from extender.tools.scheduler_config.config import AFFINITY, SERVED

_SCORING, _FILTERING = ("preScore", "score"), ("preFilter", "filter")
_SAMPLE = "percentageOfNodesToScore"


class Profile(StrEnum):
    """How much the extender takes over: preemption, then affinity scores too, then the choice of node."""

    GUARD = "guard"
    SCORE = "score"
    OFFLOAD = "offload"


class Wanted(NamedTuple):
    """What the command line asks for. None keeps the config's value, or the default if it has none."""

    url: str
    url_given: bool = False  # otherwise an entry at that address keeps its own scheme
    profile: Profile | None = None
    scorers_only: bool = False
    candidate_percentage: int | None = None
    scheduler_name: str | None = None
    kubeconfig: str | None = None
    tls: Config | None = None


class _Mode(NamedTuple):
    """The choices that decide which in-tree plugins are disabled."""

    profile: Profile
    scorers_only: bool


def merge(original: Config, wanted: Wanted) -> tuple[Config, list[str]]:
    """Return the config with the extender wired in, and notes on any surprises. Raises InputError."""
    document = copy.deepcopy(original)
    notes: list[str] = []
    if wanted.kubeconfig:
        _section(document, "clientConnection")["kubeconfig"] = wanted.kubeconfig
    _name_profiles(document, wanted.scheduler_name, notes)
    entries = config.entries_for(document, wanted.url)
    if foreign := next(filter(_is_foreign, entries), None):
        raise InputError(
            f"the extender at {foreign['urlPrefix']} has other verbs than kube-reprieve's. If it is another "
            "program, give ours another address, with --url. If not, leave it only preemptVerb: preempt"
        )
    ours = entries[-1] if entries else {}
    before = _mode_of(document, ours)
    keeps_scorers_only = wanted.profile is None and before.scorers_only
    mode = _Mode(wanted.profile or before.profile, wanted.scorers_only or keeps_scorers_only)
    if mode.scorers_only and mode.profile is Profile.GUARD:
        raise InputError("guard calls no scorer, so --scorers-only needs --profile score")

    # The scheduler multiplies our 0..10 by ten, so this gives affinity the weight that it had in-tree.
    weight = read_scoring(document["profiles"][0]).weights[AFFINITY] or WEIGHTS[AFFINITY]
    # An extender is called for every profile, so each must give up the same plugins.
    for profile in document["profiles"]:
        if mode != before:
            _undo(profile, before)
        _disable_in_tree(profile, mode, notes)
    if mode != before and entries:
        notes.append(f"What the {before.profile} profile set is undone.")

    others = [each for each in document.get("extenders") or () if each not in entries]
    # Last, since an extender that preempts after ours could name a protected pod.
    document["extenders"] = [*others, ours := _entry(ours, wanted, mode.profile, weight)]
    _offer_nodes(document, ours, wanted.candidate_percentage, notes)
    ours["preemptVerb"] = scope.preempt_verb(document, ours)
    if mode.profile is Profile.OFFLOAD:
        ours["filterVerb"] = scoring.filter_verb(document, ours)
        notes += [
            f"The scheduler gets all feasible nodes and scores them itself, which is slower, since {reason}."
            for reason in scoring.unmodelled(document, ours)
        ]
    notes += [
        f"The extender {each['urlPrefix']} approves victims before ours. For the pods that it is called for, "
        "kube-reprieve only chooses among its sets, and refuses if each has a protected pod."
        for each in scope.preempting_before(document, ours)
    ]
    notes += [
        f"The extender {each['urlPrefix']} is kept. If it is kube-reprieve too, remove one entry."
        for each in others
        if config.is_served("preemptVerb", each.get("preemptVerb") or "") and not entries
    ]
    return document, notes


def _is_foreign(entry: Config) -> bool:
    """True if the entry's verbs show that it is for another program. Other extenders use port 8888 too."""
    verbs = {key: entry[key] for key in SERVED if entry.get(key)}
    return bool(verbs) and ("preemptVerb" not in verbs or not all(starmap(config.is_served, verbs.items())))


def _name_profiles(document: Config, name: str | None, notes: list[str]) -> None:
    if not document.get("profiles"):  # which means the default one
        document["profiles"] = [{"schedulerName": DEFAULT_SCHEDULER}]
    if name and name not in map(scheduler_name, document["profiles"]):
        for profile in document["profiles"]:  # only a lone profile may go without a name
            profile["schedulerName"] = scheduler_name(profile)
        document["profiles"].append({"schedulerName": name})
        notes.append(f"There was no profile {name}, so it is added.")


def _mode_of(document: Config, ours: Config) -> _Mode:
    """Work out, from the verbs in our entry, which mode an earlier merge set up."""
    if not config.offloads(ours) and not ours.get("prioritizeVerb"):
        return _Mode(Profile.GUARD, False)
    profile = Profile.OFFLOAD if config.offloads(ours) else Profile.SCORE
    return _Mode(profile, any(map(_is_scorers_only, document["profiles"])))


def _is_scorers_only(profile: Config) -> bool:
    return profile.get(_SAMPLE) == 100 and all(
        "*" in listed(profile, point, "disabled") and not listed(profile, point, "enabled")
        for point in _SCORING
    )


def _entry(ours: Config, wanted: Wanted, profile: Profile, weight: int) -> Config:
    if wanted.url_given or wanted.tls or not ours:
        ours["urlPrefix"] = wanted.url
    # If it were ignorable, the scheduler would evict its own choice whenever we fail.
    ours |= {
        "preemptVerb": ours.get("preemptVerb") or config.PREEMPT,
        "nodeCacheCapable": True,
        "ignorable": False,
    }
    if _seconds(ours.get("httpTimeout")) < config.TIMEOUT:
        ours["httpTimeout"] = f"{config.TIMEOUT}s"
    if profile is Profile.GUARD:
        _drop(ours, "prioritizeVerb", "weight")
    else:
        ours["prioritizeVerb"] = config.PRIORITIZE
        ours["weight"] = max(ours.get("weight") or 0, 0) or weight
    if profile is Profile.OFFLOAD:
        ours["filterVerb"] = config.OFFLOAD_FILTER
    else:
        _drop(ours, "filterVerb")
    if wanted.tls:
        # Data wins over a file, and `insecure` with a CA stops the scheduler.
        _drop(_section(ours, "tlsConfig"), "caData", "certData", "keyData", "insecure")
        ours["tlsConfig"] |= wanted.tls
        ours["enableHTTPS"] = True
    elif not config.uses_tls(ours):
        _drop(ours, "tlsConfig", "enableHTTPS")
    return ours


def _seconds(timeout: str | None) -> float:
    with suppress(ValueError):
        return duration.seconds(timeout or "0")
    return 0


def _offer_nodes(document: Config, ours: Config, percentage: int | None, notes: list[str]) -> None:
    """By default the scheduler offers its least sample if we can search the rest, or else every node."""
    key, reason = config.PERCENTAGE, next(scope.unmodelled(document, ours), "")
    for profile in document["profiles"]:
        own = config.preemption_args(profile).get(key)
        if own == 0 and reason and scope.searches_all_nodes(ours):  # we set it, and it no longer holds
            own = None
        if not runs(profile, config.PREEMPTION, "postFilter"):
            continue
        value = next(each for each in (percentage, own, 100 if reason else 0) if each is not None)
        configs = profile["pluginConfig"] = profile.get("pluginConfig") or []
        if not any(each["name"] == config.PREEMPTION for each in configs):
            configs.append({"name": config.PREEMPTION})
        entry = next(each for each in configs if each["name"] == config.PREEMPTION)
        _section(entry, "args")[key] = value
        if percentage is None and own and (own < 100 or not reason):
            notes.append(f"{scheduler_name(profile)} keeps its {key} of {own}; see --candidate-percentage.")
    if reason and not percentage:
        notes.append(f"Only offered nodes are searched for victims, since {reason}.")


def _turned_off(profile: Config, mode: _Mode) -> dict[str, str]:
    """Return the plugin that this mode disables at each extension point."""
    points: tuple[str, ...] = ()
    if mode.profile is Profile.SCORE:
        points = _SCORING
    elif mode.profile is Profile.OFFLOAD:
        # At one point, enabled wins over disabled. This way the admin's entry stays, for a way back.
        listed_by_admin = AFFINITY in listed(profile, "multiPoint", "enabled")
        points = _FILTERING + _SCORING if listed_by_admin else ("multiPoint",)
    return dict.fromkeys(points, AFFINITY) | dict.fromkeys(_SCORING if mode.scorers_only else (), "*")


def _disable_in_tree(profile: Config, mode: _Mode, notes: list[str]) -> None:
    name = scheduler_name(profile)
    taken = {Profile.GUARD: (), Profile.SCORE: _SCORING, Profile.OFFLOAD: _FILTERING + _SCORING}[mode.profile]
    for point in taken:
        for plugin in listed(profile, point, "enabled"):
            if plugin == AFFINITY or (mode.scorers_only and point in _SCORING):
                raise InputError(
                    f"the profile {name} has {plugin} under plugins.{point}.enabled, which would keep it on "
                    "beside the extender; remove it there"
                )
    for point, plugin in _turned_off(profile, mode).items():
        if plugin not in listed(profile, point, "disabled"):
            plugins = _section(_section(profile, "plugins"), point)
            plugins["disabled"] = [*(plugins.get("disabled") or ()), {"name": plugin}]
    if mode.scorers_only:
        if profile.get(_SAMPLE) not in (None, 100):
            notes.append(f"{name}'s {_SAMPLE} of {profile[_SAMPLE]} is replaced by 100.")
        profile[_SAMPLE] = 100


def _undo(profile: Config, before: _Mode) -> None:
    """Enable again the in-tree plugins that an earlier merge disabled."""
    before = before._replace(scorers_only=before.scorers_only and _is_scorers_only(profile))
    for point, plugin in _turned_off(profile, before).items():
        if plugin in listed(profile, point, "disabled"):
            plugins = profile["plugins"]
            disabled = plugins[point]["disabled"]
            disabled[:] = [each for each in disabled if each["name"] != plugin]
            for parent, key in ((plugins[point], "disabled"), (plugins, point), (profile, "plugins")):
                if not parent[key]:
                    del parent[key]
    if before.scorers_only:
        del profile[_SAMPLE]


def _section(parent: Config, key: str) -> Config:
    section: Config = parent.get(key) or {}
    parent[key] = section
    return section


def _drop(section: Config, *keys: str) -> None:
    for key in keys:
        section.pop(key, None)
