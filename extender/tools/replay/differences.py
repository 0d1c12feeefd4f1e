"""Saying how two replies to one call differ."""

from collections.abc import Iterable
from typing import Any

from extender.cache.cluster import Cluster

SHOWN = 3  # names of each kind


def difference(cluster: Cluster, route: str, recorded: Any, replayed: Any) -> str:
    """Return nothing if the scheduler would do the same with both. The wording of messages may change."""
    if not isinstance(replayed, type(recorded)) or (_error(replayed) and not _error(recorded)):
        return f"now has the error: {_error(replayed)}"
    if _error(recorded) and not _error(replayed):
        return f"no longer has the error: {_error(recorded)}"
    if route == "prioritize":
        before, after = ({each["Host"]: each["Score"] for each in reply} for reply in (recorded, replayed))
        changed = (
            f"{name} {before[name]} -> {after.get(name)}"
            for name in before
            if before[name] != after.get(name)
        )
        return _some("scores", changed)
    if route == "preempt":
        was, now = (_victims(reply) for reply in (recorded, replayed))
        return "" if was == now else f"evicted {_described(cluster, was)}; now {_described(cluster, now)}"
    changes = []
    for field, verb in (("NodeNames", "pass"), ("FailedAndUnresolvableNodes", "fail for good")):
        old, new = set(recorded[field]), set(replayed[field])
        changes += [_some(f"now {verb}", sorted(new - old)), _some(f"no longer {verb}", sorted(old - new))]
    return "; ".join(filter(None, changes))


def _error(reply: Any) -> str:
    return str(reply.get("Error") or "") if isinstance(reply, dict) else ""


def _victims(reply: Any) -> dict[str, list[str]]:
    return {
        node: sorted(pod["UID"] for pod in each["Pods"])
        for node, each in reply["NodeNameToMetaVictims"].items()
    }


def _described(cluster: Cluster, victims: dict[str, list[str]]) -> str:
    if len(victims) != 1:
        return f"the scheduler's choice among {len(victims)} nodes" if victims else "nobody"
    [(node, uids)] = victims.items()
    return f"{', '.join(pod.full_name if (pod := cluster.pod(uid)) else uid for uid in uids)} on {node}"


def _some(title: str, names: Iterable[str]) -> str:
    found = list(names)
    more = f" and {len(found) - SHOWN} more" * (len(found) > SHOWN)
    return f"{title}: {', '.join(found[:SHOWN])}{more}" if found else ""
