"""Turning what the server sees into a recording's lines, in the order in which it acted on them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

import orjson

from extender.kube.kinds import AnyKind, kind_of
from extender.kube.owner import GroupKind, read_owner
from extender.kube.text import decode
from extender.policy.keys import annotations_read
from extender.server.recording.file import RecordingFile
from extender.server.recording.scrub import scrubbed, scrubbed_request
from extender.server.service import Service
from extender.sources.snapshot import Found

FORMAT = "kube-reprieve/recording/v1"

Entry = dict[str, Any]


class Recording:
    """No failure of this reaches a request or the watch. It only ends the recording."""

    def __init__(self, file: RecordingFile, annotations: Iterable[str] = ()) -> None:
        """annotations: to keep besides those that the extender and its policy read."""
        self._file, self._annotations = file, set(annotations)
        self._held: deque[Entry] = deque()  # from the first call that has decided, and has yet to reply

    def follow(self, service: Service) -> None:
        self._service, self._cluster, self._clock = service, service.cluster, service.clock
        self._started, is_live = self._clock.monotonic(), service.is_live
        self._add(lambda: {"format": FORMAT, "version": version("kube-reprieve"), "live": is_live})
        self._note_policy()
        service.policy.listeners.append(self._note_policy)
        self._cluster.source_listeners.append(self._note_change)
        service.tasks.listeners.append(self._note_turn)

    def note_object(self, found: Found) -> None:
        """For a snapshot, which has no watch."""
        api_version = str(found.raw.get("apiVersion") or "")
        if kind := kind_of(found.kind, api_version):
            self._note_change(kind, "", found.raw)
        if (owner_kind := GroupKind.of(api_version, found.kind)) in self._owners:
            self._note_change(owner_kind, "", found.raw)

    @contextmanager
    def call(self, route: str, body: bytes) -> Iterator["Call"]:
        """It is left out unless it gets a reply, from a server that is ready."""
        call = Call(partial(self._place, entry := Entry()))
        try:
            yield call
        finally:
            if call.reply and (entry or not self._service.not_ready()):
                if not entry:
                    self._place(entry)
                self._fill(entry, lambda: self._exchange(route, body, call.reply))
            else:
                self._unplace(entry)
            self._write()

    def close(self) -> None:
        self._file.close()

    def _exchange(self, route: str, body: bytes, reply: bytes) -> Entry:
        # Whole Nodes come last, and say nothing that the names do not.
        names, whole, _ = reply.partition(b',"Nodes":{"items":[')
        answer = orjson.Fragment(names + b"}" * bool(whole))
        return {"call": route, "request": scrubbed_request(body, self._annotations), "reply": answer}

    def _note_turn(self, work: object) -> None:
        """Only this periodic task changes answers without a write that the watch brings back."""
        if work == self._service.offload.tidy:
            self._add(lambda: {"turn": True})

    def _note_policy(self) -> None:
        policy, data = self._service.policy.loaded.policy.preemption, self._service.policy.source()
        self._annotations |= annotations_read(policy)
        self._owners = {each.group_kind: each.fields for each in policy.owner_kinds()}
        self._add(
            lambda: {
                "policy": data and decode(data),
                "annotations": sorted(self._annotations),
                "ownerFields": [[str(kind), path] for kind, paths in self._owners.items() for path in paths],
            }
        )

    def _note_change(self, kind: AnyKind, key: str, raw: object) -> None:
        def entry() -> Entry:
            if not isinstance(kind, GroupKind):
                return {"kind": kind, "key": key, "object": scrubbed(kind, raw, self._annotations)}
            owner = read_owner(kind, raw, self._owners.get(kind, ()))
            fields = owner and [[path, value and list(value)] for path, value in owner.fields]
            kept = owner and {"namespace": owner.namespace, "name": owner.name, "fields": fields}
            return {"ownerKind": list(kind), "key": owner.uid if owner else key, "object": kept}

        self._add(entry)

    def _add(self, make: Callable[[], Entry]) -> None:
        if self._file.is_open:
            self._held.append(entry := self._times())
            self._fill(entry, make)
            self._write()

    def _times(self) -> Entry:
        return {"at": round(self._clock.monotonic() - self._started, 6), "time": self._clock.wall()}

    def _place(self, entry: Entry) -> None:
        """Put a call after all that has happened so far."""
        self._unplace(entry)
        stale = sorted(map(list, self._cluster.owners.stale))
        entry |= self._times() | {"unavailable": sorted(self._cluster.unavailable), "stale": stale}
        entry["minorVersion"] = self._cluster.minor_version
        self._held.append(entry)

    def _unplace(self, entry: Entry) -> None:
        if entry:
            self._held = deque(each for each in self._held if each is not entry)

    def _fill(self, entry: Entry, make: Callable[[], Entry]) -> None:
        try:
            options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_NON_STR_KEYS
            entry["line"] = orjson.dumps(entry | make(), option=options) if self._file.is_open else b""
        except Exception as error:
            entry["line"] = b""
            self._file.stop(repr(error))

    def _write(self) -> None:
        while self._held and "line" in self._held[0]:
            self._file.add(self._held.popleft()["line"])


class Call:
    """One call, while it is being answered."""

    def __init__(self, on_decide: Callable[[], None]) -> None:
        self.on_decide, self.reply = on_decide, b""
