"""Reading recorded decisions and evictions, from a server or from saved logs, and finding a pod in them."""

import re
import ssl
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple, NotRequired

import orjson
from pydantic import TypeAdapter
from typing_extensions import TypedDict

from extender.kube.documents import naming
from extender.kube.schema import InputError, List, T, validate
from extender.kube.text import open_text
from extender.preempt.record.report import Eviction, Report, evicted
from extender.server.logs import RECORDS
from extender.tools.sidecar.fetching import Reply, from_url
from extender.tools.sidecar.session import RemoteError, reader_token

# kubectl, the kubelet and journald each put their own prefix before ours.
_FIELDS = {prefix.strip(): field for field, prefix in RECORDS.items()}  # by message
_TEXT_LINE = re.compile(rf"\bINFO ({'|'.join(_FIELDS)}) (\{{.*)")
_JSON_LINE = re.compile(rf'"message":"({"|".join(_FIELDS)})","(?:{"|".join(RECORDS)})":(\{{.*)')
_REFUSALS = {
    401: ": it does not know the token, so it may serve another cluster than the kubeconfig's",
    503: ": it may lack the right to create tokenreviews",
}


class _Served(TypedDict):
    """The reply to GET /decisions."""

    decisions: List[Report]
    evictions: NotRequired[List[Eviction]]


_REPORT, _EVICTION, _SERVED = TypeAdapter(Report), TypeAdapter(Eviction), TypeAdapter(_Served)


class Span(TypedDict):
    """How many decisions were searched, and the times of the first and the last."""

    decisions: int
    first: str | None
    last: str | None
    damagedLines: int


class History(NamedTuple):
    """The records that were read from servers or logs, oldest first."""

    decisions: list[Report]
    evictions: list[Eviction]
    damaged: int = 0  # log lines that began as a record and could not be read

    @classmethod
    def of(cls, decisions: Iterable[Report], evictions: Iterable[Eviction], damaged: int = 0) -> "History":
        """Every replica sees each eviction, and the one that was called knows most about it."""
        once = {each["uid"]: each for each in sorted(evictions, key=itemgetter("decided"))}
        by_time = itemgetter("time")
        return cls(sorted(decisions, key=by_time), sorted(once.values(), key=by_time), damaged)

    def has_evictions_of(self, entry: Report) -> bool:
        """False if a decision's forecast is all there is. A record without `workload` predates evictions."""
        return bool(self.evictions) and entry["mode"] == "shadow" and "workload" in entry

    def span(self) -> Span:
        times = [entry["time"] for entry in self.decisions]
        first, last = min(times, default=None), max(times, default=None)
        return Span(decisions=len(times), first=first, last=last, damagedLines=self.damaged)


class WhyEvicted(TypedDict):
    """What `reprieve explain --evicted -o json` prints."""

    pod: str
    searched: Span
    evictions: list[Eviction]
    evictedBy: list[Report]
    sparedBy: list[Report]  # decisions in which stock would have evicted it


async def from_server(url: str, tls: ssl.SSLContext | None = None, kubeconfig: Path | None = None) -> History:
    try:
        return served(await from_url(f"{url}/decisions", tls, partial(reader_token, kubeconfig)), url)
    except RemoteError as error:
        raise InputError(f"cannot get decisions (see --url and --log): {error}") from None


def served(reply: Reply, server: str) -> History:
    found = read_reply(reply, _SERVED, f"decisions from {server}")
    return History(found["decisions"], found.get("evictions", []))


def read_reply(reply: Reply, schema: TypeAdapter[T], what: str) -> T:
    try:
        if reply.status != 200:
            raise InputError(f"it answered {reply.status}" + _REFUSALS.get(reply.status, ""))
        return validate(schema, orjson.loads(reply.body))
    except ValueError as error:
        raise InputError(f"cannot get {what}: {error}") from None


def from_logs(paths: Iterable[Path]) -> History:
    """Read the records in saved logs, which may overlap and come in any order."""
    decisions: dict[bytes, Report] = {}
    evictions, damaged = [], 0
    for path in paths:
        with naming(path), path.open("rb") as file:  # opened once, because it may be a pipe
            lines = open_text(file, errors="replace")
            records = list(filter(None, map(_record_in, lines)))
        for field, text in records:
            try:
                if field == "eviction":
                    evictions.append(validate(_EVICTION, orjson.loads(text)))
                else:
                    entry = validate(_REPORT, orjson.loads(text))
                    decisions[orjson.dumps(entry, option=orjson.OPT_SORT_KEYS)] = entry
            except ValueError:
                damaged += 1
    if not (decisions or evictions):
        cause = f"{damaged} are damaged" if damaged else "give the log of the reprieve container, unpacked"
        raise InputError(f"no decision can be read from the log: {cause}")
    return History.of(decisions.values(), evictions, damaged)


def _record_in(line: str) -> tuple[str, str] | None:
    """Return the kind and the JSON of the record in a log line. Log shippers often wrap the line in JSON."""
    if line.startswith("{"):
        with suppress(ValueError):
            fields = orjson.loads(line)
            if (field := _FIELDS.get(str(fields.get("message")), "")) and field in fields:
                return field, orjson.dumps(fields[field]).decode()  # a shipper may have added fields
            wrapped = (_record_in(each) for each in fields.values() if isinstance(each, str))
            return next(filter(None, wrapped), None)
    if found := _TEXT_LINE.search(line):
        return _FIELDS[found[1]], found[2].strip()
    found = _JSON_LINE.search(line)
    return (_FIELDS[found[1]], found[2].strip().removesuffix("}")) if found else None


def why_evicted(past: History, pod: str) -> WhyEvicted:
    """Find the records that evicted or spared `pod`, a namespace/name that several pods may have had."""
    evictions = [each for each in past.evictions if each["pod"] == pod]
    taken = [
        entry
        for entry in past.decisions
        if not past.has_evictions_of(entry) and any(each["pod"] == pod for each in evicted(entry))
    ]
    for each in evictions:
        uid = each["preemptor"] and each["preemptor"]["uid"]
        before = [entry for entry in past.decisions if entry["uid"] == uid and entry["time"] <= each["time"]]
        taken += before[-1:]
    spared = [
        entry
        for entry in past.decisions
        if entry["mode"] == "enforce"
        and any(each["pod"] == pod and each["rule"] for each in entry["stock"]["victims"])
    ]
    taken.sort(key=itemgetter("time"))
    return WhyEvicted(pod=pod, searched=past.span(), evictions=evictions, evictedBy=taken, sparedBy=spared)
