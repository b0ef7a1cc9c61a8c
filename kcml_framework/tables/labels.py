"""The spellings of a column of categories or of labels."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from kcml_framework.support.types import Labels, Mask
from kcml_framework.tables.errors import listed
from kcml_framework.tables.kinds import COMMON_ROWS
from kcml_framework.tables.table import Table
from kcml_framework.tables.values import category_key, each, exact_key, is_gap, tidy, to_number

# At most 18 digits fit an int64. A leading zero marks a code, which stays text.
_WHOLE = re.compile(r"[+-]?(?:0|[1-9][0-9]{0,17})")
_EXPONENT = re.compile(r"\de\+\d")
# A spelling is meant, and no slip, if it has this share of the rows of the commonest like it.
_MEANT_SHARE = 0.1


def spellings(
    table: Table, text: Labels, missing: Sequence[str], exact: bool
) -> tuple[dict[str, str], bool]:
    """Map each cell but the gaps to its category's usual spelling; say if any were kept apart.

    They are if that is asked for, if a second spelling is common, or if nothing else would be left
    of the column. In a format with types of its own they always are, and no word is a gap.
    """
    gaps = missing or (() if table.spell else ("",))
    counts = {cell: n for cell, n in Counter(text.tolist()).most_common() if not is_gap(cell, gaps)}
    kinds: dict[str, Counter[str]] = {}
    for cell, count in counts.items():
        kinds.setdefault(category_key(cell), Counter())[exact_key(cell)] += count
    sizes = [sorted(kind.values())[-2:] for kind in kinds.values() if len(kind) > 1]
    meant = any(second >= max(COMMON_ROWS, _MEANT_SHARE * first) for second, first in sizes)
    exact = exact or (bool(sizes) and (meant or len(kinds) == 1 or not table.spell))
    usual = {category_key(cell, exact): tidy(cell) for cell in reversed(counts)}
    found = {cell: usual[category_key(cell, exact)] for cell in counts}
    merged = {tidy(cell): name for cell, name in found.items() if tidy(cell) != name}
    if merged and not all(map(_WHOLE.fullmatch, usual)):
        read = f"Merged spellings: read {listed(merged)} as {listed(merged.values())}."
        table.notes.append(f"{read} To keep them apart, name their column with `categorical`.")
    return found, exact


def read_labels(
    table: Table, text: Labels, missing: Sequence[str], exact: bool
) -> tuple[Labels, Mask, bool]:
    """Return the labels that are present, as integers if all are; their rows; and ``exact``."""
    usual, exact = spellings(table, text, missing, exact)
    present = each(text, usual.__contains__, bool)
    keys = {cell: _in_digits(category_key(cell).replace("−", "-")) for cell in usual}
    if all(map(_WHOLE.fullmatch, keys.values())):
        return each(text[present], lambda cell: int(keys[cell]), np.int64), present, exact
    return each(text[present], usual.__getitem__), present, exact


def _in_digits(key: str) -> str:
    """Spell out a whole number that has an exponent, as spreadsheets write large ones."""
    number = to_number(key, ".") if _EXPONENT.search(key) else None
    return f"{number:.0f}" if number is not None and number.is_integer() else key
