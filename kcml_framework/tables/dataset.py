"""A table made ready for learning, and the steps to it that fitting and transforming share."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kcml_framework.support.messages import Note, counted
from kcml_framework.support.types import Indices, Labels, Matrix, Vector
from kcml_framework.tables.cells import Text, category_key, is_gap, tidy, to_number
from kcml_framework.tables.derived import derived_features, ngram_features
from kcml_framework.tables.encoding import Column, Encoding
from kcml_framework.tables.errors import listed, quoted, require_room
from kcml_framework.tables.table import Table

# At most 18 digits fit an int64. A leading zero marks a code, which stays text.
_WHOLE = re.compile(r"[+-]?(?:0|[1-9][0-9]{0,17})")
_EXPONENT = re.compile(r"\de\+\d")
# One missing vector is a gap in hundreds of columns.
_MOST_NOTES = 20


@dataclass(frozen=True, eq=False)
class Dataset:
    """The features and labels of a file, and what was decided on the way."""

    #: The features with gaps filled, and with NaN in them; one array, if there are none.
    X: NDArray[np.float64]
    X_with_gaps: NDArray[np.float64]
    y: NDArray[Any] | None
    #: The number of leading rows that are the official training part, or 0.
    n_train: int
    encoding: Encoding
    ids: list[str] | None
    notes: list[str]
    #: For each of the file's data rows, whether it is in ``X``.
    kept: NDArray[np.bool_]
    #: Whether ``y`` is a numeric target, and not classes.
    numeric: bool = False
    #: The file's own names for its ``"label"`` and ``"id"`` columns, where the encoding has others.
    headings: dict[str, str] = field(default_factory=dict)
    #: The digest by which the file is known again; empty for a DataFrame.
    digest: str = ""
    #: The cells of the columns that give features and are not numbers.
    texts: dict[str, Text] = field(default_factory=dict)
    #: Each row's weight, if a column gives one.
    weights: Vector | None = None

    @property
    def feature_names(self) -> list[str]:
        """A name for each column of ``X``."""
        return self.encoding.feature_names

    @property
    def labelled(self) -> NDArray[np.bool_]:
        """Which rows have a label."""
        if self.y is None:
            return np.zeros(len(self.X), np.bool_)
        return np.asarray(
            ~np.isnan(self.y) if self.y.dtype.kind == "f" else self.y.astype(str) != ""
        )

    def rows_digest(self) -> str:
        """A digest of the features of the labelled rows, or else of all, in whatever order."""
        rows = self.X[self.labelled] if self.labelled.any() else self.X
        # Sums of whole numbers do not depend on their order.
        with np.errstate(over="ignore"):
            sums = rows.astype(np.float32).view(np.uint32).sum(axis=0, dtype=np.uint64)
        return hashlib.sha256(sums.tobytes()).hexdigest()

    @property
    def label_name(self) -> str:
        """A heading for ``y``."""
        return self.headings.get("label") or self.encoding.name_of("label") or "label"

    @property
    def id_name(self) -> str:
        """A heading for ``ids``."""
        return self.headings.get("id") or self.encoding.name_of("id") or "id"

    def row_names(self) -> tuple[str, Labels]:
        """Return a heading, and a name for each row: its ID, or else its number counted from 0."""
        if self.ids is None:
            return "row", np.flatnonzero(self.kept)
        return self.id_name, np.array(self.ids, object)

    def label_column(self) -> list[tuple[str, Labels]]:
        """Return the heading and the labels as one column, or no column if there are none."""
        return [] if self.y is None else [(self.label_name, self.y)]

    def own_columns(self, rows: Indices) -> list[tuple[str, Labels]]:
        """Return these rows of each column that gives features, in the table's words and units."""
        places = np.cumsum([0, *self.encoding.widths])
        return [
            (name, np.array(self.texts[name].among(rows).cells(), object))
            if name in self.texts
            else (name, self.X_with_gaps[rows, place])
            for name, place in zip((c.name for c in self.encoding.features), places, strict=False)
        ]

    def encoded_as(self, encoding: Encoding) -> "Dataset":
        """Return the table under an encoding that differs from its own in the derived features."""
        plain = slice(sum(encoding.widths))
        X, gaps = _with_derived(encoding, self.X[:, plain], self.X_with_gaps[:, plain])
        return replace(self, X=X, X_with_gaps=gaps, encoding=encoding)


