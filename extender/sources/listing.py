"""Reading a list one item at a time. From the API server's cache it comes whole, and can be a gigabyte."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson

from scoring.json_items import STATE_SIZE, edges


class ListReader:
    def __init__(self) -> None:
        self._state = np.zeros(STATE_SIZE, np.int64)
        self._envelope = bytearray()  # all but the items, each of which is left as {}
        self._item: list[bytes] | None = None  # the pieces of one that has begun

    def feed(self, data: bytes) -> Iterator[Any]:
        """The items that end in this piece."""
        start = 0
        for edge in edges(np.frombuffer(data, np.uint8), self._state).tolist():
            if self._item is None:
                self._envelope += data[start:edge] + b"{}"
                self._item = []
            else:
                text, self._item = b"".join([*self._item, data[start:edge]]), None
                yield orjson.loads(text)
            start = edge
        if self._item is None:
            self._envelope += data[start:]
        else:
            self._item.append(data[start:])

    def metadata(self) -> dict[str, Any]:
        """The list's own. Raises ValueError if it was cut short."""
        metadata: dict[str, Any] = orjson.loads(self._envelope)["metadata"]
        return metadata
