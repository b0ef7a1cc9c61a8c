"""Telling numbers, dates, categories, IDs and groups apart."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from kcml_framework.supervision.labels import check_groups
from kcml_framework.support.types import Indices, Labels, Vector
from kcml_framework.tables.dates import DATE, PERIOD
from kcml_framework.tables.table import Table, default_name
from kcml_framework.tables.values import (
    CURRENCY,
    each,
    folded,
    is_gap,
    is_number,
    is_numeric_gap,
    tidy,
    to_duration,
    without_unit,
)

#: A column that is named like an ID and repeats is a category if it has at most so many values.
MOST_ID_CATEGORIES = 12
#: A text that so many rows have is no slip.
COMMON_ROWS = 5
# Enough values to show a column's kind.
_SAMPLE_VALUES = 500
# In fewer rows, a real measurement could well count 1, 2, 3, and real categories be all different.
_SHORTEST_RUNNING_NUMBER = 10
_FEWEST_UNIQUE = 3
# With fewer rows, whole numbers may well all differ by chance.
_FEWEST_TO_SUSPECT = 30
# Measurements that should have this many equal pairs have none only once in 20,000 columns.
_EXPECTED_TIES = 10
# At most this many different words, or this share of the values, are taken for slips.
_MOST_STRAYS = 10
_STRAY_SHARE = 0.1
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|qid|queryid|docid|docno)|id[\W_].*|unnamed: 0)|.*[a-z](ID|Id)"
)
# These may also name a measurement, as NO does a gas.
_COUNTER_NAME = re.compile(r"row[\W_]?(no|number)?|no\.?|#|index", re.IGNORECASE)
_TIME_NAME = re.compile(r"(.*[\W_])?(year|yr|month|week|day|date|hour|time|age)s?([\W_].*)?", re.I)
_YEARS = (1800, 2100)
_UNIT = re.compile(
    rf"""(?x)
    (?<!\w) (?: [A-Z]{{0,2}}{CURRENCY} | USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD )  # Before a number.
    | (?<!\.) (?: {CURRENCY} | [%‰] | °?[^\W\d_]{{1,10}} | ° )  # After one, but not as in 12.jpg.
      (?: [/·\ ][^\W\d_]{{1,4}} ){{0,2}} (?: (?<=m)[23] )?      # The rest of km/h, sq ft or m2.
      (?= \)?\s*$ )
    """
)


def kind_of(table: Table, column: int, missing: Sequence[str]) -> tuple[str, str]:
    """Say whether a column is a ``"number"``, a ``"date"`` or a ``"category"``; and its unit.

    Text is a category unless most of its values are plain numbers or dates, or all are spans of
    time, or all have one unit.
    """
    if table.is_categorical(column):
        return "category", ""
    text = table.cells(column)
    if text.dtype != object:
        return "date" if text.dtype.kind == "M" else "number", ""
    every = {
        c: count for c, count in Counter(text.tolist()).items() if not is_numeric_gap(c, missing)
    }
    counts = dict(islice(every.items(), 0, None, len(every) // _SAMPLE_VALUES + 1))
    if not counts:
        return "number", ""
    spans = all(to_duration(cell) is not None for cell in every)
    # Beside 1:02:03, 4:13 is more likely minutes and seconds than hours and minutes.
    if spans and {1, 2} - {cell.count(":") for cell in every}:
        return "number", "days"
    dated = 2 * len(list(filter(DATE.fullmatch, counts))) > len(counts)
    if dated or all(map(PERIOD.fullmatch, every)):
        return "date", ""
    if unit := unit_of(every):
        return "number", unit
    numbers = [counts[cell] for cell in counts if is_number(cell)]
    # Distinct values are counted too, so that one word in most rows does not make numbers a
    # category.
    most = 3 * len(numbers) > 2 * len(counts) or 2 * sum(numbers) > sum(counts.values())
    # A few words among numbers are slips. Many different ones show codes, such as tickets. A common
    # one beside only a few numbers is a level like them, as "5+" is.
    words = [counts[cell] for cell in counts if not is_number(cell)]
    codes = len(words) > max(_MOST_STRAYS, _STRAY_SHARE * len(counts))
    levels = len(counts) <= MOST_ID_CATEGORIES and max(words, default=0) >= COMMON_ROWS
    return "number" if most and not (codes or levels) else "category", ""


def unit_of(cells: Iterable[str]) -> str:
    """Return the currency or the unit that every cell has beside its number, if there is one."""
    for unit in _UNIT.findall(next(iter(cells))):
        if all(unit in cell and is_number(without_unit(cell, unit)) for cell in cells):
            return unit
    return ""


def is_named_id(table: Table, column: int, missing: Sequence[str] = ()) -> bool:
    """Whether a name is one like ``patient_id`` or, above distinct whole numbers, ``No.``."""
    name = table.names[column]
    if table.is_array or column in table.vector_of:
        return False
    if _COUNTER_NAME.fullmatch(name) or (table.has_header and name == default_name(0)):
        text = table.text(column)
        return is_unique(text, missing) and not re.search(r"[.,]\d*[1-9]", " ".join(text))
    return bool(_ID_NAME.fullmatch(name))


def count_values(text: Labels, missing: Sequence[str]) -> tuple[int, int]:
    """Return the number of different values, and of rows that have one."""
    counts = {cell: n for cell, n in Counter(text.tolist()).items() if not is_gap(cell, missing)}
    return len(set(map(folded, counts))), sum(counts.values())


def is_unique(text: Labels, missing: Sequence[str] = ()) -> bool:
    """Whether no two rows hold the same text."""
    n_values, n_rows = count_values(text, missing)
    return n_values == n_rows >= _FEWEST_UNIQUE


def is_worded(cells: Labels) -> bool:
    """Whether most of the different cells are several words, as free text is."""
    return cells.dtype == object and bool(
        np.mean([" " in cell.strip() for cell in set(cells)]) > 0.5
    )


def find_group(
    table: Table, named: str | None, free: Iterable[int], missing: Sequence[str]
) -> int | None:
    """Return the column whose rows are held out together: the named one, or a repeated ID.

    Of several IDs it is the one of fewest values, since the others are often nested in it.
    """
    if named is not None:
        return None if named == "none" else table.find(named, "group")
    counts = {
        n: count_values(table.text(n), missing) for n in free if is_named_id(table, n, missing)
    }
    repeated = [n for n, (values, rows) in counts.items() if MOST_ID_CATEGORIES < values < rows]
    return min(repeated, key=counts.__getitem__, default=None)


def read_groups(table: Table, column: int, missing: Sequence[str]) -> Indices:
    """Return a number for each row's group."""
    keys = each(table.text(column), lambda cell: None if is_gap(cell, missing) else tidy(cell))
    return check_groups(keys, len(keys))


