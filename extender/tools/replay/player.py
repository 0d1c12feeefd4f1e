"""Playing a recording to a server in this process, whose cache and clock follow the recording."""

import asyncio
import io
import math
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import aiohttp
import orjson

from extender.cache.cluster import Cluster
from extender.kube.documents import naming
from extender.kube.kinds import KINDS
from extender.kube.owner import GroupKind, Owner, Value
from extender.kube.schema import InputError, timestamp
from extender.policy import file
from extender.policy.keys import annotations_read
from extender.policy.plugins.finding import built_in_name
from extender.server.lifecycle import listening
from extender.server.recording.recording import Entry
from extender.server.routes import Routes
from extender.server.service import Service
from extender.sources.reflector import metadata
from extender.tools.replay.differences import difference
from extender.tools.replay.entries import entries
from extender.tools.replay.stand_ins import RecordedApi, RecordedClock, RecordedWatcher
from scoring.jit import compile_kernels

ROUTES = ("filter", "offload/filter", "prioritize", "preempt")
_DEFAULT_POLICY = "apiVersion: kube-reprieve/v1\nkind: Policy\n"


class Difference(NamedTuple):
    """A call whose answer is not the recorded one."""

    time: str
    route: str
    pod: str
    change: str


class Played(NamedTuple):
    """The outcome of a replay."""

    milliseconds: dict[str, list[float]]  # of each call, by route
    differences: list[Difference]
    behind: float  # the most seconds by which a call was late, for the speed that was asked
    plugin_errors: dict[str, int]  # by the plugin's kind and name


class _Player:
    """Applies one entry at a time."""

    def __init__(
        self, policy: Path, follows_policy: bool, is_live: bool, note: Callable[[str], object]
    ) -> None:
        self.cluster, self.clock = Cluster(), RecordedClock()
        self._api, self._policy, self._follows_policy, self._note = (
            RecordedApi(self.cluster),
            policy,
            follows_policy,
            note,
        )
        self._watcher = RecordedWatcher(self._api, self.cluster)
        self._watcher.in_sync.set()
        self._watcher.has_asked_version = True
        for reflector in self._watcher.reflectors.values():
            reflector.has_answer = True
        self.service = Service(self.cluster, self._watcher if is_live else None, policy, self.clock)

    def note_gaps(self, first_policy: Entry) -> None:
        policy = self.service.policy.loaded.policy.preemption
        fields = {(kind, tuple(path)) for kind, path in first_policy["ownerFields"]}
        for key in sorted(annotations_read(policy).difference(first_policy["annotations"])):
            self._note(f"The annotation {key} was not recorded from the start. Use --record-annotation.")
        for kind in policy.owner_kinds():
            if any((str(kind.group_kind), path) not in fields for path in kind.fields):
                self._note(
                    f"The state of {kind.kind} owners was not recorded from the start, so it protects."
                )

    async def apply(self, entry: Entry) -> None:
        self.clock.at, self.clock.time = float(entry["at"]), float(entry["time"])
        if "kind" in entry:
            reflector, key, raw = self._watcher.reflectors[entry["kind"]], entry["key"], entry["object"]
            if raw is None:
                reflector.drop(key)
            self._api.note(entry["kind"], key if raw is None else reflector.take(raw), raw)
        elif "ownerKind" in entry:
            self._change_owner(GroupKind(*entry["ownerKind"]), entry["key"], entry["object"])
        elif "turn" in entry:
            await self.service.tasks.run_once()
        elif "policy" in entry and self._follows_policy:
            _write_policy(self._policy, entry)
            for _ in range(2):  # two reads have to agree
                await self.service.policy.poll()
        elif "call" in entry:
            self.cluster.unavailable.clear()
            self.cluster.unavailable.update(kind for kind in KINDS if kind in entry["unavailable"])
            self.cluster.minor_version = entry.get("minorVersion")
            stale = {GroupKind(*each) for each in entry["stale"]}
            for kind in stale | self.cluster.owners.stale:
                self.cluster.owners.set_stale(kind, kind in stale)

    def _change_owner(self, kind: GroupKind, uid: str, kept: Entry | None) -> None:
        if kept is None:
            self.cluster.remove(kind, uid)
        else:
            fields = tuple((tuple(path), value and Value(*value)) for path, value in kept["fields"])
            self.cluster.put(Owner(kind, uid, kept["namespace"], kept["name"], fields))


