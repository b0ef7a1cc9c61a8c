"""Reading a column of dates, as days since 1970."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

import numpy as np

from kcml_framework.support.types import Labels, Vector

_TIME = r"(?:,?[ T]+\d\d?:\d\d[\d:.,]* ?(?:[AP]M)? ?(?:Z|UTC|GMT|[-+]\d\d:?(?:\d\d)?)?)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
# The two numbers before the year may be in either order. A short year needs slashes: 1.2.10 is more
# often a version.
_EITHER_ORDER = r"(\d\d?)[-/.](\d\d?)(?:[-/.]\d{4}|/\d\d)"
_FORMS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d{8}T\d{4}[\d.Z+-]*",
    _EITHER_ORDER,
    rf"\d\d?[-. ]+{_MONTH}[-, ]+(?:\d\d){{1,2}}",
    rf"(?:{_WEEKDAY})?{_MONTH} \d\d?,? \d{{4}}",
    rf"{_WEEKDAY}\d\d? {_MONTH} \d{{4}}",
)
DATE = re.compile(rf"(?ai)\s*(?:{'|'.join(_FORMS)}){_TIME}\s*")
#: A month or a quarter, as pandas writes them.
PERIOD = re.compile(r"\s*(\d{4})(?:-(0[1-9]|1[0-2])|Q([1-4]))\s*")
_SHORT_YEAR = re.compile(rf"(\s*\d\d?(?:[-/.]\d\d?/|[-. ]+{_MONTH}[-, ]+))(\d\d)(?!\d)", re.I)
# A column of years of two digits is taken to end at most so many years from now.
_YEARS_AHEAD = 5
#: The values of ``date_order``: the day first, or the month.
ORDERS = ("dmy", "mdy")
_MONTHS = 12
_SECONDS = 86_400
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def order_shown(cells: Iterable[str]) -> str | None:
    """Return the order that the first telling date shows, such as ``"dmy"`` for 25/12/2020.

    It is ``""`` if no date depends on the order, and None if some do and none shows it.
    """
    found = (re.match(_EITHER_ORDER, cell.strip()) for cell in cells if DATE.fullmatch(cell))
    numbers = [(int(each[1]), int(each[2])) for each in found if each]
    for first, second in numbers:
        if (first > _MONTHS) != (second > _MONTHS):
            return "dmy" if first > _MONTHS else "mdy"
    return None if any(first != second for first, second in numbers) else ""


def last_year_shown(cells: Iterable[str]) -> int:
    """Return the last of the hundred years that years of two digits stand for; 0 if there are none.

    The century turns in the middle of the longest run of years that no date has.
    """
    years = np.unique([int(found[2]) for found in map(_SHORT_YEAR.match, cells) if found])
    if not len(years):
        return 0
    gaps = np.diff(years, append=years[0] + 100)
    latest = datetime.now(UTC).year + _YEARS_AHEAD
    return int(latest - (latest - years[gaps.argmax()]) % 100 + gaps.max() // 2)


def to_days(cell: str, order: str, last_year: int) -> float | None:
    """Return a date's days since 1970, or None if it is no date. Without a zone it is in UTC."""
    from dateutil.parser import parse

    if period := PERIOD.fullmatch(cell):
        cell = f"{period[1]}-{int(period[2] or 3 * int(period[3]) - 2):02}-01"
    if not DATE.fullmatch(cell := cell.strip()):
        return None
    if short := _SHORT_YEAR.match(cell):
        cell = f"{short[1]}{last_year - (last_year - int(short[2])) % 100}{cell[short.end() :]}"
    try:
        moment = datetime.fromisoformat(cell)
    except ValueError:
        either = re.match(_EITHER_ORDER, cell)
        # dateutil would swap the two numbers of a date that breaks the order.
        if either and int(either[2 if order == "dmy" else 1]) > _MONTHS:
            return None
        try:
            moment = parse(cell, dayfirst=bool(either) and order == "dmy")
        except (OverflowError, ValueError):
            return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / timedelta(days=1)


def spelled_days(days: Vector) -> Labels:
    """Return days since 1970 as ISO dates, with nothing in the gaps."""
    moments = np.round(days * _SECONDS).astype("datetime64[s]")
    return np.where(np.isnan(days), "", np.datetime_as_string(moments, "auto")).astype(object)
