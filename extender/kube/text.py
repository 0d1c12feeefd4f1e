"""The one place where the bytes of a user's file become text."""

import io
import json
import re
from gzip import GzipFile

import chardet

from extender.kube.schema import InputError

_SPREADSHEET_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")  # what Excel saves CSV in
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")


def open_text(file: io.BufferedReader | GzipFile, errors: str = "surrogateescape") -> io.TextIOWrapper:
    """Read JSON, YAML or a log, a piece at a time. By default, bad bytes are left for `checked` to refuse.

    These are Unicode, and their first four bytes tell UTF-8 from UTF-16. A detector that weighs the content
    would refuse a log with colours, or a dump with a container's binary output.
    """
    return io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]), errors, newline="")


def checked(text: str) -> str:
    """Return text from `open_text`, unless it had a bad byte."""
    if not text.isascii() and (bad := _ESCAPED_BYTE.search(text)):
        before = text[max(0, bad.start() - 40) : bad.start()]
        raise InputError(f"is not text in UTF-8 or UTF-16, after {before!r}; save it in UTF-8")
    return text


def decode(data: bytes) -> str:
    """Read a whole file of JSON or YAML."""
    return checked(open_text(io.BufferedReader(io.BytesIO(data))).read())


def decode_spreadsheet(data: bytes) -> str:
    """Read a whole CSV file. Nothing marks Windows-1252, so every byte is looked at."""
    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=_SPREADSHEET_ENCODINGS, no_match_encoding=None
    )
    if found["encoding"] is None:
        raise InputError("is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV in UTF-8")
    return data.decode(found["encoding"])
