"""The policy in force, and following its file."""

import asyncio
import logging
from pathlib import Path

from extender.cluster.mirror import Cluster
from extender.kube.documents import naming
from extender.kube.schema import InputError, printable
from extender.policy import file
from extender.policy.file import Loaded
from extender.policy.standings import Standings

log = logging.getLogger(__name__)

PODS_PER_TURN = 200  # judged between two chances for a request


class PolicyFile:
    def __init__(self, cluster: Cluster, path: Path | None = None) -> None:
        """path: None for the default policy. Raises InputError: there is no last good policy yet."""
        self.failures = 0
        self.is_current = True  # the file as it stands is the policy in force
        self._cluster, self._path = cluster, path
        # Each is the file's bytes, or why it could not be read.
        self._last_read: bytes | str = b""
        self._last_tried: bytes | str = b""
        loaded = Loaded()
        if path:
            with naming(path):
                self._last_read = self._last_tried = file.read(path)
                loaded = file.parse(self._last_read)
        self._enforce(loaded, Standings(cluster, loaded.policy))

    @property
    def is_shadow(self) -> bool:
        return self.loaded.policy.preemption.mode == "shadow"

    async def poll(self) -> None:
        """Reading by path sees an edit, a rename and a ConfigMap's symlink swap alike."""
        if self._path is None:
            return
        before, self._last_read = self._last_read, await asyncio.to_thread(_content, self._path)
        # Half of a file can be a valid policy that protects less, so wait until two reads agree.
        if self._last_read != before or self._last_read == self._last_tried:
            return
        self._last_tried = content = self._last_read
        try:
            with naming(self._path):
                if isinstance(content, str):
                    raise InputError(content)
                loaded = await asyncio.to_thread(file.parse, content)
        except InputError as error:
            self.is_current, self.failures = False, self.failures + 1
            log.error("keeping policy %s: %s", self.loaded.digest, printable(str(error)))
            return
        standings = Standings(self._cluster, loaded.policy)
        await _catch_up(standings)  # or the next request would have to judge every pod
        self._enforce(loaded, standings)

    async def judge_ahead(self) -> None:
        """Keep the standings current, so that a request finds little to do."""
        await _catch_up(self.standings)

    def _enforce(self, loaded: Loaded, standings: Standings) -> None:
        self.loaded, self.standings, self.is_current = loaded, standings, True
        preemption = loaded.policy.preemption
        log.info(
            "using policy %s: mode %s, rules: %d", loaded.digest, preemption.mode, len(preemption.protect)
        )
        for warning in file.warnings(loaded.policy):
            log.warning("%s", warning)


async def _catch_up(standings: Standings) -> None:
    while not standings.catch_up(PODS_PER_TURN):  # noqa: ASYNC110 (it works, and does not wait)
        await asyncio.sleep(0)


def _content(path: Path) -> bytes | str:
    try:
        return file.read(path)
    except OSError as error:
        return str(error.strerror)
