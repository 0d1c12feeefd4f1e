"""Each decision's log line, and the record of the recent ones."""

import heapq
import logging
from collections import deque
from itertools import count

import orjson

from extender.verbs.report import LOG_PREFIX, Report, evicted

log = logging.getLogger(__name__)

# Apart, so that a preemptor that is refused again and again cannot push the evictions out.
MAX_EVICTIONS = 5000
MAX_REFUSALS = 1000


class History:
    def __init__(self) -> None:
        self._evictions: deque[tuple[int, bytes]] = deque(maxlen=MAX_EVICTIONS)
        self._refusals: deque[tuple[int, bytes]] = deque(maxlen=MAX_REFUSALS)
        self._order = count()

    def add(self, entry: Report) -> None:
        line = orjson.dumps(entry)
        log.info("%s%s", LOG_PREFIX, line.decode())
        (self._evictions if evicted(entry) else self._refusals).append((next(self._order), line))

    def as_json(self) -> bytes:
        """Oldest first."""
        lines = (line for _, line in heapq.merge(self._evictions, self._refusals))
        return b'{"decisions":[%b]}' % b",".join(lines)
