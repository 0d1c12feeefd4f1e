"""The two forms of `kubectl cluster-info dump`: a folder of lists, or one file with logs between them."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from extender.kube.documents import SUFFIXES
from extender.kube.schema import InputError

_LOG_START = re.compile(
    r"==== START (?<![^\n].{11})(logs for container \S+ of pod \S+ ====)"
)  # at a line's start


def files(path: Path) -> list[Path]:
    """Return the file itself, or the JSON and YAML files under a folder. There, logs end in .txt."""
    if not path.is_dir():
        return [path]
    return sorted(each for each in path.rglob("*") if each.suffix.lower() in SUFFIXES and each.is_file())


def without_logs(chunks: Iterable[str]) -> Iterator[str]:
    """Blank out each container's log, which may hold any bytes. The other lines keep their numbers."""
    marker, lines, line = "", 0, 0
    for chunk in chunks:
        kept, at = [], 0
        while at < len(chunk):
            if marker:
                end = chunk.find(marker, at)  # in mid-line, if the log's last line has no end
                stop, marker = (len(chunk), marker) if end < 0 else (end + len(marker), "")
                kept.append("\n" * chunk.count("\n", at, stop))
            else:
                start = _LOG_START.search(chunk, at)
                stop, marker = (start.start(), f"==== END {start[1]}") if start else (len(chunk), "")
                kept.append(chunk[at:stop])
                line = lines + kept[-1].count("\n") + 1
            at, lines = stop, lines + kept[-1].count("\n")
        yield "".join(kept)
    if marker:
        raise InputError(f"line {line}: this container's log has no end, so the dump was cut short")
