"""The server's log. In both of its formats, nothing that a user wrote can begin a line."""

import json
import logging
import os
import textwrap
import threading
from datetime import UTC, datetime

from extender.kube.schema import printable
from extender.preempt.record.report import EVICTION_PREFIX, LOG_PREFIX

RECORDS = {"decision": LOG_PREFIX, "eviction": EVICTION_PREFIX}  # by their field in a JSON log

MAX_BACKLOG = 16 * 2**20  # bytes that wait to be written: thousands of decisions
LAST_LINES = 1  # seconds that the exit waits for them
_CHUNK = 2**20


def _field(record: logging.LogRecord) -> str | None:
    return next((name for name in RECORDS if hasattr(record, name)), None)


class Text(logging.Formatter):
    """One line for each message, with tracebacks indented under it."""

    def format(self, record: logging.LogRecord) -> str:
        # A record is JSON, which has its own escapes.
        message = record.getMessage() if _field(record) else printable(record.getMessage())
        line = f"{self.formatTime(record)} {record.levelname} {message}"
        if not record.exc_info:
            return line
        trace = "\n".join(map(printable, self.formatException(record.exc_info).split("\n")))
        return f"{line}\n{textwrap.indent(trace, '  ')}"


class Json(logging.Formatter):
    """One JSON object for each message."""

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields: dict[str, object] = {"time": time.replace("+00:00", "Z"), "level": record.levelname.lower()}
        if name := _field(record):
            fields |= {"message": RECORDS[name].strip(), name: getattr(record, name)}
        else:
            fields["message"] = record.getMessage()
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        return json.dumps(fields, separators=(",", ":"))  # unlike orjson, it takes any string


class Backlogged(logging.Handler):
    """Writes from a thread, so that a pipe which nobody reads cannot stop the server."""

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self.dropped = 0  # lines
        self._descriptor, self._backlog = descriptor, bytearray()
        self._changed = threading.Condition()
        threading.Thread(target=self._write, daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = f"{self.format(record)}\n".encode(errors="backslashreplace")
        except Exception:  # as in the library's handlers: a slip in a message must not fail its caller
            self.handleError(record)
            return
        with self._changed:
            if len(self._backlog) > MAX_BACKLOG:
                self.dropped += 1
            else:
                self._backlog += line
                self._changed.notify_all()

    def flush(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._backlog, LAST_LINES)

    def _write(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._backlog)
                text = bytes(self._backlog[:_CHUNK])
            try:
                # Not through sys.stderr, whose lock a blocked thread would hold at the exit.
                done, lost = os.write(self._descriptor, text), 0
            except OSError:
                done, lost = len(text), text.count(b"\n")
            with self._changed:
                del self._backlog[:done]
                self.dropped += lost
                self._changed.notify_all()


def dropped_lines() -> int:
    return sum(each.dropped for each in logging.getLogger().handlers if isinstance(each, Backlogged))


def log_to_stderr(*, as_json: bool) -> None:
    handler = Backlogged(2)
    handler.setFormatter(Json() if as_json else Text())
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    logging.captureWarnings(True)
