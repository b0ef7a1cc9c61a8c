"""The one error that tables raise, and the wording its messages share."""

from collections.abc import Iterable

from kcml_framework.support.memory import require_memory

# A number is held as parsed, in X, and in X with its gaps.
BYTES_PER_CELL = 24

# Enough to recognise the values, few enough to keep a message to a line or two.
MOST_LISTED = 8
LONGEST_QUOTE = 60
FORMATS = "delimited text such as CSV, .xlsx, Parquet, JSON Lines, ARFF, LIBSVM, .npy and .npz"


class TableError(ValueError):
    """A file cannot be read or written as asked; the message says where and what settles it."""


class NoSuchColumnError(TableError):
    """An option names a column that the file does not have."""


class CellError(TableError):
    """A cell cannot be parsed. The table that holds it adds where its ``row`` is in the file."""

    def __init__(self, fault: str, row: int) -> None:
        super().__init__(fault)
        self.row = row


def quoted(text: str) -> str:
    """Quote text from a file, shortened and with its control characters made visible."""
    return repr(str(text) if len(text) <= LONGEST_QUOTE else text[:LONGEST_QUOTE] + "...")


def listed(values: Iterable[str | int]) -> str:
    """Join the first few values, and count the rest."""
    items = [quoted(value) if isinstance(value, str) else str(value) for value in values]
    rest = f" and {len(items) - MOST_LISTED} more" if len(items) > MOST_LISTED else ""
    return ", ".join(items[:MOST_LISTED]) + rest


def require_room(n_bytes: float, source: str) -> None:
    """Refuse a table that would not fit in memory."""
    require_memory(n_bytes, f"Reading {source}", "Give a sample of its rows, or fewer columns.")
