"""Reading a new table the way a model's training table was read."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kcml_framework.cli.tables.cells import is_gap, tidy
from kcml_framework.cli.tables.dataset import Dataset
from kcml_framework.cli.tables.encoding import FEATURE_ROLES, Column, Encoding
from kcml_framework.cli.tables.errors import TableError, counted, listed
from kcml_framework.cli.tables.features import Matrix, assemble, indicators, read_labels
from kcml_framework.cli.tables.kinds import holds_numbers
from kcml_framework.cli.tables.layout import read_table
from kcml_framework.cli.tables.numeric import NumberReader
from kcml_framework.cli.tables.options import ReadOptions
from kcml_framework.cli.tables.table import Table, default_name
from kcml_framework.support.files import PathLike

# The roles that a file matched by position may lack.
ABSENT_ROLES = ((), ("label",), ("id",), ("label", "id"), ("label", "id", "ignored"))


def read_for_model(path: PathLike, encoding: Encoding, options: ReadOptions) -> Dataset:
    """Read a table into the features that a model was fitted on. Every row is kept."""
    options = replace(options, missing=options.missing or encoding.missing)
    expected = [column.name for column in encoding.features] if encoding.named else []
    table = read_table(path, options, expected)
    dropped = table.find_all(options.drop, "--drop")
    available = [index for index in range(len(table.names)) if index not in dropped]
    if encoding.named and table.has_header:
        places = _by_name(table, encoding, available)
    else:
        places = _by_position(table, encoding, available, options)
    numbers = NumberReader(table, options)
    blocks = [_block(numbers, places[column.name], column) for column in encoding.features]
    X, with_gaps = assemble(blocks, encoding, table.notes)
    cells = {
        column.role: table.cells(places[column.name])
        for column in encoding.columns
        if column.role in ("id", "label") and column.name in places
    }
    ids = [tidy(cell) for cell in cells["id"]] if "id" in cells else None
    y = table.labels
    if "label" in cells:
        y = _with_blanks(*read_labels(cells["label"], options.missing, table.notes))
    kept = np.ones(len(X), dtype=np.bool_)
    return Dataset(X, with_gaps, y, table.n_train, encoding, ids, table.notes, kept)


def _with_blanks(labels: NDArray[Any], present: NDArray[np.bool_]) -> NDArray[Any] | None:
    if present.all():
        return labels
    if not present.any():
        return None
    text = labels.astype(str)
    padded = np.zeros(len(present), dtype=text.dtype)
    padded[present] = text
    return padded


def _by_name(table: Table, encoding: Encoding, available: list[int]) -> dict[str, int]:
    found = {column.name: table.named(column.name) for column in encoding.columns}
    # A column that the file spells exactly is not also a loose match for another name.
    exact = {index for name, index in found.items() if name in table.names}
    places = {
        name: index
        for name, index in found.items()
        if index is not None and index in available and (name in table.names or index not in exact)
    }
    if absent := [column.name for column in encoding.features if column.name not in places]:
        raise TableError(
            f"{table.source} lacks {counted(len(absent), 'column')} that the model needs: "
            f"{listed(absent)}. It has {listed(table.names[index] for index in available)}. Add or "
            "rename columns, or match by position with --no-header and --skip-rows "
            f"{table.lines[0] - 1}."
        )
    if unused := sorted(set(available) - set(places.values())):
        names = listed(table.names[index] for index in unused)
        table.notes.append(f"Ignored columns that the model does not know: {names}.")
    return places


def _by_position(
    table: Table, encoding: Encoding, available: list[int], options: ReadOptions
) -> dict[str, int]:
    layouts = {
        tuple(column for column in encoding.columns if column.role not in absent)
        for absent in ABSENT_ROLES
    }
    fitting = [layout for layout in layouts if len(layout) == len(available)]
    if not fitting:
        raise TableError(
            f"{table.source} has {counted(len(available), 'column')}, but the model needs "
            f"{len(encoding.features)} and has to match them by position. Add what is missing, "
            "or leave out extra columns with --drop."
        )
    if len(fitting) > 1:
        fitting = [layout for layout in fitting if _agrees(table, layout, available, options)]
    if len(fitting) != 1:
        raise TableError(
            f"{table.source} lacks one column of the training file, which could be the label or "
            "the ID. Leave out the other one too, with --drop and its number."
        )
    places = {column.name: index for column, index in zip(fitting[0], available, strict=True)}
    if (
        encoding.named
        or table.has_header
        or any(name != default_name(index) for name, index in places.items())
    ):
        table.notes.append("Matched columns by position, as the file or the model has no names.")
    return places


def _agrees(
    table: Table, layout: tuple[Column, ...], available: list[int], options: ReadOptions
) -> bool:
    return all(
        holds_numbers(table, index, options.missing) == (column.role == "number")
        for column, index in zip(layout, available, strict=True)
        if column.role in FEATURE_ROLES
    )


def _block(numbers: NumberReader, index: int, column: Column) -> Matrix:
    table, missing = numbers.table, numbers.options.missing
    if column.role == "number":
        block = numbers.read(index)[np.newaxis]
    else:
        cells = table.cells(index)
        block = indicators(cells, column, missing)
        unknown = np.flatnonzero(np.isnan(block[0])).tolist()
        rows = [row for row in unknown if not is_gap(cells[row], missing)]
        if rows:
            unseen = listed(dict.fromkeys(tidy(cells[row]) for row in rows))
            table.notes.append(
                f"Treated as gaps the categories in {table.title(index)} that the fit never saw, "
                f"first on line {table.lines[rows[0]]}: {unseen}."
            )
    if not column.fill and (gaps := np.flatnonzero(np.isnan(block[0]))).size:
        raise TableError(
            f"{table.where(int(gaps[0]), index)} is empty, and the model holds no value to fill "
            "it with. Fill the cell, or fit the model with `kcml fit`, which stores such values."
        )
    return block
