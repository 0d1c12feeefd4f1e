"""Reading any number of JSON or YAML documents, which `>>` may have joined, a piece at a time."""

import io
from collections.abc import Iterable, Iterator
from itertools import chain

from extender.kube.documents import OnRepeat, refuse
from extender.kube.schema import InputError
from extender.kube.streams.json_parts import JsonReader
from extender.kube.streams.parts import Part
from extender.kube.streams.yaml_parts import YamlReader
from extender.kube.text import checked, decode, open_text

# Characters.
CHUNK = 2**20
MAX_PART = 64 * 2**20  # etcd stores objects of 1.5 MiB


def chunks(file: io.BufferedReader) -> Iterator[str]:
    """Yield the text in whole lines, unless one is very long. Bad bytes are left for `parts` to refuse."""
    with open_text(file) as text:
        while chunk := text.read(CHUNK):
            yield chunk + text.readline(CHUNK)


def parts(text: Iterable[str], repeated: OnRepeat = refuse, *, split: bool = True) -> Iterator[Part]:
    """Yield each document. With `split`, the items of a list come first, and leave [] in their places."""
    held = 0

    def bounded() -> Iterator[str]:
        nonlocal held
        for chunk in text:
            if (held := held + len(chunk)) > MAX_PART:
                cause = "one object, or a list whose items lack their kind or apiVersion,"
                raise InputError(f"{cause} is larger than {MAX_PART // 2**20} MiB")
            yield checked(chunk)

    pieces = bounded()
    first = next(pieces, "")
    reader = JsonReader if _is_json(first) else YamlReader
    for part in reader(chain([first], pieces), repeated, split).parts():
        held = 0
        yield part


def _is_json(start: str) -> bool:
    """YAML has brackets too, so a short text that is no object has to be tried."""
    first = start.lstrip(" \t\r\n\ufeff")[:1]
    if first == "{" or len(start) >= CHUNK:
        return first in ("{", "[")
    try:
        list(JsonReader(iter([start]), lambda _: None, False).parts())
    except InputError:
        return False
    return True


def documents(data: bytes, repeated: OnRepeat = refuse) -> list[object]:
    return [each.value for each in parts([decode(data)], repeated, split=False)]