def never_repeats(values: Vector) -> bool:
    """Whether many numbers are whole and all different, as IDs are."""
    return _all_differ(values) and int(np.sum(~np.isnan(values))) >= _FEWEST_TO_SUSPECT


def _all_differ(values: Vector) -> bool:
    if values[0] % 1 > 0:
        return False
    values = values[~np.isnan(values)]
    # Most columns repeat a value early, which spares sorting the rest.
    distinct = all(len(np.unique(part)) == len(part) for part in (values[:_SAMPLE_VALUES], values))
    return distinct and bool((values == values.round()).all())


def is_running_number(table: Table, column: int, values: Vector) -> bool:
    """Whether whole numbers count up, or lie too close together to all differ by chance.

    Years, and other counts of time, are measurements all the same.
    """
    if not _all_differ(values) or _TIME_NAME.fullmatch(table.names[column]):
        return False
    values = values[~np.isnan(values)]
    if (
        2 * len(values) <= len(table.lines)
        or _YEARS[0] <= values.min() <= values.max() <= _YEARS[1]
    ):
        return False
    counts_up = len(values) >= _SHORTEST_RUNNING_NUMBER and bool((np.diff(values) == 1).all())
    return counts_up or len(values) ** 2 >= 2 * _EXPECTED_TIES * (float(np.ptp(values)) + 1)
