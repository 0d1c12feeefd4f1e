"""Checks that a server answers, is in sync, and runs the policy that is on file."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import NamedTuple

import orjson
from prometheus_client.parser import text_string_to_metric_families
from pydantic import TypeAdapter

from extender.events.other_schedulers import REASON
from extender.kube.schema import List, printable, timestamp, validate
from extender.pending.waiters import HeldBack
from extender.tools.doctor.findings import OTHERS, POLICY, SERVER, Finding, sentence
from extender.tools.sidecar.fetching import Reply
from extender.tools.sidecar.session import RemoteError

Get = Callable[[str], Awaitable[Reply]]  # sends a GET for a route

RECENT = 86_400  # seconds
MAX_HELD_BACK = 20  # pods that get a line each
_HELD_BACK = TypeAdapter(List[HeldBack])


class Target(NamedTuple):
    """A server to check, and how to reach it."""

    name: str
    get: Get
    log: str  # where its log is, for a message
    standby: bool = False  # a standby's faults are only warnings, until it leads


class Running(NamedTuple):
    """What a server's metrics say of the policy that it runs, and of where its cluster comes from."""

    digest: str
    mode: str
    reloaded: bool  # false if the server could not load the latest version of its policy file
    on_snapshot: bool
    lacks_owners: bool = False  # the watch of some kind of owner is down
    is_routing_down: bool = False
    # When each other scheduler last preempted a protected pod, in seconds since the epoch.
    preempted: tuple[tuple[str, float], ...] = ()


async def probe(target: Target) -> tuple[Finding, Running | None]:
    fault = SERVER.warning if target.standby else SERVER.error
    try:
        ready, metrics = await target.get("/readyz"), await target.get("/metrics")
    except RemoteError as error:
        if error.status:  # the API server's refusal says nothing of the sidecar
            fix = "See that `kubectl port-forward` works to that pod, or reach it another way and give --url."
            return SERVER.unchecked(sentence(error), fix), None
        return fault(sentence(error), f"See {target.log}. Nothing is preempted while it is down."), None
    running = _running(metrics)
    if running is None:
        return fault(f"What answers at {target.name} is not kube-reprieve.", "See what has that port."), None
    if ready.status != 200:
        reason = ready.body[:200].decode(errors="replace").strip()
        fix = f"If it has not just started, see {target.log}."
        return fault(f"{target.name} is not ready: {reason}.", fix), running
    if running.on_snapshot:
        message = f"{target.name} serves a snapshot, and not the cluster."
        return fault(message, "Give it --kubeconfig."), running
    if running.lacks_owners:
        message = (
            f"{target.name} does not watch every kind that ownerState names, so it protects all their pods."
        )
        return SERVER.warning(
            message, f"See access and rules, below. The cause is also in {target.log}."
        ), running
    if running.is_routing_down:
        message = f"The webhook of {target.name} routes no pods, so they go to the default scheduler."
        fix = f"If it has not just started, see that a scheduler holds the Lease, and see {target.log}."
        return SERVER.error(message, fix), running
    return SERVER.ok(f"{target.name} is ready, and in sync with the API server."), running


def preempted_by_others(servers: Iterable[Running], now: float) -> Iterator[Finding]:
    last = dict(sorted(each for running in servers for each in running.preempted))  # the latest wins
    for scheduler, time in last.items():
        if now - time < RECENT:
            yield OTHERS.warning(
                f"The scheduler {printable(scheduler)} preempted a protected pod, last at {timestamp(time)}.",
                "Route its preemptors to the extender's scheduler. For the victims, see the sidecar's log, "
                f"or `kubectl get events -A --field-selector reason={REASON}`.",
            )


async def held_back(target: Target) -> list[Finding]:
    """List the pods that a protection holds back. That is no fault, and a status port does not name them."""
    try:
        pods = validate(_HELD_BACK, orjson.loads((await target.get("/held-back")).body)["pods"])
    except (RemoteError, ValueError, LookupError, TypeError):  # `probe` has reported a server that is down
        return []
    lines = [f"Pods that {target.name} holds back now: {len(pods):,}."]
    for each in pods[:MAX_HELD_BACK]:
        line = f"{each['pod']} is held back by {', '.join(each['heldBy'])}"
        line += f" ({', '.join(each['heldByBudgets'])})" if each["heldByBudgets"] else ""
        line += f" until {each['heldUntil']}" if each["heldUntil"] else ""
        lines.append(
            line + (f", and nominated to {each['nominatedNode']}." if each["nominatedNode"] else ".")
        )
    return [SERVER.ok(printable(line)) for line in lines if pods]


def _running(metrics: Reply) -> Running | None:
    try:
        families = text_string_to_metric_families(metrics.body.decode())
        every = [sample for family in families for sample in family.samples]
        samples = {sample.name: sample for sample in every}
        labels = samples["reprieve_policy_info"].labels
        return Running(
            labels["hash"],
            labels["mode"],
            bool(samples["reprieve_policy_last_reload_successful"].value),
            not any(sample.value for sample in every if sample.name == "reprieve_mirror_age_seconds"),
            any(sample.value for sample in every if sample.name == "reprieve_unwatched_owner_kinds"),
            any(sample.value for sample in every if sample.name == "reprieve_routing_down"),
            tuple(
                (sample.labels["scheduler"], sample.value)
                for sample in every
                if sample.name == "reprieve_protected_preempted_timestamp_seconds"
            ),
        )
    except (ValueError, LookupError):
        return None


def compare(target: Target, running: Running | None, digest: str | None, source: str) -> Iterator[Finding]:
    """Check that the server runs the policy on file. `digest` is that policy's, or None if it is unknown."""
    fault = POLICY.warning if target.standby else POLICY.error
    if running is None:
        yield POLICY.unchecked(
            f"The policy that {target.name} runs is not known.", "Mend the server check first."
        )
    elif not running.reloaded:
        yield fault(
            f"{target.name} cannot load its policy file, and keeps policy {running.digest}. It would not "
            "start again.",
            f"The cause is in {target.log}. `reprieve check-policy FILE` shows it too.",
        )
    elif digest and running.digest != digest:
        yield fault(
            f"{target.name} runs policy {running.digest}, but {source} is {digest}.",
            "An edit to a ConfigMap takes a minute or two to reach a pod. If this lasts, the server reads "
            "another file: see its --policy.",
        )
    elif digest:
        effect = ", which protects nothing yet" if running.mode == "shadow" else ""
        yield POLICY.ok(f"{target.name} runs policy {digest}, as on file, in {running.mode} mode{effect}.")
