"""Telling numbers, categories and IDs apart."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kcml_framework.cli.tables.cells import folded, is_gap, is_number, is_numeric_gap, tidy
from kcml_framework.cli.tables.table import Table, default_name

# Enough cells to show a column's kind; they are spread over the file, which may be sorted.
SAMPLE_CELLS = 500
# In fewer rows, a real measurement could well count 1, 2, 3, and real categories be all different.
SHORTEST_RUNNING_NUMBER = 10
FEWEST_UNIQUE_NAMES = 3

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid)|id[\W_].*|row[\W_]?(no|number)?|unnamed: 0|no\.?|#)|.*[a-z](ID|Id)"
)
_MEASUREMENT = re.compile(
    r"[$€£¥(]\s*[-+]?\d[\d.,]*\)?"
    r"|[-+]?\d[\d.,]*(\s*[%$€£¥°-]\w?|\s+[^\d\s]{1,5})"
    r"|[-+]?\d+[.,]\d+[^\d\s]{1,5}"
)


def holds_numbers(table: Table, column: int, missing: Sequence[str]) -> bool:
    """Whether a column is meant as numbers, so that any word in it is a fault.

    Amounts with units count, or they would silently become categories.
    """
    if table.is_array:
        return True
    cells = table.cells(column)
    for step in (len(cells) // SAMPLE_CELLS + 1, 1):
        counts = Counter(cell for cell in cells[::step] if not is_numeric_gap(cell, missing))
        numbers = [cell for cell in counts if is_number(cell) or _MEASUREMENT.fullmatch(tidy(cell))]
        if counts:
            # Distinct values vote too: one word repeated down most of a column is still a stray.
            by_value = len(numbers) > 2 * (len(counts) - len(numbers))
            return by_value or 2 * sum(counts[cell] for cell in numbers) >= counts.total()
    return True


def is_id_name(name: str) -> bool:
    """Whether a name is one like ``id``, ``patient_id`` or ``PassengerId``."""
    return _ID_NAME.fullmatch(name) is not None


def is_unique_text(cells: Sequence[str], missing: Sequence[str]) -> bool:
    """Whether no two rows hold the same text."""
    given = [folded(cell) for cell in cells if not is_gap(cell, missing)]
    return len(set(given)) == len(given) >= FEWEST_UNIQUE_NAMES


def is_running_number(table: Table, column: int, values: NDArray[np.float64]) -> bool:
    """Whether a column numbers the rows, as a saved DataFrame's unnamed index does in any order."""
    if (values != np.round(values)).any():
        return False
    if column == 0 and table.has_header and table.names[0] in (default_name(0), "index"):
        return len(np.unique(values)) == len(values)
    counts_up = bool((np.diff(values) == 1).all())
    return counts_up and len(values) >= SHORTEST_RUNNING_NUMBER and (column == 0 or values[0] <= 1)
