"""Reading one of the `profiles` in the scheduler's config."""

from typing import Any

from typing_extensions import TypedDict

from extender.kube.pod import DEFAULT_SCHEDULER
from extender.kube.schema import List

Config = dict[str, Any]  # the scheduler's config, or a part of it, as the file has it: null means absent


class Named(TypedDict):
    """An entry of a list of plugins or resources."""

    name: str


class PluginSet(TypedDict, total=False):
    """What a profile has at one extension point."""

    enabled: List[Named] | None
    disabled: List[Named] | None


def scheduler_name(profile: Config) -> str:
    return profile.get("schedulerName") or DEFAULT_SCHEDULER


def entries(profile: Config, point: str, side: str) -> list[Config]:
    """Return the plugins that a profile lists at an extension point. `side` is "enabled" or "disabled"."""
    return ((profile.get("plugins") or {}).get(point) or {}).get(side) or []


def listed(profile: Config, point: str, side: str) -> list[str]:
    return [each["name"] for each in entries(profile, point, side)]


def runs(profile: Config, plugin: str, point: str) -> bool:
    """True if a default plugin runs at this point. Its lists beat multiPoint's; enabled beats disabled."""
    for each in (point, "multiPoint"):
        if plugin in listed(profile, each, "enabled"):
            return True
        if {plugin, "*"} & set(listed(profile, each, "disabled")):
            return False
    return True


def args_of(profile: Config, plugin: str) -> Config:
    found = (each.get("args") for each in profile.get("pluginConfig") or () if each["name"] == plugin)
    return {key: value for key, value in (next(found, None) or {}).items() if value is not None}
