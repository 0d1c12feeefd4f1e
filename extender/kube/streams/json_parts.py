"""JSON, through a window that moves along the text. It is many times faster than reading it as YAML.

The standard library parses every value. ijson takes three times as long, and gives no line for an error.
"""

import json
import re
from collections import Counter
from collections.abc import Generator, Iterator
from typing import Any, NoReturn

from extender.kube.documents import OnRepeat
from extender.kube.invisible import invisible_in, to_retype
from extender.kube.schema import InputError, quote
from extender.kube.streams.parts import Part

AHEAD = 2**16  # characters. With this many in the window, no number is cut, and few objects are parsed twice
_BLANK = re.compile(r"[ \t\r\n\ufeff]*")  # each of several joined files may have a byte order mark


class JsonReader:
    """Steps through a document and its `items`, and leaves what is inside them to the library."""

    def __init__(self, chunks: Iterator[str], repeated: OnRepeat, split: bool) -> None:
        self._chunks = chunks
        self._repeated = repeated
        self._split = split
        self._decoder = json.JSONDecoder(object_pairs_hook=self._object)
        self._document = 0
        self._window = ""
        self._at = 0  # in the window
        self._lines = 0  # before the window
        self._columns = 0  # before the window, on its first line

    def parts(self) -> Iterator[Part]:
        while first := self._peek():
            if first == "{":
                value: object = yield from self._mapping()
            else:
                value = (yield from self._items("", {})) if first == "[" else self._value()
            yield Part(self._document, "", value)
            self._document += 1

    def _mapping(self) -> Generator[Part, None, object]:
        pairs: list[tuple[str, Any]] = []
        for _ in self._members("}"):
            if self._peek() != '"':
                self._fail("Expecting property name enclosed in double quotes", self._at)
            key = self._value()
            self._expect(":")
            is_list = key == "items" and self._peek() == "["
            pairs.append((key, (yield from self._items(key, dict(pairs))) if is_list else self._value()))
        return self._object(pairs)

    def _items(self, key: str, head: dict[str, Any]) -> Generator[Part, None, object]:
        items: list[object] = []
        empty: list[object] = []
        split = self._split
        for _ in self._members("]"):
            item = self._value()
            # Its kind may have to wait for the list's. Once one stays, so do the rest, to keep their order.
            if split := split and isinstance(item, dict) and any(map(_has_type, (item, head))):
                yield Part(self._document, f"{key}[{len(items)}]", item, head)
            items.append(empty if split else item)
        return items

    def _members(self, closing: str) -> Iterator[None]:
        """Stop before each member of the object or array that opens here."""
        self._at += 1
        if self._peek() != closing:
            yield
            while self._peek() != closing:
                self._expect(",")
                yield
        self._at += 1

    def _expect(self, char: str) -> None:
        if self._peek() != char:
            self._fail(f"Expecting {char!r} delimiter", self._at)
        self._at += 1

    def _peek(self) -> str:
        """Skip blanks, and return the next character; or nothing, at the end."""
        while True:
            if blank := _BLANK.match(self._window, self._at):
                self._at = blank.end()
            if len(self._window) - self._at >= AHEAD or not self._read_more():
                return self._window[self._at : self._at + 1]

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, self._at = self._decoder.raw_decode(self._window, self._at)
                return value
            except json.JSONDecodeError as error:
                may_be_cut = error.msg.startswith("Unterminated") or len(self._window) - error.pos < AHEAD
                if not (may_be_cut and self._read_more()):
                    self._fail(error.msg, error.pos)

    def _read_more(self) -> bool:
        """Move the window up to here, and at least double it, so that a long value takes linear time."""
        more: list[str] = []
        wanted = len(self._window) - self._at
        for chunk in self._chunks:
            more.append(chunk)
            if (wanted := wanted - len(chunk)) < 0:
                break
        if more:
            self._lines, self._columns = self._place(self._at)
            self._window = "".join([self._window[self._at :], *more])
            self._at = 0
        return bool(more)

    def _place(self, at: int) -> tuple[int, int]:
        lines = self._window.count("\n", 0, at)
        start = self._window.rfind("\n", 0, at) + 1
        return self._lines + lines, at - start + (0 if lines else self._columns)

    def _fail(self, cause: str, at: int) -> NoReturn:
        line, column = self._place(at)
        if invisible_in(found := self._window[at : at + 1]):
            raise InputError(f"line {line + 1} column {column + 1}: {to_retype(found)}") from None
        raise InputError(f"{cause}: line {line + 1} column {column + 1}") from None

    def _object(self, pairs: list[tuple[str, object]]) -> dict[str, object]:
        found = dict(pairs)
        if len(found) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            # The decoder does not tell where it is, so the object's first keys stand in for a line.
            keys = ", ".join(map(quote, list(found)[:5]))
            self._repeated(f"{quote(key)} is given twice, in an object with the keys {keys}")
        return found


def _has_type(raw: dict[str, Any]) -> bool:
    return bool(raw.get("kind") and raw.get("apiVersion"))
