"""Telling numbers, dates, categories and IDs apart."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from kcml_framework.supervision.measurements import mostly_distinct
from kcml_framework.support.types import Labels
from kcml_framework.tables.cells import Text, folded, is_gap, is_number, is_numeric_gap, tidy
from kcml_framework.tables.dates import DATE
from kcml_framework.tables.table import Table, default_name

# Enough values to show a column's kind.
_SAMPLE_VALUES = 500
# In fewer rows, a real measurement could well count 1, 2, 3, and real categories be all different.
_SHORTEST_RUNNING_NUMBER, _FEWEST_UNIQUE = 10, 3
# With fewer rows, whole numbers may well all differ by chance.
_FEWEST_TO_SUSPECT = 30
# At most this many different words, or this share of the values, are taken for slips.
_MOST_STRAYS, _STRAY_SHARE = 10, 0.1
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|qid|queryid|docid|docno)|id[\W_].*|unnamed: 0)|.*[a-z](ID|Id)"
)
# These may also name a measurement, as NO does a gas.
_COUNTER_NAME = re.compile(r"row[\W_]?(no|number)?|no\.?|#", re.IGNORECASE)
_WITH_UNIT = re.compile(r"\s*[-+]?\d+(?!th)([^\W\d_][^\d\s]{0,4})\s*")
_MEASUREMENT = re.compile(
    r"[$€£¥(]\s*[-+]?\d[\d.,]*\)?|[-+]?\d+[.,]\d+[^\d\s]{1,5}"
    r"|[-+]?\d[\d.,]*(\s*[%$€£¥°-]\w?|\s+[^\d\s]{1,5})"
)


def kind_of(table: Table, column: int, missing: Sequence[str]) -> str:
    """Say whether a column is meant as a ``"number"``, a ``"date"`` or a ``"category"``.

    Amounts with units count as numbers, and so are refused, or they would become categories.
    """
    if table.columns[column].categorical:
        return "category"
    if not isinstance(text := table.cells(column), Text):
        return "number"
    step = len(text.values) // _SAMPLE_VALUES + 1
    sample = zip(text.values[::step], np.bincount(text.codes)[::step], strict=True)
    counts = {cell: count for cell, count in sample if not is_numeric_gap(cell, missing)}
    if 2 * len(list(filter(DATE.fullmatch, counts))) > len(counts):
        return "date"
    numbers = [counts[c] for c in counts if is_number(c) or _MEASUREMENT.fullmatch(tidy(c))]
    units = Counter(found[1] for cell in counts if (found := _WITH_UNIT.fullmatch(cell)))
    one_unit = max(units.values(), default=0) > max(len(counts) / 2, 2)
    # Distinct values are counted too, so that one word in most rows does not make numbers a
    # category.
    most = 3 * len(numbers) > 2 * len(counts) or 2 * sum(numbers) >= sum(counts.values())
    # A few words among numbers are slips. Many different ones show codes, such as tickets.
    codes = len(counts) - len(numbers) > max(_MOST_STRAYS, _STRAY_SHARE * len(counts))
    return "number" if one_unit or (most and not codes) else "category"


def is_named_id(table: Table, column: int, missing: Sequence[str]) -> bool:
    """Whether a name is one like ``patient_id`` or, above distinct whole numbers, ``No.``."""
    if _COUNTER_NAME.fullmatch(table.names[column]):
        text = table.text(column)
        return is_unique(text, missing) and not re.search(r"[.,]\d*[1-9]", " ".join(text.values))
    return bool(_ID_NAME.fullmatch(table.names[column]))


def is_unique(text: Text, missing: Sequence[str]) -> bool:
    """Whether no two rows hold the same text."""
    given = {folded(cell) for cell in text.values if not is_gap(cell, missing)}
    return len(given) == int(np.sum(~text.each(lambda c: is_gap(c, missing)))) >= _FEWEST_UNIQUE


def never_repeats(values: Any) -> bool:
    """Whether many numbers are whole and all different, as IDs are."""
    if values[0] % 1 > 0:
        return False
    values = values[~np.isnan(values)]
    # Most columns repeat a value early, which spares sorting the rest.
    parts = (values[:_SAMPLE_VALUES], values)
    distinct = len(values) >= _FEWEST_TO_SUSPECT and all(len(np.unique(p)) == len(p) for p in parts)
    return distinct and bool((values == values.round()).all())


def is_running_number(table: Table, column: int, values: Any) -> bool:
    """Whether a column numbers the rows, in order or shuffled, or is a saved DataFrame's index."""
    if values[0] % 1 > 0:
        return False
    values = values[~np.isnan(values)]
    if 2 * len(values) <= len(table.lines) or (values != values.round()).any():
        return False
    if column == 0 and table.has_header and table.names[0] in (default_name(0), "index"):
        return len(np.unique(values)) == len(values)
    if values.min() in (0, 1) and np.ptp(values) == len(values) - 1 and never_repeats(values):
        return True
    counts_up = len(values) >= _SHORTEST_RUNNING_NUMBER and bool((np.diff(values) == 1).all())
    return counts_up and (column == 0 or values[0] <= 1)


def are_measurements(labels: Labels) -> bool:
    """Whether labels that were read as text are numbers, and mostly differ."""
    as_text = labels.dtype.kind == "U"
    return as_text and mostly_distinct(labels) and all(map(is_number, np.unique(labels)))
