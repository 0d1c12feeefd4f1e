"""Reading CSV files as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes

from extender.kube.documents import read_bounded
from extender.kube.schema import InputError, quote

MAX_SIZE = 2**28  # bytes
MAX_ROWS = 1_000_000
MAX_TITLE = 50  # lines with text above the header
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
SEPARATORS = ",;\t|"

_AS_DIGITS = "save it as plain digits"
_PLAIN = re.compile(r"\+?([0-9]{1,18})(?:[.,]([0-9]{0,18}))?")
_SCIENTIFIC = re.compile(r"([0-9])(?:[.,]([0-9]{1,30}))?[eE]\+?([0-9]{1,2})")
_GROUPED = re.compile(
    r"[1-9][0-9]{0,2}([,.' \u2019\xa0\u202f])[0-9]{3}(\1[0-9]{3}){0,4}(?!\1)(?:[.,]([0-9]+))?"
)


class Row(NamedTuple):
    """One row of a CSV file. Its errors name the line and the column."""

    line: int
    cells: Mapping[str, str]  # by column, in lower case with _ between words
    separator: str

    def error(self, column: str, cause: str) -> InputError:
        return InputError(f"line {self.line}: {column}: {cause}")

    def text(self, column: str) -> str:
        """Return a cell, or "" if the row or the file lacks the column."""
        return self.cells.get(column, "")

    def number(self, column: str) -> float:
        """Parse a cell as a number of 0 or more, in the forms that spreadsheets write."""
        text = self.text(column)
        if form := _GROUPED.fullmatch(text):
            mark, more_groups, fraction = form.groups()
            # A spreadsheet that puts commas between cells has no decimal comma.
            if mark in ",." and not (more_groups or fraction or mark == self.separator):
                cause = f"in {quote(text)}, {mark!r} could mark thousands or decimals; {_AS_DIGITS}"
                raise self.error(column, cause)
            text = text.replace(mark, "")
        if form := _PLAIN.fullmatch(text):
            return float(f"{form[1]}.{form[2] or 0}")
        if form := _SCIENTIFIC.fullmatch(text):
            if len(form[2] or "") >= int(form[3]):
                return float(f"{form[1]}.{form[2] or 0}e{form[3]}")
            raise self.error(column, f"{quote(text)} may have lost digits; {_AS_DIGITS}")
        raise self.error(column, f"{quote(text)} is not a number of 0 or more" if text else "is empty")

    def whole(self, column: str, most: int) -> int:
        value = self.number(column)
        if not value.is_integer() or value > most:
            raise self.error(column, f"{quote(self.text(column))} is not a whole number up to {most:,}")
        return int(value)


def rows(path: Path, required: Sequence[str], often_empty: Collection[str]) -> Iterator[Row]:
    """Yield the rows below the header that are not empty. Raises InputError, with the line.

    A row may leave the columns in `often_empty` off its end.
    """
    data = read_bounded(path, MAX_SIZE)
    if len(data) > MAX_SIZE:
        raise InputError(f"larger than {MAX_SIZE // 2**20} MiB")
    decoded = from_bytes(data, cp_isolation=ENCODINGS, threshold=1).best()
    if decoded is None:
        raise InputError("is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV in UTF-8")
    # Files that were joined have a BOM and a header each.
    lines = io.StringIO(str(decoded).replace("\ufeff", ""), newline="")
    above, separator, header = _header(lines, required)
    count, first_lines = 0, dict[bool, int]()  # by whether a row is wider than the header
    for line, cells in _records(lines, separator, above):
        if not any(cells) or (_column(cells[0]) == header[0] and list(map(_column, cells)) == header):
            continue
        # Empty cells past the header are padding if every row has them. If not, cells may have shifted.
        first_lines.setdefault(len(cells) > len(header), line)
        if any(cells[len(header) :]) or len(first_lines) > 1:
            at = line if len(cells) > len(header) else first_lines[True]
            cause = f"has more cells than the header's {len(header)}; quote a cell that holds {separator!r}"
            raise InputError(f"line {at}: {cause}")
        if absent := [name for name in header[len(cells) :] if name and name not in often_empty]:
            raise InputError(
                f"line {line}: has too few cells to reach {absent[0]}; is one missing before it?"
            )
        if (count := count + 1) > MAX_ROWS:
            raise InputError(f"has more than {MAX_ROWS:,} rows")
        yield Row(line, {name: cell for name, cell in zip(header, cells, strict=False) if name}, separator)
    if not count:
        raise InputError(f"has no rows below the header on line {above}")


def _records(lines: Iterator[str], separator: str, above: int) -> Iterator[tuple[int, list[str]]]:
    """Yield each CSV record with the line that it starts on. `above` lines have been read already."""
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), above + 1
    try:
        for record in reader:
            yield line, [cell.strip() for cell in record]
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line}: {error}; check its quotes") from None


def _header(lines: Iterator[str], required: Sequence[str]) -> tuple[int, str, list[str]]:
    """Read up to the first line that names the columns. Return its number, its separator and its columns."""
    nearest, missing = 0, list(required)
    with_text = ((number, line) for number, line in enumerate(lines, 1) if line.strip(f"{SEPARATORS} \r\n"))
    for number, line in islice(with_text, MAX_TITLE + 1):
        start = line[: csv.field_size_limit()]
        for separator in SEPARATORS:
            header = list(map(_column, next(csv.reader([start], delimiter=separator, skipinitialspace=True))))
            absent = [name for name in required if name not in header]
            if not absent:
                named = sorted(filter(None, header))
                if twice := next((a for a, b in pairwise(named) if a == b), None):
                    raise InputError(f"line {number}: two columns are named {quote(twice)}")
                return number, separator, header
            if len(absent) < len(missing):
                nearest, missing = number, absent
    needed = ", ".join(required)
    if nearest:
        raise InputError(f"line {nearest}: the header lacks {', '.join(missing)}; it needs {needed}")
    raise InputError(f"no line names the columns {needed}; a snapshot must end in .json or .yaml")


def _column(cell: str) -> str:
    return "_".join(cell.lower().replace("-", " ").split())
