"""What the scheduler's config says about scoring. The query of the filter verb's URL carries it."""

import re
from functools import lru_cache
from typing import NamedTuple, Required
from urllib.parse import parse_qsl

import orjson
from pydantic import TypeAdapter
from typing_extensions import TypedDict

from extender.kube.schema import InputError, List, quote, validate
from extender.model.profile import PluginSet, scheduler_name
from extender.model.scoring_config import STOCK, ScoringConfig, read_scoring
from extender.model.total_score import DEFAULT_WEIGHT

MAX_LENGTH = 8000  # characters. aiohttp refuses a request's first line beyond 8,190


class _PluginConfig(TypedDict, total=False):
    name: Required[str]
    args: dict[str, object] | None


class _Profile(TypedDict, total=False):
    schedulerName: str | None
    plugins: dict[str, PluginSet | None] | None
    pluginConfig: List[_PluginConfig] | None


_PROFILES: TypeAdapter[list[_Profile]] = TypeAdapter(List[_Profile])
_UNKNOWN = STOCK._replace(unmodelled="is not described by the filter verb")


class FilterQuery(NamedTuple):
    """The default is for a config of which nothing is known."""

    one_node: bool = False  # nothing outside `profiles` scores, and no extender filters after this one
    weight: int = DEFAULT_WEIGHT  # the extender's
    minor_version: int | None = None  # the scheduler's
    profiles: dict[str, ScoringConfig] = {}  # noqa: RUF012 (by scheduler name, if not stock's)

    def config_of(self, scheduler: str, cluster_version: int | None) -> ScoringConfig:
        config = self.profiles.get(scheduler, STOCK) if self.one_node else _UNKNOWN
        version = cluster_version if self.minor_version is None else self.minor_version
        return config if version is None else config._replace(minor_version=version)


@lru_cache(maxsize=16)
def read_query(text: str) -> FilterQuery:
    """A key that this release does not know is passed over. Raises InputError."""
    query = dict(parse_qsl(text))
    if query.get("nodes", "all") not in ("one", "all"):
        raise InputError(f"nodes: {quote(query['nodes'])} is neither one nor all")
    if not re.fullmatch("[1-9][0-9]{0,8}", weight := query.get("weight", str(DEFAULT_WEIGHT))):
        raise InputError(f"weight: {quote(weight)} is not a whole number above 0")
    version = re.fullmatch(r"v?1\.([0-9]{1,3})", query.get("version", ""))
    if "version" in query and not version:
        raise InputError(f"version: {quote(query['version'])} is not one such as 1.34")
    try:
        profiles = orjson.loads(query.get("profiles", "[]"))
    except orjson.JSONDecodeError as error:
        raise InputError(f"profiles: not JSON: {error}") from None
    validate(_PROFILES, profiles, "profiles")
    return FilterQuery(
        query.get("nodes") == "one",
        int(weight),
        int(version[1]) if version else None,
        {scheduler_name(each): read_scoring(each) for each in profiles},
    )
