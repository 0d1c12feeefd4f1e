"""Answers from recorded decisions: a server's, or those in saved logs."""

import io
import json
import re
import ssl
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import orjson
from pydantic import TypeAdapter
from typing_extensions import TypedDict

from extender.kube.documents import naming
from extender.kube.schema import InputError, List, validate
from extender.preemption.record import Report, evicted
from extender.runtime.logs import LOG_PREFIX
from extender.tools.sidecar.fetching import Reply, from_url
from extender.tools.sidecar.session import RemoteError

# kubectl, the kubelet and journald each put their own prefix before ours.
_MESSAGE = LOG_PREFIX.strip()
_TEXT_LINE = re.compile(rf"\bINFO {LOG_PREFIX}(\{{.*)")
_JSON_LINE = re.compile(rf'"message":"{_MESSAGE}","decision":(\{{.*)')


class _Served(TypedDict):
    """The reply to GET /decisions."""

    decisions: List[Report]


_REPORT, _SERVED = TypeAdapter(Report), TypeAdapter(_Served)


class History(NamedTuple):
    """The recorded decisions that were read from servers or logs."""

    decisions: list[Report]  # oldest first
    damaged: int = 0  # log lines that began as a decision and could not be read


class Span(TypedDict):
    """How many decisions were searched, and the times of the first and the last."""

    decisions: int
    first: str | None
    last: str | None
    damagedLines: int


class WhyEvicted(TypedDict):
    """What `reprieve explain --evicted -o json` prints."""

    pod: str
    searched: Span
    evictedBy: list[Report]
    sparedBy: list[Report]  # decisions in which stock would have evicted it


class RuleTotal(TypedDict):
    """What one rule would have changed, had the policy been enforced."""

    rule: str
    pods: int  # that stock evicted, and enforcing would have spared
    heldBack: int  # preemptors that enforcing would have refused


class ShadowTotals(TypedDict):
    """What `reprieve explain --shadow -o json` prints."""

    searched: Span
    different: int  # decisions
    evictedInstead: int  # pods that only enforcing would have evicted
    rules: list[RuleTotal]


async def from_server(url: str, tls: ssl.SSLContext | None = None) -> History:
    try:
        return served(await from_url(f"{url}/decisions", tls), url)
    except RemoteError as error:
        raise InputError(f"cannot get decisions (see --url and --log): {error}") from None


def served(reply: Reply, server: str) -> History:
    try:
        if reply.status != 200:
            raise InputError(f"it answered {reply.status}")
        return History(validate(_SERVED, orjson.loads(reply.body))["decisions"])
    except ValueError as error:
        raise InputError(f"cannot get decisions from {server}: {error}") from None


def from_logs(paths: Iterable[Path]) -> History:
    """Read the decisions in saved logs, which may overlap and come in any order."""
    decisions: dict[bytes, Report] = {}
    damaged = 0
    for path in paths:
        with naming(path), path.open("rb") as file:  # opened once, because it may be a pipe
            lines = io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), errors="replace")
            texts = list(filter(None, map(_decision_in, lines)))
        for text in texts:
            try:
                entry = validate(_REPORT, orjson.loads(text))
                decisions[orjson.dumps(entry, option=orjson.OPT_SORT_KEYS)] = entry
            except ValueError:
                damaged += 1
    if not decisions:
        cause = f"{damaged} are damaged" if damaged else "give the log of the reprieve container, unpacked"
        raise InputError(f"no decision can be read from the log: {cause}")
    return History(sorted(decisions.values(), key=lambda entry: entry["time"]), damaged)


def _decision_in(line: str) -> str:
    """Return the JSON of the decision in a log line, or "". Log shippers often wrap the line in JSON."""
    if line.startswith("{"):
        with suppress(ValueError):
            fields = orjson.loads(line)
            if fields.get("message") == _MESSAGE and "decision" in fields:  # a shipper may have added fields
                return orjson.dumps(fields["decision"]).decode()
            wrapped = (_decision_in(each) for each in fields.values() if isinstance(each, str))
            return next(filter(None, wrapped), "")
    if found := _TEXT_LINE.search(line):
        return found[1].strip()
    found = _JSON_LINE.search(line)
    return found[1].strip().removesuffix("}") if found else ""


def why_evicted(past: History, pod: str) -> WhyEvicted:
    """Find the decisions that evicted or spared `pod`, a namespace/name that several pods may have had."""
    taken = [entry for entry in past.decisions if any(each["pod"] == pod for each in evicted(entry))]
    spared = [
        entry
        for entry in past.decisions
        if entry["mode"] == "enforce"
        and any(each["pod"] == pod and each["rule"] for each in entry["stock"]["victims"])
    ]
    return WhyEvicted(pod=pod, searched=_span(past), evictedBy=taken, sparedBy=spared)


def shadow_totals(past: History) -> ShadowTotals:
    """Total what enforcing would have changed. A pod counts once, however often the scheduler asked."""
    past = past._replace(decisions=[entry for entry in past.decisions if entry["mode"] == "shadow"])
    spared: defaultdict[str, set[str]] = defaultdict(set)
    held_back: defaultdict[str, set[str]] = defaultdict(set)
    instead, different = set(), 0
    for entry in past.decisions:
        theirs = {each["uid"]: each["rule"] for each in entry["stock"]["victims"]}
        only_ours = {each["uid"] for each in entry["victims"] if not each["leaving"]} - theirs.keys()
        instead |= only_ours
        different += bool(only_ours or any(theirs.values()))
        for uid, rule in theirs.items():
            if rule:
                spared[rule].add(uid)
        for name in entry["heldBy"]:
            held_back[name].add(entry["uid"])
    rules = [
        RuleTotal(rule=rule, pods=len(spared[rule]), heldBack=len(held_back[rule]))
        for rule in sorted(spared.keys() | held_back.keys())
    ]
    rules.sort(key=lambda total: -total["pods"])
    return ShadowTotals(searched=_span(past), different=different, evictedInstead=len(instead), rules=rules)


def _span(past: History) -> Span:
    times = [entry["time"] for entry in past.decisions]
    first, last = min(times, default=None), max(times, default=None)
    return Span(decisions=len(times), first=first, last=last, damagedLines=past.damaged)
