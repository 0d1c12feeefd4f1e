"""Amounts, losses and costs, in the words and units of a pod's owner."""

from extender.kube.pod import DEFAULT_GRACE
from extender.preempt.record.losses import Loss


def amount_in_words(name: str, amount: int) -> str:
    if name == "cpu":
        return f"cpu {amount / 1000:g}"
    if name in ("memory", "ephemeral-storage") or name.startswith("hugepages-"):
        return f"{name} {-(-amount // 2**20)}Mi"
    return f"{name} {amount}"


def loss_in_words(loss: Loss, workload: str) -> str:
    """workload: as namespace/Kind/name."""
    sentences = [*filter(None, (_service(loss, workload.rpartition("/")[2]), _work(loss)))] or [
        "Loses no work"
    ]
    if loss.get("localData"):
        sentences.append("The data in its emptyDir or ephemeral volume is lost")
    sentences.append(_afterwards(loss))
    if loss["gangSize"] > 1:
        sentences.append(f"It stops a gang of {loss['gangSize']} pods")
    if dependents := loss.get("dependents"):
        pods = "pod that depends" if dependents == 1 else "pods that depend"
        sentences.append(f"It stops {dependents} more {pods} on it")
    if loss.get("graceSeconds", 0) > DEFAULT_GRACE:
        sentences.append(f"It may take {_duration(loss['graceSeconds'])} to go")
    return ". ".join(sentences) + "."


def _service(loss: Loss, name: str) -> str:
    if loss.get("outage") == "last-ready-pod":
        return f"Takes {name}'s last ready pod"
    if loss.get("outage") == "majority":
        return f"Takes {name}'s majority: {loss['readyReplicas']} of its {loss['replicas']} pods were ready"
    ready = loss.get("readyReplicas")
    return f"Takes one of {name}'s {ready} ready pods" if ready else ""


def _work(loss: Loss) -> str:
    hours, requests = loss["workSeconds"] / 3600, loss["requests"]
    amounts = [f"{_number(hours * requests['cpu'] / 1000)} core-hours"] if "cpu" in requests else []
    amounts += [f"{_number(hours * n)} hours of {name}" for name, n in requests.items() if "/" in name]
    in_brackets = f" ({', '.join(amounts)})" if amounts else ""
    return f"Loses {_duration(loss['workSeconds'])} of work{in_brackets}" if hours else ""


def _afterwards(loss: Loss) -> str:
    if not loss["willBeReplaced"]:
        return "No controller will replace it"
    if loss["tiedToNode"]:
        return "It is tied to this node, so its replacement waits"
    if loss["fitsElsewhere"]:
        return "On its own, its replacement would fit on another node"
    return "No other node has room for its replacement"


def cost_in_words(parts: dict[str, float], plugin: str | None) -> str:
    """Only the default's unit is known."""
    scale, unit = (60, " node-minutes") if plugin == "default" else (1, "")
    total = f"Cost: {_number(sum(parts.values()) / scale)}{unit}"
    named = [f"{name} {_number(part / scale)}" for name, part in parts.items() if part]
    return f"{total}." if len(parts) == 1 or not named else f"{total} ({', '.join(named)})."


def _number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def _duration(seconds: int) -> str:
    """Two units at most, as kubectl shows an age."""
    minutes, hours, days = seconds // 60, seconds // 3600, seconds // 86400
    if days:
        return f"{days}d{hours % 24}h"
    return f"{hours}h{minutes % 60}m" if hours else f"{minutes}m{seconds % 60}s" if minutes else f"{seconds}s"
