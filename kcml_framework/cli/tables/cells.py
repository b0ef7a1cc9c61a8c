"""What the text of one cell means."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

# Matched exactly, because 'Na' and 'None' are real categories.
GAP_WORDS = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"})
# Among numbers these can mean nothing else, in any letter case.
NUMERIC_GAP_WORDS = frozenset({"na", "n/a", "nan", "null", "none", "-", "--", ".", "–", "—"})

_PLAIN = str.maketrans({"−": "-", "–": "-", "’": "'"})
# Full-width ASCII only: all of NFKC would also merge categories such as 10² and 102.
_NARROW = {code + 0xFEE0: code for code in range(0x21, 0x7F)}


def _number_pattern(mark: str, grouping: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{grouping} ']\d{{3}})+"
    digits = rf"(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
    return re.compile(rf"[+-]?(?:{digits}(?:e[+-]?\d+)?|inf|infinity)", re.IGNORECASE | re.ASCII)


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_AS_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}


class Row(NamedTuple):
    """The cells of one row, and the line of the file where it starts."""

    line: int
    cells: list[str]


def tidy(text: str) -> str:
    """Remove stray spaces, and spell accents one way."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def folded(text: str) -> str:
    """The form in which names, labels and categories are compared."""
    return tidy(text).casefold()


def to_number(text: str, mark: str) -> float | None:
    """The value of a cell under a decimal mark, or None if it is not a number."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_PLAIN)
    text = text.strip()
    return float(text.translate(_AS_PYTHON[mark])) if _NUMBER[mark].fullmatch(text) else None


def is_number(text: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return to_number(text, ".") is not None or to_number(text, ",") is not None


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


def category_key(text: str) -> str:
    """The form in which categories are compared, where ``1``, ``1.0`` and ``1,00`` are one.

    So are ``Yes``, ``yes.`` and the same word in full-width letters.
    """
    text = re.sub(r"(?<=\w)\.$", "", folded(text.translate(_NARROW)))
    whole = re.fullmatch(r"([+-]?\d+)[.,]0{1,2}", text)
    return whole[1] if whole else text


def usual_spellings(cells: Iterable[str]) -> dict[str, str]:
    """Map each spelling to the commonest spelling of the same category."""
    counts = Counter(cells)
    usual: dict[str, str] = {}
    for cell, _ in counts.most_common():
        usual.setdefault(category_key(cell), tidy(cell))
    return {cell: usual[category_key(cell)] for cell in counts}
