"""Reading a recording."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import count
from pathlib import Path

import orjson

from extender.kube.schema import InputError, quote
from extender.server.bodies import MAX_PARSED
from extender.server.recording.recording import FORMAT, Entry

MAX_LINE = 2 * MAX_PARSED  # bytes: a request and its reply
_NOT_ONE = "it is not a recording from `reprieve serve --record`"


def entries(path: Path, note: Callable[[str], object]) -> Iterator[tuple[int, Entry]]:
    """Yield each line's number and entry, the header first. The file may have been unpacked."""
    has_header = False
    with (
        path.open("rb") as raw,
        gzip.open(raw) if raw.peek(2)[:2] == b"\x1f\x8b" else nullcontext(raw) as file,
    ):
        for number in count(1):
            try:
                line = file.readline(MAX_LINE + 1)
            except EOFError:
                note("The recording has no end: its server is still running, or was killed.")
                break
            except zlib.error as error:
                raise InputError(f"line {number}: the file is damaged: {error}") from None
            if not line:
                break
            if len(line) > MAX_LINE:
                raise InputError(
                    f"line {number}: longer than {MAX_LINE // 2**20} MiB" if has_header else _NOT_ONE
                )
            if text := line.removeprefix(b"\xef\xbb\xbf").strip():
                yield number, _entry(text, number) if has_header else _header(text)
                has_header = True
    if not has_header:
        raise InputError("it is empty")


def _entry(text: bytes, number: int) -> Entry:
    try:
        entry: Entry = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise InputError(f"line {number}: not valid JSON: {error.msg}") from None
    return entry


def _header(text: bytes) -> Entry:
    try:
        found = (header := _entry(text, 1))["format"]
    except (InputError, LookupError, TypeError):
        raise InputError(_NOT_ONE) from None
    if found != FORMAT:
        raise InputError(f"its format is {quote(found)}, and this release reads {FORMAT}")
    return header
