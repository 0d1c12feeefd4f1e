"""Reading a cell as a time or a duration, in seconds."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from dateutil import parser

from extender.kube.schema import quote
from extender.tools.simulate.columns import Column, units_of
from extender.tools.simulate.sheet import Row

_NOTHING = {"", "nan", "nat", "na", "n/a", "null", "none", "unknown"}
_NO_LIMIT = {"unlimited", "infinite", "partition_limit", "invalid"}  # Slurm's words
_NUMBER = re.compile(r"[-+]?[0-9.,' \u2019\xa0\u202f]*([eE]\+?[0-9]+)?")
_DAY_AND_MONTH = re.compile(r"([0-9]{1,2})([-./])([0-9]{1,2})\2[0-9]{2}([0-9]{2})?\b")
_YEAR_FIRST = re.compile(r"[0-9]{4}([-./])[0-9]{1,2}\1[0-9]{1,2}\b")
_CLOCK = re.compile(r"(?:([0-9]{1,6})(?:-| days?,? ))?([0-9]{1,6}):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)")
MAX_SECONDS = 1e11  # Unix time in milliseconds is past it, and so is a date in digits, as 20250131120000
MAX_DATE = 64  # characters


def is_nothing(text: str) -> bool:
    return text.lower() in _NOTHING


def span(row: Row, column: Column | None) -> float | None:
    """Read a number, or [DAYS-]H:MM:SS. Return None for an empty cell."""
    if not column or is_nothing(text := row.text(column.name)) or text.lower() in _NO_LIMIT:
        return None
    if (seconds := row.with_own_unit(column.name, units_of("duration"))) is not None:
        return seconds
    if form := _CLOCK.fullmatch(text):
        return sum(
            float(part or 0) * unit for part, unit in zip(form.groups(), (86400, 3600, 60, 1), strict=True)
        )
    return row.number(column.name) * column.scale


def moment(row: Row, column: Column | None, dated: tuple[str, ...]) -> float | None:
    """Read a number or a date, which is in UTC unless it says otherwise. Return None for an empty cell.

    `dated` names all of the file's columns of times, which settle whether the day or the month comes first.
    """
    if not column or (text := row.text(column.name)).lower() in _NOTHING:
        return None
    if _NUMBER.fullmatch(text) and not (_DAY_AND_MONTH.match(text) or _YEAR_FIRST.match(text)):
        if column.unit_assumed and row.sheet.verdicts(dated, _is_day_number) == {True}:
            cause = "could be days, as a spreadsheet counts them, or seconds; say which with :d or :s"
            raise row.error(column.name, f"{quote(text)} {cause}")
        seconds = row.number(column.name) * column.scale
        if seconds > MAX_SECONDS:
            advice = "give its unit, such as :ms, or write a date as 2025-01-31 12:00:00"
            raise row.error(column.name, f"{quote(text)} would be over 3,000 years; {advice}")
        return seconds
    orders = {"mdy"}
    if form := _DAY_AND_MONTH.search(text) if not _YEAR_FIRST.match(text) else None:
        orders = {column.order} if column.order else row.sheet.verdicts(dated, _order) or {"dmy", "mdy"}
        if (len(orders) > 1 and int(form[1]) != int(form[3])) or _order(text) not in (None, *orders):
            cause = "could have the day or the month first; say which with :dmy or :mdy in --columns"
            raise row.error(column.name, f"{quote(text)} {cause}")
    if not (time := _date(text, "dmy" in orders)):
        raise row.error(column.name, f"{quote(text)} is not a number, nor a date such as 2025-01-31 12:00:00")
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def _is_day_number(text: str) -> bool | None:
    """Spreadsheets count days from 1900, which puts the years 2009 to 2036 at 40,000 to 49,999."""
    return None if text.lower() in _NOTHING else bool(re.fullmatch(r"4[0-9]{4}([.,][0-9]+)?", text))


def _order(text: str) -> str | None:
    form = None if _YEAR_FIRST.match(text) else _DAY_AND_MONTH.search(text)
    return None if not form else "dmy" if int(form[1]) > 12 else "mdy" if int(form[3]) > 12 else None


def _date(text: str, day_first: bool) -> datetime | None:
    with suppress(ValueError):  # a hundred times quicker
        return datetime.fromisoformat(text)
    with suppress(ValueError, OverflowError):
        # dateutil takes what a text lacks from the default, so two of them show whether it is a whole date.
        one, other = (
            parser.parse(text[:MAX_DATE], default=default, dayfirst=day_first, tzinfos=_zone)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
        )
        return one if one == other and len(text) <= MAX_DATE else None
    return None


def _zone(name: str | None, offset: int | None) -> int | None:
    """A name such as CST stands for several zones, and dateutil would ignore it."""
    if name and offset is None:
        raise ValueError(name)
    return offset
