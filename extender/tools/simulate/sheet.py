"""Reading CSV files as people and spreadsheets save them."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from extender.kube.schema import InputError, quote
from extender.kube.text import decode_spreadsheet
from extender.tools.simulate.columns import column_name

MAX_SIZE = 2**28  # bytes, once unpacked
MAX_ROWS = 1_000_000
MAX_TITLE = 50  # lines with text above the header
SEPARATORS = ",;\t|"

T = TypeVar("T")

_AS_DIGITS = "save it as plain digits"
_PLAIN = re.compile(r"\+?([0-9]{1,18})(?:[.,]([0-9]{0,30}))?")
_SCIENTIFIC = re.compile(r"([0-9])(?:[.,]([0-9]{1,30}))?[eE]\+?([0-9]{1,2})")
_WITH_UNIT = re.compile(r"(.*[0-9])\s*([a-zA-Z]+|%)")
_RULE = re.compile(r"^ *-+(?: +-+)+ *\r?$", re.MULTILINE)  # under the header of a table in fixed widths
_GROUPED = re.compile(
    r"[1-9][0-9]{0,2}([,.' \u2019\xa0\u202f])[0-9]{3}(\1[0-9]{3}){0,4}(?!\1)(?:[.,]([0-9]+))?"
)


class Sheet:
    """A CSV file's text. Once its header is found, its rows can be read more than once."""

    def __init__(self, path: Path) -> None:
        """Raises InputError and OSError."""
        try:
            with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
                data = file.read(MAX_SIZE + 1)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"cannot be unpacked as gzip: {error}") from None
        if len(data) > MAX_SIZE:
            raise InputError(f"larger than {MAX_SIZE // 2**20} MiB")
        # Files that were joined have a BOM and a header each.
        self._text = _with_separators(decode_spreadsheet(data).replace("\ufeff", ""))
        self._often_empty: Collection[str] = ()
        self._verdicts: dict[Hashable, Any] = {}
        self.header_line, self.separator, self.header = 0, "", list[str]()

    def find_header(self, required: Sequence[str], often_empty: Collection[str] = ()) -> None:
        """A row may leave the columns in `often_empty` off its end. Raises InputError."""
        self.header_line, self.separator, self.header = _header(self.lines(), required)
        self._often_empty = often_empty

    def rows(self) -> Iterator["Row"]:
        """Yield the rows below the header that are not empty. Raises InputError, with the line."""
        above, separator, header = self.header_line, self.separator, self.header
        count, first_lines = 0, dict[bool, int]()  # by whether a row is wider than the header
        for line, cells in _records(islice(self.lines(), above, None), separator, above):
            is_header = (
                cells and column_name(cells[0]) == header[0] and list(map(column_name, cells)) == header
            )
            if is_header or not any(cells):
                continue
            # Empty cells past the header are padding if every row has them. If not, cells may have shifted.
            first_lines.setdefault(len(cells) > len(header), line)
            if any(cells[len(header) :]) or len(first_lines) > 1:
                at = line if len(cells) > len(header) else first_lines[True]
                advice = f"quote a cell that holds {separator!r}, or export the file without that column"
                cause = f"has more cells than the header's {len(header)}; {advice}"
                raise InputError(f"line {at}: {cause}")
            if absent := [name for name in header[len(cells) :] if name and name not in self._often_empty]:
                cause = f"has too few cells to reach {absent[0]}; is one missing before it?"
                raise InputError(f"line {line}: {cause}")
            if (count := count + 1) > MAX_ROWS:
                raise InputError(f"has more than {MAX_ROWS:,} rows")
            yield Row(line, {name: cell for name, cell in zip(header, cells, strict=False) if name}, self)
        if not count:
            raise InputError(f"has no rows below the header on line {above}")

    def verdicts(self, columns: tuple[str, ...], judge: Callable[[str], T | None]) -> set[T]:
        """Return what `judge` makes of these columns' cells. Other cells often settle an ambiguous one."""
        if (columns, judge) not in self._verdicts:
            cells = (row.text(column) for row in self.rows() for column in columns)
            self._verdicts[columns, judge] = set(map(judge, cells)) - {None}
        return self._verdicts[columns, judge]  # type: ignore[no-any-return]

    def lines(self) -> Iterator[str]:
        return io.StringIO(self._text, newline="")


class Row(NamedTuple):
    """One row of a CSV file. Its errors name the line and the column."""

    line: int
    cells: Mapping[str, str]  # by column, in lower case with _ between words
    sheet: Sheet

    def error(self, column: str, cause: str) -> InputError:
        return InputError(f"line {self.line}: {column}: {cause}")

    def text(self, column: str) -> str:
        """Return a cell, or "" if the row or the file lacks the column."""
        return self.cells.get(column, "")

    def with_own_unit(self, column: str, units: Mapping[str, float]) -> float | None:
        """Parse a cell such as `16.5 gb`. Return None unless it ends in one of these units."""
        form = _WITH_UNIT.fullmatch(self.text(column))
        # Kubernetes' M is a million, and its m a thousandth.
        if not form or form[2] == "M" or form[2].lower() not in units:
            return None
        return self._parsed(column, form[1]) * units[form[2].lower()]

    def number(self, column: str) -> float:
        """Parse a cell as a number of 0 or more, in the forms that spreadsheets write."""
        return self._parsed(column, self.text(column))

    def _parsed(self, column: str, text: str) -> float:
        if form := _GROUPED.fullmatch(text):
            mark, more_groups, fraction = form.groups()
            # A spreadsheet that puts commas between cells has no decimal comma.
            if mark not in ",." or more_groups or fraction or mark == self.sheet.separator:
                text = text.replace(mark, "")
            elif self.sheet.verdicts((column,), _decimal_mark) != {mark}:
                cause = f"in {quote(text)}, {mark!r} could mark thousands or decimals; {_AS_DIGITS}"
                raise self.error(column, cause)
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


def _decimal_mark(text: str) -> str | None:
    """Return the mark of a number such as 1.5 or 0.125, where it cannot mark thousands."""
    if with_unit := _WITH_UNIT.fullmatch(text):
        text = with_unit[1]
    form = None if _GROUPED.fullmatch(text) else _PLAIN.fullmatch(text)
    return text[form.end(1)] if form and form[2] else None


def _with_separators(text: str) -> str:
    """Turn a table in fixed widths, as sacct prints by default, into CSV. Its dashes show the columns."""
    rule = _RULE.search(text, 0, 2**16)
    if not rule:
        return text
    starts = [0, *(each.end() for each in re.finditer("-+", rule[0]))][:-1]
    table = io.StringIO()
    writer = csv.writer(table, delimiter="|")
    for line in text.splitlines():
        cells = (line[start:end].strip() for start, end in pairwise([*starts, len(line)]))
        writer.writerow([] if _RULE.match(line) else cells)
    return table.getvalue()


def _records(lines: Iterator[str], separator: str, above: int) -> Iterator[tuple[int, list[str]]]:
    """Yield each CSV record with the line that it starts on. `above` lines have been read already."""
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), above + 1
    try:
        for record in reader:
            # A cell with a whole row's separators for each of its line breaks is no text, but rows.
            taken_in = (above + reader.line_num - line) * (len(record) - 1)
            if taken_in > 0 and any(each.count(separator) == taken_in for each in record):
                raise InputError(f"line {line}: a quote that starts here takes in the next row; remove it")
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
            header = list(
                map(column_name, next(csv.reader([start], delimiter=separator, skipinitialspace=True)))
            )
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
