"""Reading a new table the way a model's training table was read. Every row is kept."""

from dataclasses import replace
from typing import Any

import numpy as np

from kcml_framework.support.files import is_path
from kcml_framework.support.messages import counted
from kcml_framework.support.types import Labels
from kcml_framework.tables.dataset import Dataset
from kcml_framework.tables.encoding import Column, Encoding
from kcml_framework.tables.errors import TableError, listed, quoted
from kcml_framework.tables.formats import Source, TableLike, open_table
from kcml_framework.tables.kinds import is_named_id, kind_of
from kcml_framework.tables.labels import read_labels
from kcml_framework.tables.numeric import read_days, read_numbers
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.table import Table
from kcml_framework.tables.training import described_rows
from kcml_framework.tables.values import as_text, is_gap

# The roles that a file matched by position may lack.
_NAMING = {"id", "group"}
_ABSENT = ({""}, {"label"}, _NAMING, {"label", *_NAMING}, {"label", "weight", "ignored", *_NAMING})


def read_for_model(
    path: TableLike,
    encoding: Encoding,
    options: ReadOptions,
    label: str | None = None,
    numeric: bool = False,
) -> Dataset:
    """Read a file or a DataFrame. ``label`` replaces the model's; ``numeric`` makes it a target."""
    expected = tuple(column.name for column in encoding.features if encoding.named)
    options = replace(options, expected=expected, usual_decimal=encoding.reading.get("decimal"))
    options = replace(options, missing=options.missing or encoding.missing)
    if is_path(path) and (path := Source(path)).digest == encoding.digest:
        unset = [key for key in encoding.reading if vars(options)[key] is vars(ReadOptions)[key]]
        options = replace(options, **{key: encoding.reading[key] for key in unset})
    table = open_table(path, options)
    place = table.find_label(label)
    free = table.left_by(options.drop, place)
    # A DataFrame's numbers are names too, once their order has changed.
    numbered = all(c.name.isdigit() and c.name in table.names for c in encoding.features)
    match = _by_name if numbered or (encoding.named and table.has_header) else _by_position
    places: dict[Any, int] = _by_vector(table, encoding, free) or match(
        table, encoding, free, options
    )
    cells = {c.name: _cells(table, places[c.name], c, options) for c in encoding.features}
    own = {role: places.get(encoding.name_of(role)) for role in ("label", "id", "group", "weight")}
    if own["id"] is own["group"] is None and table.vectors:
        unused = sorted(set(free) - set(places.values()))
        own["id"] = next((n for n in unused if is_named_id(table, n, options.missing)), None)
    y = table.labels
    place = own["label"] if place is None else place
    if place is not None and numeric:
        y = read_numbers(table, place, options, kind_of(table, place, options.missing)[1])
    elif place is not None:
        exact = any(column.exact for column in encoding.columns if column.role == "label")
        y, present, _ = read_labels(table, table.text(place), options.missing, exact)
        if not present.all():
            y = np.where(present, as_text(y)[present.cumsum() - 1], "") if len(y) else None
    if options.missing != encoding.missing:
        encoding = replace(encoding, missing=options.missing)
    y = y if y is None or y.dtype.kind != "U" else y.astype(object)
    dataset = described_rows(table, encoding, options, own | {"label": place})
    dataset = replace(dataset, cells=cells, y=y, numeric=numeric)
    _warn_of_unseen(table, dataset, places)
    return dataset


def _warn_of_unseen(table: Table, dataset: Dataset, places: dict[str, int]) -> None:
    found = []
    for name, codes in dataset.codes.items():
        text = dataset.cells[name]
        missing = dataset.encoding.missing
        if rows := [row for row in np.isnan(codes).nonzero()[0] if not is_gap(text[row], missing)]:
            values = listed(dict.fromkeys(text[rows]))
            found.append(f"first in {table.where(rows[0], places[name])}: {values}.")
    if found:
        rest = f" Likewise in {counted(len(found) - 1, 'more column')}." if found[1:] else ""
        table.warn(f"Treated as gaps the categories that the fit never saw, {found[0]}{rest}")


