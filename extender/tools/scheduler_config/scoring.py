"""How a scheduler's config scores nodes, and the query that tells offload's filter so."""

import json
from collections.abc import Iterator
from urllib.parse import urlencode

from extender.model.profile import Config, args_of, entries, scheduler_name
from extender.model.scoring_config import STOCK, WITH_ARGS, read_scoring
from extender.model.total_score import DEFAULT_WEIGHT
from extender.offload.query import MAX_LENGTH, FilterQuery, read_query
from extender.tools.scheduler_config import config

_POINTS = ("multiPoint", "preScore", "score")


def filter_verb(document: Config, ours: Config) -> str:
    """Return the verb for our entry, which must be in the config's list of extenders."""
    return config.OFFLOAD_FILTER if any(_beside_ours(document, ours)) else _for_one_node(document, ours)


def query_of(ours: Config) -> FilterQuery:
    """Raises InputError."""
    return read_query((ours.get("filterVerb") or "").partition("?")[2])


def wanted_query(document: Config, ours: Config) -> FilterQuery:
    return read_query(filter_verb(document, ours).partition("?")[2])


def unmodelled(document: Config, ours: Config) -> Iterator[str]:
    """Yield each reason why the scheduler has to score some pods' nodes itself."""
    yield from _beside_ours(document, ours)
    for profile in config.profiles(document):
        if reason := read_scoring(profile).unmodelled:
            yield f"{scheduler_name(profile)} {reason}"


def _beside_ours(document: Config, ours: Config) -> Iterator[str]:
    called = config.in_calling_order(document)
    for position, each in enumerate(called):
        if each is not ours and each.get("prioritizeVerb"):
            yield f"the extender {each['urlPrefix']} scores too"
        elif position > called.index(ours) and each.get("filterVerb"):
            yield f"the extender {each['urlPrefix']} filters after ours"
    if len(_for_one_node(document, ours)) > MAX_LENGTH:
        yield "the profiles' scoring is too long for a URL"


def _for_one_node(document: Config, ours: Config) -> str:
    query = {"nodes": "one", "weight": str(ours.get("weight") or DEFAULT_WEIGHT)}
    if profiles := [_scoring_of(each) for each in config.profiles(document) if read_scoring(each) != STOCK]:
        query["profiles"] = json.dumps(profiles, separators=(",", ":"), sort_keys=True)
    return f"{config.OFFLOAD_FILTER}?{urlencode(query, safe=':,/')}"


def _scoring_of(profile: Config) -> Config:
    sets = {
        point: {side: found for side in ("enabled", "disabled") if (found := entries(profile, point, side))}
        for point in _POINTS
    }
    return {
        "schedulerName": scheduler_name(profile),
        "plugins": {point: each for point, each in sets.items() if each},
        "pluginConfig": [
            {"name": name, "args": args} for name in WITH_ARGS if (args := args_of(profile, name))
        ],
    }
