"""Faults that only the server's metrics show. A server that falls back still gives a well-formed reply."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from extender.tools.loadtest.target import Metrics


class Fallback(NamedTuple):
    """A counter that must not rise."""

    name: str
    meaning: str  # it may name the series' labels
    label_value: str = ""  # if only the series with this value counts


FALLBACKS = (
    Fallback("reprieve_plugin_errors_total", "a plugin failed and was left out: {kind} {plugin}"),
    Fallback("reprieve_left_to_scheduler_total", "offload fell back on the scheduler's scoring: {reason}"),
    Fallback("reprieve_preemptions_total", "preempt ran out of time", "victims-unconfirmed"),
    Fallback("reprieve_doubts_total", "the server lacks a node of the snapshot", "unknown-node"),
    Fallback("reprieve_doubts_total", "the server lacks a pod of the snapshot", "unknown-pod"),
    Fallback("reprieve_policy_reload_errors_total", "a policy did not load, and the last good one was kept"),
)


def between(before: Metrics, after: Metrics, policy_hash: str = "") -> Counter[str]:
    """Count each fault between two scrapes. policy_hash: of the policy that should be in force, if known."""
    if not (before.series("reprieve_policy_info") and after.series("reprieve_policy_info")):
        return Counter(["/metrics could not be read, so a plugin that fails would go unseen"])
    if before.value("process_start_time_seconds") != after.value("process_start_time_seconds"):
        return Counter(["the server restarted"])
    faults = Counter[str]()
    for fallback in FALLBACKS:
        for labels, rise in _rises(before, after, fallback.name):
            if rise > 0 and fallback.label_value in ("", *labels.values()):
                faults[fallback.meaning.format_map(labels)] += rise
    [policy] = after.series("reprieve_policy_info")
    if policy_hash and policy.labels["hash"] != policy_hash:
        faults[f"the server has the policy {policy.labels['hash']}, and --policy is {policy_hash}"] += 1
    return faults


def idle_plugins(before: Metrics, after: Metrics) -> list[dict[str, str]]:
    """Return the `kind` and `plugin` of each plugin in force that was not called between two scrapes."""
    return [labels for labels, rise in _rises(before, after, "reprieve_plugin_seconds_count") if not rise]


def _rises(before: Metrics, after: Metrics, name: str) -> Iterator[tuple[dict[str, str], int]]:
    for each in after.series(name):
        yield each.labels, round(each.value - (before.value(name, each.labels) or 0))
