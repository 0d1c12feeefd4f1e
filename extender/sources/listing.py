"""Reading a list one item at a time. From the API server's cache it comes whole, and can be a gigabyte.

The standard library parses the items, because it says where each one ends. ijson takes five times as long.
"""

import codecs
import json
import json.scanner
import re
import sys
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any

import orjson

MAX_DEPTH = 10_000  # the API server refuses an object that is nested deeper

_ITEMS = re.compile(r'"items"\s*:\s*\[')  # only the list's kind, version and metadata come before it
_BETWEEN_ITEMS = re.compile(r"[\s,]*")
_LONGEST_TOKEN = 32  # characters, other than of a string. An error further from the end is not due to a cut
_DECODER = json.JSONDecoder()


def parse(text: bytes) -> Any:
    """Parse the API server's JSON. It stores objects too deep for orjson, which must not stop a watch."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if "depth" not in error.msg:
            raise
    return _deep_value(text.decode().lstrip(), 0)[0]


def _value(text: str, start: int) -> tuple[Any, int]:
    """Return the JSON value that starts here, and where it ends."""
    try:
        return _DECODER.raw_decode(text, start)
    except RecursionError:
        return _deep_value(text, start)


def _deep_value(text: str, start: int) -> tuple[Any, int]:
    """Use the library's slower scanner in Python, which takes two frames for a level, and no C stack."""
    decoder: Any = json.JSONDecoder()
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + 2 * MAX_DEPTH)
    try:
        return decoder.raw_decode(text, start)  # type: ignore[no-any-return]
    except RecursionError:
        raise ValueError(f"nested deeper than {MAX_DEPTH:,} levels") from None
    finally:
        sys.setrecursionlimit(limit)


class _Place(Enum):
    BEFORE_ITEMS = auto()
    IN_ITEMS = auto()
    AFTER_ITEMS = auto()


class ListReader:
    """Parses the items of a JSON list while it is still arriving."""

    def __init__(self) -> None:
        self._utf8 = codecs.getincrementaldecoder("utf-8")()  # a piece may end inside a character
        self._place = _Place.BEFORE_ITEMS
        self._head = ""  # the text before the first item
        self._unread = ""

    def feed(self, data: bytes) -> Iterator[Any]:
        """Yield the items that end in this piece of the list."""
        self._unread += self._utf8.decode(data)
        if self._place is _Place.BEFORE_ITEMS and (found := _ITEMS.search(self._unread)):
            self._head = self._unread[: found.end()]
            self._unread = self._unread[found.end() :]
            self._place = _Place.IN_ITEMS
        if self._place is _Place.IN_ITEMS:
            yield from self._whole_items()

    def _whole_items(self) -> Iterator[Any]:
        text = self._unread
        at = 0
        while True:
            if between := _BETWEEN_ITEMS.match(text, at):
                at = between.end()
            if text.startswith("]", at):
                self._place = _Place.AFTER_ITEMS
                break
            try:
                item, at = _value(text, at)
            except json.JSONDecodeError as error:
                if error.msg.startswith("Unterminated") or len(text) - error.pos < _LONGEST_TOKEN:
                    break  # the rest of the item has yet to arrive
                raise
            yield item
        self._unread = text[at:]

    def metadata(self) -> dict[str, Any]:
        """Return the list's own metadata. Raises ValueError if the list was cut short."""
        metadata: dict[str, Any] = orjson.loads(self._head + self._unread)["metadata"]
        return metadata