def category_codes(text: Text, column: Column, missing: Sequence[str]) -> Any:
    """Return each row's place among the column's levels, or NaN if it is none of them."""
    known = {category_key(name, column.exact): code for code, name in enumerate(column.categories)}
    other = len(column.categories) if column.pooled else np.nan

    def code(cell: str) -> float:
        if is_gap(cell, missing):
            return float(known.get("", np.nan))
        return float(known.get(category_key(cell, column.exact), other))

    return text.each(code)


def assemble(blocks: list[Any], encoding: Encoding, table: Table) -> tuple[Any, Any]:
    """Make X of each column's numbers, codes or text: filled, and with its gaps."""
    n_rows = len(blocks[0].codes if isinstance(blocks[0], Text) else blocks[0])
    shape = (n_rows, sum(encoding.widths))
    require_room(16 * n_rows * len(encoding.feature_names), table.source)
    with_gaps, start, fills = np.empty(shape, order="F"), 0, list[float]()
    notes = []
    for values, column in zip(blocks, encoding.features, strict=True):
        places = slice(start, start := start + len(column.feature_names))
        fills += column.fill or [np.nan] * (start - places.start)
        if column.role == "text":
            with_gaps[:, places] = ngram_features(values, encoding.missing)
            continue
        codes = np.arange(len(column.levels))[-len(column.indicated) :]
        with_gaps[:, places] = values[:, None] == codes if column.categories else values[:, None]
        if (gaps := np.isnan(values)).any():
            with_gaps[gaps, places], count = np.nan, counted(int(gaps.sum()), "gap")
            fill = "shares of the categories" if column.categories else f"median, {fills[-1]:g}"
            if "" not in column.categories:
                notes.append(f"Filled {count} in {quoted(column.name)} with the training {fill}.")
    if (rest := len(notes) - _MOST_NOTES) > 0:
        notes[_MOST_NOTES:] = [f"Filled the gaps in {rest:,} more columns likewise."]
    table.notes += [Note("{}", note, kind="filled") for note in notes]
    gaps = np.isnan(with_gaps)
    X = np.where(gaps, fills, with_gaps) if gaps.any() else with_gaps
    return _with_derived(encoding, X, with_gaps)


def _with_derived(encoding: Encoding, X: Matrix, with_gaps: Matrix) -> tuple[Any, Any]:
    if not (derived := derived_features(encoding, with_gaps)).size:
        return X, with_gaps
    whole = np.hstack([X, derived])
    return whole, whole if X is with_gaps else np.hstack([with_gaps, derived])


def spellings(text: Text, missing: Sequence[str], exact: bool, notes: Any) -> tuple[Any, bool]:
    """Map each spelling to the commonest of its category, and say whether they were kept apart.

    They are, if that is asked for or if nothing else would be left of the column.
    """
    ranked = [text.values[code] for code in np.argsort(-np.bincount(text.codes), kind="stable")]
    ranked = [cell for cell in ranked if not is_gap(cell, missing)]
    exact = exact or len(set(map(category_key, ranked))) == 1 < len(set(map(tidy, ranked)))
    usual = {category_key(cell, exact): tidy(cell) for cell in reversed(ranked)}
    found = {cell: usual[category_key(cell, exact)] for cell in ranked}
    merged = {tidy(cell): name for cell, name in found.items() if tidy(cell) != name}
    if merged and not all(map(_WHOLE.fullmatch, usual)):
        read = f"Merged spellings: read {listed(merged)} as {listed(merged.values())}."
        notes.append(f"{read} To keep them apart, name their column with --categorical.")
    return found, exact


def read_labels(text: Text, missing: Sequence[str], exact: bool, notes: Any) -> tuple[Any, ...]:
    """Return the labels that are present, as integers if all are; their rows; and ``exact``."""
    usual, exact = spellings(text, missing, exact, notes)
    present = text.each(usual.__contains__)
    keys = {cell: _in_digits(category_key(cell).replace("−", "-")) for cell in usual}
    if all(map(_WHOLE.fullmatch, keys.values())):
        usual = {cell: int(key) for cell, key in keys.items()}
    return text.among(present).each(usual.__getitem__), present, exact


def _in_digits(key: str) -> str:
    """Spell out a whole number that has an exponent, as spreadsheets write large ones."""
    number = to_number(key, ".") if _EXPONENT.search(key) else None
    return f"{number:.0f}" if number is not None and number.is_integer() else key
