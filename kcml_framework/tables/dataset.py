"""A table whose columns have their meanings, and the features that follow from them."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from kcml_framework.migrations import Upgraded
from kcml_framework.support.messages import counted, warn
from kcml_framework.support.progress import announce
from kcml_framework.support.types import Indices, Labels, Mask, Matrix, Vector
from kcml_framework.tables.dates import spelled_days
from kcml_framework.tables.derived import category_codes, derived_features, text_features
from kcml_framework.tables.encoding import Encoding
from kcml_framework.tables.errors import quoted, require_room
from kcml_framework.tables.values import each, tidy

# One missing vector is a gap in hundreds of columns.
_MOST_NOTES = 20


@dataclass(frozen=True, eq=False)
class Dataset(Upgraded):
    """The features and labels of a table, and what was decided on the way."""

    encoding: Encoding
    #: The columns that give features, by name: numbers and days with NaN in their gaps, or text.
    cells: dict[str, Labels]
    #: For each of the table's data rows, whether it is here.
    kept: Mask
    y: Labels | None = None
    #: Whether ``y`` is a numeric target, and not classes.
    numeric: bool = False
    ids: Labels | None = None
    #: Each row's group and weight, if a column gives one.
    groups: Indices | None = None
    weights: Vector | None = None
    #: The number of leading rows that are the official training part, or 0.
    n_train: int = 0
    #: What was decided in reading it, and those of the notes that are warnings.
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    #: The table's own names for its ``"label"`` and ``"id"`` columns.
    headings: dict[str, str] = field(default_factory=dict)
    #: The digest by which the file is known again; empty for a DataFrame.
    digest: str = ""

    def __len__(self) -> int:
        return len(next(iter(self.cells.values())))

    @cached_property
    def X_with_gaps(self) -> Matrix:
        """The features, with NaN in those of a number's gaps and of an unseen category."""
        encoding = self.encoding
        require_room(16 * len(self) * len(encoding.feature_names), "the table's features")
        rows = np.empty((len(encoding.feature_names), len(self)))
        plain = 0
        derived = sum(encoding.widths)
        for column, width in zip(encoding.features, encoding.widths, strict=True):
            values = self.cells[column.name]
            own = rows[plain : plain + width]
            if column.role == "text":
                own[:] = text_features(column, values, encoding.missing).T
            elif column.categories:
                codes = self.codes[column.name]
                own[:] = codes == np.arange(len(column.levels))[-width:, None]
                own[:, np.isnan(codes)] = np.nan
            else:
                own[:] = values
            if count := len(column.derived_names):
                rows[derived : derived + count] = derived_features(column, values)
            plain += width
            derived += count
        return rows.T

    @cached_property
    def X(self) -> Matrix:
        """The features, with their gaps filled."""
        X = self.X_with_gaps
        gaps = np.isnan(X)
        if not gaps.any():
            return X
        columns = zip(self.encoding.features, self.encoding.widths, strict=True)
        fills = [value for column, width in columns for value in column.fill or [np.nan] * width]
        return np.where(gaps, np.pad(fills, (0, X.shape[1] - len(fills))), X)

    @cached_property
    def codes(self) -> dict[str, Vector]:
        """For each category, each row's place among its levels, or NaN if it is none of them."""
        return {
            column.name: category_codes(column, self.cells[column.name], self.encoding.missing)
            for column in self.encoding.features
            if column.categories
        }

    @cached_property
    def gaps(self) -> Mask:
        """For each row and each column that gives features, whether its value is filled in."""
        return np.isnan(self.X_with_gaps[:, np.cumsum(self.encoding.widths) - 1])

    @property
    def times(self) -> Vector | None:
        """Each row's time, or NaN, if the table has one."""
        return self.cells.get(self.encoding.time)

    @property
    def labelled(self) -> Mask:
        """Which rows have a label."""
        if self.y is None:
            return np.zeros(len(self), np.bool_)
        return self.y != "" if self.y.dtype == object else ~np.isnan(self.y)

    @property
    def label_name(self) -> str:
        """A heading for ``y``."""
        return self.headings.get("label") or self.encoding.name_of("label") or "label"

    @property
    def held_out_rows(self) -> str:
        """Which rows a held-out score is for, in words."""
        name = self.encoding.name_of("group")
        groups = f" of new values of {quoted(name)}" if name else " of new groups"
        return f"held-out rows{'' if self.groups is None else groups}"

    @property
    def later_rows(self) -> str:
        """The same for the score of the latest rows."""
        groups = self.held_out_rows.removeprefix("held-out rows")
        return f"latest rows by {quoted(self.encoding.time)}{groups}"

    def filling_notes(self) -> list[str]:
        """Say what the gaps were filled with."""
        notes = []
        for column, count in zip(self.encoding.features, self.gaps.sum(axis=0), strict=True):
            if count and "" not in column.categories:
                fill = "shares of the categories" if column.categories else "median, {:g}"
                gaps = f"{counted(count, 'gap')} in {quoted(column.name)}"
                notes.append(f"Filled {gaps} with the training {fill.format(*column.fill)}.")
        rest = len(notes) - _MOST_NOTES
        if rest > 0:
            notes[_MOST_NOTES:] = [f"Filled the gaps in {rest:,} more columns likewise."]
        return notes

    def tell(self, prefix: str = "", filled: bool = True) -> list[str]:
        """Announce the notes, and warn of those that are warnings. Return them all."""
        notes = [*dict.fromkeys(self.notes), *(self.filling_notes() if filled else ())]
        for note in notes:
            (warn if note in self.warnings else announce)(prefix + note)
        return [prefix + note for note in notes]

    def row_names(self) -> tuple[str, Labels]:
        """Return a heading, and a name for each row: its ID, or else its number counted from 0."""
        if self.ids is None:
            return "row", np.flatnonzero(self.kept)
        return self.headings.get("id") or self.encoding.name_of("id") or "id", self.ids

    def label_column(self) -> list[tuple[str, Labels]]:
        """Return the heading and the labels as one column, or no column if there are none."""
        return [] if self.y is None else [(self.label_name, self.y)]

    def own_columns(self, rows: Indices) -> list[tuple[str, Labels]]:
        """Return these rows of each column that gives features, in the table's words and units."""
        tidied = partial(each, meaning=tidy)
        spell: Any = {"number": np.asarray, "date": spelled_days}
        return [
            (column.name, spell.get(column.role, tidied)(self.cells[column.name][rows]))
            for column in self.encoding.features
        ]

    def among(self, rows: Indices | Mask) -> "Dataset":
        """Return these rows alone. They keep their numbers, if they are in order."""
        kept = np.zeros_like(self.kept)
        kept[np.flatnonzero(self.kept)[rows]] = True
        parts = {name: getattr(self, name) for name in ("y", "ids", "groups", "weights")}
        own = {name: values[rows] for name, values in parts.items() if values is not None}
        cells = {name: values[rows] for name, values in self.cells.items()}
        return replace(self, cells=cells, kept=kept, **own)
