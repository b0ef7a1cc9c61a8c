"""Reading a table to learn from, and deciding what each column is."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kcml_framework.cli.tables import kinds
from kcml_framework.cli.tables.cells import is_gap, is_number, tidy, usual_spellings
from kcml_framework.cli.tables.dataset import Dataset
from kcml_framework.cli.tables.encoding import Column, Encoding
from kcml_framework.cli.tables.errors import TableError, counted, listed, quoted
from kcml_framework.cli.tables.features import (
    Matrix,
    assemble,
    indicators,
    note_merges,
    read_labels,
)
from kcml_framework.cli.tables.layout import read_table
from kcml_framework.cli.tables.numeric import NumberReader
from kcml_framework.cli.tables.options import ReadOptions
from kcml_framework.cli.tables.table import Table
from kcml_framework.support.files import PathLike

# M grows with the square of the features, and a column wider than this is usually free text.
MOST_CATEGORIES = 50
MOST_CATEGORIES_ON_REQUEST = 1000


def read_training(
    path: PathLike,
    label: str | None,
    options: ReadOptions,
    *,
    need_label: bool = True,
    numeric: bool = False,
) -> Dataset:
    """Read a table to fit on.

    ``label`` is a column's name, its number counted from 1, ``first`` or ``last``.
    An .npz file that holds ``y`` needs none. With ``numeric`` it is a target, not classes.
    """
    table = read_table(path, options)
    label_column = None if label is None else table.find(label, "--label")
    y, kept = (_target if numeric else _labels)(table, label_column, options)
    if y is None and need_label:
        known = f" Its columns are {listed(table.names)}." if table.has_header else ""
        raise TableError(
            f"Say which column of {table.source} holds the {'target' if numeric else 'classes'}, "
            f"with --label and a name, a number counted from 1, first or last.{known}"
        )
    survey = _Survey(table, options, kept)
    columns = tuple(
        Column(name, "label") if index == label_column else survey.decide(index)
        for index, name in enumerate(table.names)
    )
    encoding = Encoding(columns, table.has_header, tuple(options.missing))
    if not encoding.features:
        raise TableError(
            f"{table.source} has no column left to learn from. Name the separator with "
            f"--delimiter, or use a dropped column with --keep. {' '.join(table.notes)}".strip()
        )
    X, with_gaps = assemble(survey.blocks, encoding, table.notes)
    n_train = int(kept[: table.n_train].sum())
    return Dataset(X, with_gaps, y, n_train, encoding, survey.ids, table.notes, kept)


def _labels(
    table: Table, column: int | None, options: ReadOptions
) -> tuple[NDArray[Any] | None, NDArray[np.bool_]]:
    if column is not None:
        cells = table.cells(column)
    elif table.labels is None or table.labels.dtype.kind in "biu":
        return table.labels, np.ones(len(table.lines), dtype=np.bool_)
    else:
        cells = [str(value) for value in table.labels.tolist()]
    y, kept = read_labels(cells, options.missing, table.notes)
    if not kept.any():
        raise TableError(f"{table.source}: every label is empty. Choose a column with --label.")
    if column is not None and y.dtype.kind == "U":
        _refuse_measurements(table, column, y)
    if not kept.all():
        lines = list(compress(table.lines, ~kept))
        words = sorted({tidy(cell) for cell in compress(cells, ~kept)} - {""})
        hint = f" To keep {listed(words)} as a class, use --missing ''." if words else ""
        table.notes.append(
            f"Left out {counted(len(lines), 'row')} without a label: line {listed(lines)}.{hint}"
        )
    return y, kept


def _target(
    table: Table, column: int | None, options: ReadOptions
) -> tuple[NDArray[Any] | None, NDArray[np.bool_]]:
    if column is None:
        return table.labels, np.ones(len(table.lines), dtype=np.bool_)
    values = NumberReader(table, options).read(column, ". A numeric target needs numbers")
    kept = ~np.isnan(values)
    if not kept.any():
        raise TableError(f"{table.source}: every target is empty. Choose a column with --label.")
    if lines := list(compress(table.lines, ~kept)):
        table.notes.append(
            f"Left out {counted(len(lines), 'row')} without a target: line {listed(lines)}."
        )
    return values[kept], kept


def _refuse_measurements(table: Table, column: int, y: NDArray[Any]) -> None:
    classes = np.unique(y).tolist()
    if 2 * len(classes) > len(y) > kinds.SHORTEST_RUNNING_NUMBER and all(map(is_number, classes)):
        raise TableError(
            f"{table.source}, {table.title(column)} holds measurements ({listed(classes)}), "
            "not classes. Choose another column with --label, or group the values first. To learn "
            "from them as numbers, use --scoring r2 with `compare` or with `fit --tune`."
        )


class _Survey:
    """Decides each column's role, and gathers the features and IDs."""

    def __init__(self, table: Table, options: ReadOptions, kept: NDArray[np.bool_]) -> None:
        self.table, self.missing, self.kept = table, options.missing, kept
        self.numbers = NumberReader(table, options)
        self.dropped = table.find_all(options.drop, "--drop")
        self.categorical = table.find_all(options.categorical, "--categorical")
        self.wanted = table.find_all(options.keep, "--keep") | self.categorical
        self.blocks: list[Matrix] = []
        self.ids: list[str] | None = None

    def decide(self, column: int) -> Column:
        table = self.table
        if column in self.dropped:
            return self._ignore(column, "as --drop asks")
        may_be_id = column not in self.wanted and not table.is_array
        if may_be_id and kinds.is_id_name(table.names[column]):
            return self._identify(column, "it is named like an ID")
        if column in self.categorical or not kinds.holds_numbers(table, column, self.missing):
            if may_be_id and kinds.is_unique_text(table.cells(column), self.missing):
                return self._identify(column, "its text differs in every row")
            return self._encode(column)
        remedy = ". Or treat the column as text with --categorical, or leave it out with --drop"
        values = self.numbers.read(column, remedy)
        if may_be_id and kinds.is_running_number(table, column, values):
            return self._identify(column, "it numbers the rows")
        values = values[self.kept]
        if np.isnan(values).all():
            return self._ignore(column, "because it is empty")
        self.blocks.append(values[np.newaxis])
        return Column(table.names[column], "number", fill=(float(np.nanmedian(values)),))

    def _ignore(self, column: int, reason: str) -> Column:
        self.table.notes.append(f"Dropped {self.table.title(column)} {reason}.")
        return Column(self.table.names[column], "ignored")

    def _identify(self, column: int, reason: str) -> Column:
        ignored = self._ignore(column, f"because {reason}; --keep uses it as a feature")
        if self.ids is not None:
            return ignored
        self.ids = [tidy(cell) for cell in compress(self.table.cells(column), self.kept)]
        return replace(ignored, role="id")

    def _encode(self, column: int) -> Column:
        table = self.table
        cells = list(compress(table.cells(column), self.kept))
        usual = usual_spellings(cell for cell in cells if not is_gap(cell, self.missing))
        categories = tuple(sorted(set(usual.values()), key=str.casefold))
        if not categories:
            return self._ignore(column, "because it is empty")
        requested = column in self.wanted
        limit = MOST_CATEGORIES_ON_REQUEST if requested else MOST_CATEGORIES
        if len(categories) > limit:
            anyway = "" if requested else ", or encode it anyway with --categorical"
            raise TableError(
                f"{table.source}, {table.title(column)} has {len(categories)} different texts, "
                f"such as {quoted(categories[0])}; more than {limit} are too many to encode. "
                f"Leave it out with --drop{anyway}."
            )
        encoded = Column(table.names[column], "category", categories)
        block = indicators(cells, encoded, self.missing)
        self.blocks.append(block)
        note_merges(usual, table.title(column), table.notes)
        table.notes.append(
            f"Encoded the text in {table.title(column)} as 0 or 1 for {listed(encoded.indicated)}."
        )
        return replace(encoded, fill=tuple(np.nanmean(block, axis=1).tolist()))
