"""Reading a column of dates, as days since 1970."""

import re
from datetime import UTC, datetime, timedelta

from kcml_framework.tables.cells import Text

_TIME = r"(?:,?[ T]+\d\d?:\d\d[\d:.,]* ?(?:[AP]M)? ?(?:Z|UTC|[-+]\d\d:?(?:\d\d)?)?)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
# The two numbers before the year may be in either order. A short year needs slashes: 1.2.10 is more
# often a version.
_EITHER_ORDER = r"(\d\d?)[-/.](\d\d?)(?:[-/.]\d{4}|/\d\d)"
_FORMS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d{8}T\d{4}[\d.Z+-]*",
    _EITHER_ORDER,
    rf"\d\d?[-. ]+{_MONTH}[-, ]+(?:\d\d){{1,2}}",
    rf"{_MONTH} \d\d?,? \d{{4}}",
)
DATE = re.compile(rf"\s*(?:{'|'.join(_FORMS)}){_TIME}\s*", re.IGNORECASE | re.ASCII)
#: The values of ``--date-order``: the day first, or the month.
ORDERS = ("dmy", "mdy")
_MONTHS = 12
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def order_shown(text: Text) -> str | None:
    """Return the order that the first telling date shows, such as ``"dmy"`` for 25/12/2020.

    It is ``""`` if no date depends on the order, and None if some do and none shows it.
    """
    found = (re.match(_EITHER_ORDER, cell.strip()) for cell in text.values if DATE.fullmatch(cell))
    numbers = [(int(each[1]), int(each[2])) for each in found if each]
    for first, second in numbers:
        if (first > _MONTHS) != (second > _MONTHS):
            return "dmy" if first > _MONTHS else "mdy"
    return None if any(first != second for first, second in numbers) else ""


def to_days(cell: str, order: str) -> float | None:
    """Return a date's days since 1970, or None if it is no date. Without a zone it is in UTC."""
    from dateutil.parser import parse

    if not DATE.fullmatch(cell := cell.strip()):
        return None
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