def _by_vector(table: Table, encoding: Encoding, free: list[int]) -> dict[str, int]:
    """Match the features to the one vector as wide as they are, if the table names none of them."""
    features = encoding.features
    usable = set(free)
    fitting = {
        name: places
        for name, places in table.vectors.items()
        if len(places) == len(features) and usable.issuperset(places)
    }
    if len(fitting) != 1 or any(
        column.role != "number" or table.named(column.name) is not None for column in features
    ):
        return {}
    [(name, places)] = fitting.items()
    table.notes.append(f"Took the vector {quoted(name)} for the model's features.")
    others = {role: encoding.name_of(role) for role in ("label", "id") if table.has_header}
    found = {name: table.named(name) for name in others.values() if name}
    matched = {
        name: index for name, index in found.items() if index is not None and index in usable
    }
    return matched | {column.name: place for column, place in zip(features, places, strict=True)}


def _by_name(table: Table, encoding: Encoding, free: list[int], options: ReadOptions) -> Any:
    found = {c.name: table.named(c.name) for c in encoding.columns}
    spelled = set(table.names)
    # A column that the file spells exactly is not also a loose match for another name.
    usable = set(free)
    loose = usable - {index for name, index in found.items() if name in spelled}
    places = {n: i for n, i in found.items() if i in loose or (n in spelled and i in usable)}
    if absent := [column.name for column in encoding.features if column.name not in places]:
        skip = f" and `skip_rows={table.lines[0] - 1}`" if table.lines[0] > 1 else ""
        advice = f" Or match by position with `header=False`{skip}." if table.separator else ""
        raise TableError(
            f"{table.source} lacks {counted(len(absent), 'column')} that the model needs: "
            f"{listed(absent)}. It has {listed(table.names[index] for index in free)}. Add or "
            f"rename columns.{advice}"
        )
    spare = sorted(usable - set(places.values()))
    if unused := dict.fromkeys(table.vector_of.get(n, table.names[n]) for n in spare):
        table.notes.append(f"Ignored columns that the model does not know: {listed(unused)}.")
    return places


def _by_position(table: Table, encoding: Encoding, free: list[int], options: ReadOptions) -> Any:
    layouts = {tuple(c for c in encoding.columns if c.role not in absent) for absent in _ABSENT}
    fitting = [dict(zip(each, free, strict=True)) for each in layouts if len(each) == len(free)]
    if not fitting:
        raise TableError(
            f"{table.source} has {counted(len(free), 'column')}, but the model needs "
            f"{len(encoding.features)} and has to match them by position. Add what is missing, "
            "or leave out extra columns with `drop`."
        )
    if len(fitting) > 1:
        numeric = {index: kind_of(table, index, options.missing)[0] == "number" for index in free}
        roles = [(column, column.role == "number") for column in encoding.features]
        fitting = [each for each in fitting if all(numeric[each[c]] == role for c, role in roles)]
    if len(fitting) != 1:
        raise TableError(
            f"{table.source} lacks one column of the training file, which could be the label or "
            "the ID. Leave out the other one too, with `drop` and its number."
        )
    if encoding.named or table.has_header or len(free) != len(encoding.columns):
        table.notes.append("Matched columns by position, as the file or the model has no names.")
    return {column.name: index for column, index in fitting[0].items()}


def _cells(table: Table, index: int, column: Column, options: ReadOptions) -> Labels:
    if column.role in ("text", "category"):
        return table.text(index)
    if column.role == "date":
        values = read_days(table, index, options, column)[0]
    else:
        values = read_numbers(table, index, options, column.unit)
    if not column.fill and (gaps := np.isnan(values)).any():
        raise TableError(
            f"{table.where(gaps.argmax(), index)} is empty, and the model holds no value to fill "
            "it with. Fill the cell, or fit the model on a raw table, which stores such values."
        )
    return values