def _write_policy(path: Path, entry: Entry) -> None:
    data = (entry["policy"] or _DEFAULT_POLICY).encode()
    # Naming a module would run it, and a recording may come from anyone.
    if own := [each.name for each in file.parse(data).policy.plugins() if not built_in_name(each.name)]:
        raise InputError(f"its policy has the plugin {own[0]}, whose code is not recorded. Give --policy")
    path.write_bytes(data)


@contextmanager
def _at_line(number: int) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"line {number}: not as `serve --record` writes it: {error!r}") from None


async def play(path: Path, policy: Path | None, speed: float, note: Callable[[str], object]) -> Played:
    """speed: 1 is as recorded, and infinity is without pauses. Raises InputError."""
    if policy:
        file.load(policy)  # so that its errors are not put down to the recording
    with tempfile.TemporaryDirectory() as folder, naming(path):
        lines, recorded = entries(path, note), Path(folder, "policy.yaml")
        (_, header), (number, first_policy) = next(lines), next(lines, (2, {}))
        with _at_line(number):
            if not policy:
                _write_policy(recorded, first_policy)
            player = _Player(policy or recorded, not policy, bool(header["live"]), note)
        compile_kernels()
        await player.service.policy.warm_up()
        player.service.started, routes = True, Routes(player.service)
        try:
            async with (
                listening(routes, routes.app(), "127.0.0.1", 0) as url,
                aiohttp.ClientSession(url) as http,
            ):
                played = await _play(player, lines, http, speed)
        finally:
            player.service.tasks.stop()
        with _at_line(number):
            player.note_gaps(first_policy)
        if not played.milliseconds:
            raise InputError(
                "it holds no calls. Was the scheduler wired to that server, and did any pod need it?"
            )
        return played


async def _play(
    player: _Player, lines: Iterator[tuple[int, Entry]], http: aiohttp.ClientSession, speed: float
) -> Played:
    milliseconds, differences, behind = defaultdict[str, list[float]](list), [], 0.0
    origin: tuple[float, float] | None = None  # of the first call: its time in the recording, and here
    for number, entry in lines:
        with _at_line(number):
            if "call" in entry and not origin:  # as before a server is ready
                await player.service.policy.warm_on_cluster()
                await player.service.policy.judge_ahead()
                origin = entry["at"], time.perf_counter()
            if origin and speed < math.inf:
                early = origin[1] + (entry["at"] - origin[0]) / speed - time.perf_counter()
                behind = max(behind, -early)
                await asyncio.sleep(max(early, 0))
            await player.apply(entry)
            if "call" not in entry:
                continue
            if (route := entry["call"].partition("?")[0].removeprefix("/")) not in ROUTES:
                raise ValueError("an unknown route")
            body, started = orjson.dumps(entry["request"]), time.perf_counter()
            async with http.post(entry["call"], data=io.BytesIO(body)) as response:
                reply = await response.read()
            milliseconds[route].append(1000 * (time.perf_counter() - started))
            if change := difference(player.cluster, route, entry["reply"], orjson.loads(reply)):
                pod = entry["request"]["Pod"]
                name = f"{metadata(pod, 'namespace') or 'default'}/{metadata(pod, 'name')}"
                differences.append(Difference(timestamp(entry["time"], "milliseconds"), route, name, change))
            await player.service.tasks.finish_spawned()
    return Played(milliseconds, differences, behind, _plugin_errors(player))


def _plugin_errors(player: _Player) -> dict[str, int]:
    samples = (each for family in player.service.policy.guard.collect() for each in family.samples)
    errors = (each for each in samples if each.name == "reprieve_plugin_errors_total" and each.value)
    return {f"{each.labels['kind']} {each.labels['plugin']}": int(each.value) for each in errors}
