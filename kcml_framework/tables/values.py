"""What the text of one cell means."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kcml_framework.support.types import Labels

# Matched exactly, because 'Na' and 'None' are real categories.
GAP_WORDS = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"})
# Among numbers these can mean nothing else, in any letter case.
NUMERIC_GAP_WORDS = frozenset({"na", "n/a", "nan", "nat", "null", "none", "-", "--", ".", "–", "—"})

# Full-width ASCII only: all of NFKC would also turn 10² into 102.
_NARROW = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
# In a number also minus signs, the apostrophe, and the spaces that part thousands.
_PLAIN = _NARROW | str.maketrans("−–’\xa0\u2007\u2009\u202f", "--'    ")


def _number_pattern(mark: str, grouping: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{grouping} ']\d{{3}})+"
    digits = rf"(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
    # The tab is what `without_unit` leaves of the dollar in -$39.
    return re.compile(rf"(?ai)[+-]?(?:\t ?)?(?:{digits}(?:e[+-]?\d+)?|inf|infinity)")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_AS_PYTHON = {".": str.maketrans("", "", ", '\t"), ",": str.maketrans(",", ".", ". '\t")}
# Accounts write a loss as (39.00) or 39.00-, and zero as a dash beside the currency.
_LOSS = re.compile(
    r"""(?x) ^\s* (?:
        \(\s* (?!\d+,(?!\d{3}\b)) (\d[\d.,' ]+) \t?\)  # Not (3,45), a pair, nor (1), a footnote.
        | (\d[\d' ]*[.,][\d.,]+) -                     # Not 2-, a grade, nor 1990-, a range.
    ) \s*$"""
)
#: The start of a code, whose spelling would be lost in a number.
CODE = re.compile(r"\s*(0\d|\d{16})")
#: The pattern of any currency's sign.
CURRENCY = r"[$¢-¥฿\u20a0-\u20cf]"
_NO_MONEY = re.compile(rf"^\s*(?:[A-Z]{{0,2}}{CURRENCY}\s*-|-\s*{CURRENCY})\s*$")

# A span or a time of day.
_DURATION = re.compile(
    r"""(?x) \s* (?=\S) (?:
        (?:(-?\d+)\ days?,?\ ?\+?)?                               # 3 days, or 1 day, 2:00:00
        (?:(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?)?             # 12:30
        | P(?:(-?\d+)D)? T(?=\d)                                  # P1DT2H0M0S
        (?:(\d+)H)? (?:(\d+)M)? (?:(\d+(?:\.\d+)?)S)?             # PT4M13S
    ) \s*"""
)
# What each of its groups is divided by.
_PER_DAY = (1, 24, 1440, 86_400) * 2
_TRUTHS = {"true": 1.0, "false": 0.0}


class Row(NamedTuple):
    """The cells of one row, and the line of the file where it starts."""

    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        """The cells that are not empty."""
        return [cell for cell in self.cells if cell.strip()]

    @property
    def is_comment(self) -> bool:
        """Whether it starts with a comment mark."""
        return self.cells[0].lstrip().startswith(("#", "//", "%", ";;"))


def as_text(values: Any) -> Labels:
    """Return an array or a Series as an array of ``str`` objects, with nothing in its gaps."""
    import pandas as pd

    codes, distinct = pd.factorize(values)
    return np.array([*map(spelled, distinct), ""], object)[codes]


def each(text: Labels, meaning: Callable[[str], Any], dtype: Any = object) -> Labels:
    """Return every row's meaning, worked out once for each distinct text."""
    cells = text.tolist()
    meanings = {cell: meaning(cell) for cell in dict.fromkeys(cells)}
    return np.fromiter(map(meanings.__getitem__, cells), dtype, len(cells))


def spelled(value: object) -> str:
    """A typed cell as text. A whole number that became a float, beside a gap, stays whole."""
    if isinstance(value, bytes):
        return value.decode()
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return f"{value:.0f}" if whole else str(value)


def tidy(text: str) -> str:
    """Remove stray spaces, and spell accents one way."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def folded(text: str) -> str:
    """The form in which names, labels and categories are compared."""
    return tidy(text).casefold()


def to_number(text: str, mark: str) -> float | None:
    """The value of a cell under a decimal mark, or None if it is not a number."""
    if not text.isascii():
        text = text.translate(_PLAIN)
    text = _LOSS.sub(lambda loss: f"-{loss[1] or loss[2]}", text).strip()
    return float(text.translate(_AS_PYTHON[mark])) if _NUMBER[mark].fullmatch(text) else None


def to_duration(text: str) -> float | None:
    """The days in a span or since midnight, or None if the cell is neither."""
    found = _DURATION.fullmatch(text)
    if not found:
        return None
    return sum(float(part) / size for part, size in zip(found.groups(0), _PER_DAY, strict=True))


def without_unit(text: str, unit: str) -> str:
    """The number that stands beside a unit."""
    # A tab stays in its place, so that 1h30 does not become 130.
    return _NO_MONEY.sub("0", text).replace(unit, "\t", 1)


def to_amount(text: str, mark: str, unit: str = "") -> float | None:
    """The value of a cell of a column of numbers, which may have its unit, or be True or False."""
    number = to_number(without_unit(text, unit), mark)
    if number is not None:
        # A workbook holds 39% as 0.39, and its CSV must give the same.
        return number / 100 if "%" in text else number
    # Among other numbers, 1:30 could be in hours or in minutes.
    return to_duration(text) if unit == "days" else _TRUTHS.get(folded(text))


def either_number(text: str) -> float | None:
    """The value of a cell under the first decimal mark that makes it a number, if one does."""
    number = to_number(text, ".")
    return to_number(text, ",") if number is None else number


def is_number(text: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return either_number(text) is not None


def is_gap(text: str, missing: Sequence[str] = ()) -> bool:
    """Whether a cell marks a missing value, in a column of any kind."""
    text = text.strip()
    return not text or text in (missing or GAP_WORDS)


def is_numeric_gap(text: str, missing: Sequence[str] = ()) -> bool:
    """Whether a cell marks a missing value among numbers."""
    return is_gap(text, missing) or (not missing and text.strip().lower() in NUMERIC_GAP_WORDS)


def is_word(text: str, missing: Sequence[str] = ()) -> bool:
    """Whether a cell is neither a number nor a gap."""
    return not is_number(text) and not is_numeric_gap(text, missing)


def marks_shown(cells: Iterable[str]) -> set[str]:
    """The decimal marks of the cells that are a number under one mark only."""
    marks = set()
    for cell in cells:
        if ("." in cell and "." not in marks) or ("," in cell and "," not in marks):
            with_point = to_number(cell, ".")
            with_comma = to_number(cell, ",")
            if (with_point is None) != (with_comma is None):
                marks.add("." if with_comma is None else ",")
    return marks


def name_key(name: str) -> str:
    """The loosest form in which columns' names are compared. NumPy writes '# ' before the first."""
    return folded(name).removeprefix("# ").replace("_", "").replace(" ", "")


def category_key(text: str, exact: bool = False) -> str:
    """The form in which categories are compared, where ``1``, ``1.0`` and ``1,00`` are one.

    Unless ``exact``, so are ``Yes``, ``yes.`` and the same word in full-width letters. A date is
    the same with the time of midnight, which a workbook gives it.
    """
    text = tidy(text) if exact else re.sub(r"(?<=\w)\.$", "", folded(text.translate(_NARROW)))
    whole = re.fullmatch(r"([+-]?\d+)[.,]0{1,2}", text)
    return whole[1] if whole else text.removesuffix(" 00:00:00")


#: The form in which IDs, and categories that are spelled exactly, are compared.
exact_key = partial(category_key, exact=True)


def places_by(key: Callable[[str], str], names: Iterable[str]) -> dict[str, list[int]]:
    """Return the places of the names, by the form that ``key`` gives them."""
    places: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        places.setdefault(key(name), []).append(place)
    return places


def code_key(text: str) -> str:
    """The loosest form of a category, where ``007`` is ``7`` and ``True`` is ``1``."""
    key = category_key(text)
    return spelled(_TRUTHS.get(key, re.sub(r"^0+(?=\d+$)", "", key)))
