"""A recording's file: gzip, written from a thread, up to a limit."""

import logging
import os
import threading
import zlib
from pathlib import Path

from extender.kube.documents import naming

log = logging.getLogger(__name__)

MAX_BACKLOG = 64 * 2**20  # bytes that wait for a slow disk
LAST_WRITE = 2  # seconds that the exit waits for them
_GZIP = 31  # zlib's number for that container
_BATCH = 2**20  # bytes of lines. The file stops within this of its limit
_TRAILER = 16  # bytes that end the file


class RecordingFile:
    """Once a line cannot be written, no later one is. So what the file holds has no gaps."""

    def __init__(self, path: Path, limit: int) -> None:
        """limit: bytes. Raises InputError."""
        self.is_open, self._path, self._left = True, path, limit - _TRAILER
        self._backlog, self._changed = bytearray(), threading.Condition()
        with naming(path):  # it names every pod, so it is for its owner alone
            self._file = os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab")
        self._thread = threading.Thread(target=self._write, daemon=True)
        self._thread.start()
        # A restart must neither fail nor wipe out what led to it.
        if path.stat().st_size:
            self.stop("it is not empty. Move it, and restart")

    def add(self, line: bytes) -> None:
        with self._changed:
            if len(self._backlog) > MAX_BACKLOG:
                self.stop("the disk does not keep up")
            if self.is_open:
                self._backlog += line
                self._changed.notify()

    def close(self) -> None:
        self.stop("")
        self._thread.join(LAST_WRITE)

    def stop(self, cause: str) -> None:
        with self._changed:
            if cause and self.is_open:
                log.warning("nothing more is recorded in %s: %s", self._path, cause)
            self.is_open = False
            self._changed.notify()

    def _write(self) -> None:
        try:
            with self._file:
                packer, has_begun = zlib.compressobj(3, wbits=_GZIP), False
                while lines := self._next_batch():
                    # Flushed, so that it can be read even if the process is killed.
                    trial = packer.copy()
                    packed = trial.compress(lines) + trial.flush(zlib.Z_SYNC_FLUSH)
                    if len(packed) > self._left:
                        self.stop("it has reached --record-limit")
                        break
                    packer, self._left, has_begun = trial, self._left - len(packed), True
                    self._file.write(packed)
                    self._file.flush()
                self._file.write(packer.flush() * has_begun)
        except OSError as error:
            self.stop(str(error.strerror))
        self._backlog.clear()

    def _next_batch(self) -> bytes:
        with self._changed:
            self._changed.wait_for(lambda: self._backlog or not self.is_open)
            end = self._backlog.find(b"\n", _BATCH) + 1 or len(self._backlog)
            lines = bytes(self._backlog[:end])
            del self._backlog[:end]
            return lines
