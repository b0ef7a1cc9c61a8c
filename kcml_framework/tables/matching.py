"""Reading a new table the way a model's training table was read. Every row is kept."""

from dataclasses import replace
from typing import Any

import numpy as np

from kcml_framework.support.files import is_path
from kcml_framework.support.messages import Note, counted, warn
from kcml_framework.tables.cells import is_gap
from kcml_framework.tables.dataset import Dataset, assemble, category_codes, read_labels
from kcml_framework.tables.encoding import Column, Encoding
from kcml_framework.tables.errors import TableError, listed, quoted
from kcml_framework.tables.formats import Source, TableLike, open_table
from kcml_framework.tables.kinds import is_named_id, kind_of
from kcml_framework.tables.numeric import date_order, read_days, read_numbers
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.table import Table

# The roles that a file matched by position may lack.
_ABSENT = ((), ("label",), ("id",), ("label", "id"), ("label", "id", "weight", "ignored"))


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
    table, digest = open_table(path, options)
    place = table.find_label(label)
    free = sorted(set(range(len(table.names))) - table.find_all(options.drop, "--drop") - {place})
    match = _by_name if encoding.named and table.has_header else _by_position
    places: dict[Any, int] = _by_vector(table, encoding, free) or match(
        table, encoding, free, options
    )
    blocks = [_block(table, places[column.name], column, options) for column in encoding.features]
    (X, gaps), y = assemble(blocks, encoding, table), table.labels
    if (named := places.get(encoding.name_of("id"))) is None and table.vectors:
        unused = sorted(set(free) - set(places.values()))
        named = next((n for n in unused if is_named_id(table, n, options.missing)), None)
    ids = None if named is None else table.text(named).cells()
    place = places.get(encoding.name_of("label")) if place is None else place
    if place is not None and numeric:
        y = read_numbers(table, place, options)
    elif place is not None:
        exact = any(column.exact for column in encoding.columns if column.role == "label")
        y, present, _ = read_labels(table.text(place), options.missing, exact, table.notes)
        if not present.all():
            y = np.where(present, y.astype(str)[present.cumsum() - 1], "") if len(y) else None
    kept = np.ones(len(X), np.bool_)
    roles = {"label": place, "id": named} if table.has_header else {}
    headings = {role: table.names[index] for role, index in roles.items() if index is not None}
    texts = {c.name: table.text(places[c.name]) for c in encoding.features if c.role != "number"}
    weighing = places.get(encoding.name_of("weight"))
    weights = None if weighing is None else read_numbers(table, weighing, options)
    read = (table.notes, kept, numeric, headings, digest, texts, weights)
    return Dataset(X, gaps, y, table.n_train, encoding, ids, *read)


def warn_of_unseen(dataset: Dataset) -> None:
    """Warn of the categories that the fit never saw, where no one reads a table's notes."""
    if notes := [note for note in dataset.notes if getattr(note, "kind", "") == "unseen"]:
        rest = f" Likewise in {counted(len(notes) - 1, 'more column')}." if notes[1:] else ""
        warn(Note("{}{}", notes[0], rest, kind="unseen"))


def _by_vector(table: Table, encoding: Encoding, free: list[int]) -> dict[str, int]:
    """Match the features to the one vector as wide as they are, if the table names none of them."""
    features, usable = encoding.features, set(free)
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
    found, spelled = {c.name: table.named(c.name) for c in encoding.columns}, set(table.names)
    # A column that the file spells exactly is not also a loose match for another name.
    usable = set(free)
    loose = usable - {index for name, index in found.items() if name in spelled}
    places = {n: i for n, i in found.items() if i in loose or (n in spelled and i in usable)}
    if absent := [column.name for column in encoding.features if column.name not in places]:
        skip = f" and --skip-rows {table.lines[0] - 1}" if table.lines[0] > 1 else ""
        raise TableError(
            f"{table.source} lacks {counted(len(absent), 'column')} that the model needs: "
            f"{listed(absent)}. It has {listed(table.names[index] for index in free)}. Add or "
            f"rename columns, or match by position with --no-header{skip}."
        )
    spare = sorted(usable - set(places.values()))
    if unused := dict.fromkeys(table.columns[n].vector or table.names[n] for n in spare):
        table.notes.append(f"Ignored columns that the model does not know: {listed(unused)}.")
    return places


def _by_position(table: Table, encoding: Encoding, free: list[int], options: ReadOptions) -> Any:
    layouts = {tuple(c for c in encoding.columns if c.role not in absent) for absent in _ABSENT}
    fitting = [dict(zip(each, free, strict=True)) for each in layouts if len(each) == len(free)]
    if not fitting:
        raise TableError(
            f"{table.source} has {counted(len(free), 'column')}, but the model needs "
            f"{len(encoding.features)} and has to match them by position. Add what is missing, "
            "or leave out extra columns with --drop."
        )
    if len(fitting) > 1:
        numeric = {index: kind_of(table, index, options.missing) == "number" for index in free}
        roles = [(column, column.role == "number") for column in encoding.features]
        fitting = [each for each in fitting if all(numeric[each[c]] == role for c, role in roles)]
    if len(fitting) != 1:
        raise TableError(
            f"{table.source} lacks one column of the training file, which could be the label or "
            "the ID. Leave out the other one too, with --drop and its number."
        )
    if encoding.named or table.has_header or len(free) != len(encoding.columns):
        table.notes.append("Matched columns by position, as the file or the model has no names.")
    return {column.name: index for column, index in fitting[0].items()}


def _block(table: Table, index: int, column: Column, options: ReadOptions) -> Any:
    if column.role == "text":
        return table.text(index)
    if column.categories:
        block = category_codes(text := table.text(index), column, options.missing)
        unknown = np.isnan(block) & ~text.each(lambda cell: is_gap(cell, options.missing))
        if unknown.any():
            place = f"first in {table.where(unknown.argmax(), index)}"
            template = "Treated as gaps the categories that the fit never saw, {}: {}."
            values = listed(text.among(unknown).values)
            table.notes.append(Note(template, place, values, kind="unseen"))
    elif column.role == "date":
        block = read_days(
            table, index, options, date_order(table, index, options, column.date_order)
        )
    else:
        block = read_numbers(table, index, options)
    if not column.fill and (gaps := np.isnan(block)).any():
        raise TableError(
            f"{table.where(gaps.argmax(), index)} is empty, and the model holds no value to fill "
            "it with. Fill the cell, or fit the model with `kcml fit`, which stores such values."
        )
    return block
