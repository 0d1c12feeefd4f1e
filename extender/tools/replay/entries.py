"""Reading a recording."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path

import orjson

from extender.kube.schema import InputError, quote
from extender.kube.text import open_text
from extender.server.bodies import MAX_PARSED
from extender.server.recording.recording import FORMAT, Entry

MAX_LINE = 2 * MAX_PARSED  # characters: a request and its reply
_NOT_ONE = "it is not a recording from `reprieve serve --record`"


def entries(path: Path, note: Callable[[str], object]) -> Iterator[tuple[int, Entry]]:
    """Yield each line's number and entry, the header first. The file may have been unpacked."""
    has_header = False
    for number, line in _lines(path, note):
        if len(line) > MAX_LINE:
            too_long = f"line {number}: longer than {MAX_LINE // 2**20} MiB"
            raise InputError(too_long if has_header else _NOT_ONE)
        if text := line.strip():
            yield number, _entry(text, number) if has_header else _header(text)
            has_header = True
    if not has_header:
        raise InputError("it is empty")


def _lines(path: Path, note: Callable[[str], object]) -> Iterator[tuple[int, str]]:
    number = 1
    with (
        path.open("rb") as raw,
        gzip.open(raw) if raw.peek(2)[:2] == b"\x1f\x8b" else nullcontext(raw) as file,
    ):
        try:
            text = open_text(file)
            while line := text.readline(MAX_LINE + 1):
                yield number, line
                number += 1
        except EOFError:
            note("The recording has no end: its server is still running, or was killed.")
        except zlib.error as error:
            raise InputError(f"line {number}: the file is damaged: {error}") from None


def _entry(text: str, number: int) -> Entry:
    try:
        entry: Entry = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise InputError(f"line {number}: not valid JSON: {error.msg}") from None
    return entry


def _header(text: str) -> Entry:
    try:
        found = (header := _entry(text, 1))["format"]
    except (InputError, LookupError, TypeError):
        raise InputError(_NOT_ONE) from None
    if found != FORMAT:
        raise InputError(f"its format is {quote(found)}, and this release reads {FORMAT}")
    return header
