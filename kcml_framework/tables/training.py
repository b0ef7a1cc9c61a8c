"""Reading a table to learn from, and deciding what each column is."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kcml_framework.supervision.labels import are_measurements
from kcml_framework.support.messages import counted
from kcml_framework.support.types import Labels, Mask, Vector
from kcml_framework.tables import kinds
from kcml_framework.tables.dataset import Dataset
from kcml_framework.tables.derived import category_codes, text_column
from kcml_framework.tables.encoding import REMEMBERED, Column, Encoding
from kcml_framework.tables.errors import MOST_LISTED, TableError, listed, quoted
from kcml_framework.tables.formats import TableLike, open_table
from kcml_framework.tables.labels import read_labels, spellings
from kcml_framework.tables.numeric import read_days, read_numbers
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.table import Table
from kcml_framework.tables.values import CODE, as_text, each, either_number, without_unit

# A column with more categories than this has its rare ones pooled. M grows with the square of the
# features, so only so many of the common ones are kept.
MOST_CATEGORIES = 50
MOST_CATEGORIES_ON_REQUEST = 1000
_MOST_COMMON = 200


def read_training(
    data: TableLike,
    label: str | None,
    options: ReadOptions,
    *,
    need_label: bool = True,
    numeric: bool | None = False,
) -> Dataset:
    """Read a table to fit on. ``label`` is a target if ``numeric`` or, if None, if it looks so."""
    table = data if isinstance(data, Table) else open_table(data, options)
    place = table.find_label(label)
    roles = _ColumnRoles(table, options, place)
    y = roles.labels(bool(numeric))
    if y is None and need_label:
        known = f" Its columns are {listed(table.names)}." if table.has_header else ""
        raise TableError(
            f"Say which column of {table.source} holds the {'target' if numeric else 'classes'}, "
            f"with `label` and a name, a number counted from 1, first or last.{known}"
        )
    columns = []
    faults = {}
    for index in range(len(table.names)):
        try:
            columns.append(roles.decide(index))
        except TableError as fault:
            faults[table.vector_of.get(index, str(index + 1))] = str(fault)
    if faults:
        every = [f"To leave them all out: `drop={list(faults)}`"] if len(faults) > 1 else []
        raise TableError("\n".join([*list(faults.values())[:MOST_LISTED], *every]))
    if not roles.cells:
        raise TableError(
            f"{table.source} has no column left to learn from. Use a dropped column with `keep`"
            f"{', or name the separator with `delimiter`' * bool(table.separator)}. "
            f"{' '.join(table.notes)}".strip()
        )
    used = vars(options) | {"decimal": options.decimal or ("," if table.marks == {","} else None)}
    reading = {name: used[name] for name in REMEMBERED if used[name] is not None}
    time = _time_column(table, options.time, columns, roles.cells)
    encoding = Encoding(
        tuple(columns), table.has_header, options.missing, reading, table.digest, time
    )
    places = {"label": None, "id": roles.id, "group": roles.group, "weight": roles.weight}
    dataset = replace(
        described_rows(table, encoding, options, places).among(roles.kept),
        cells=roles.cells,
        y=y,
        numeric=bool(numeric),
        n_train=int(roles.kept[: table.n_train].sum()),
    )
    as_classes = place in roles.categorical
    if numeric or not holds_measurements(dataset, as_classes or numeric is None):
        return dataset
    if as_classes:
        return replace(dataset, y=as_text(y))  # No fit takes text for a target.
    if numeric is None:
        return replace(dataset, y=roles.target()[roles.kept], numeric=True)
    raise TableError(
        f"{table.source}: the labels are measurements ({listed(sorted(set(y)))}). To predict them, "
        'use `target`. To compare methods on them, use `scoring="r2"`. If they do name classes, '
        "name their column with `categorical`."
    )


def described_rows(
    table: Table, encoding: Encoding, options: ReadOptions, places: Mapping[str, int | None]
) -> Dataset:
    """Return all but a table's features and labels, given the place of the column of each role."""
    group = places["group"]
    weight = places["weight"]
    named = group if places["id"] is None else places["id"]
    headed = {"label": places["label"], "id": named} if table.has_header else {}
    return Dataset(
        encoding,
        {},
        np.ones(len(table.lines), np.bool_),
        ids=None if named is None else table.tidy_text(named),
        groups=None if group is None else kinds.read_groups(table, group, options.missing),
        weights=None if weight is None else read_numbers(table, weight, options),
        n_train=table.n_train,
        notes=table.notes,
        warnings=table.warnings,
        headings={role: table.names[n] for role, n in headed.items() if n is not None},
        digest=table.digest,
    )


def holds_measurements(dataset: Dataset, whole_too: bool = False) -> bool:
    """Say whether labels that were read as classes are measurements.

    Whole numbers count only on request: they may be codes, or name one row each in a reference.
    """
    rows = np.flatnonzero(dataset.labelled)
    if dataset.y is None or not len(rows):
        return False
    text = as_text(dataset.y[rows])
    names = dict.fromkeys(text)
    unit = kinds.unit_of(names)
    values = each(text, lambda cell: either_number(without_unit(cell, unit)), float)
    return (
        bool(np.isfinite(values).all())
        and (any(values % 1) or (whole_too and not any(map(CODE.match, names))))
        and are_measurements(values, dataset.X, rows)
    )


def _time_column(
    table: Table, named: str | None, columns: list[Column], cells: dict[str, Labels]
) -> str:
    """Return the name of the column of times: the one named, or the dates that reach latest."""
    if named is None:
        dates = [column.name for column in columns if column.role == "date"]
        return max(dates, key=lambda name: np.nanmax(cells[name]), default="")
    if named == "none":
        return ""
    column = columns[table.find(named, "time")]
    if column.role not in ("number", "date"):
        raise TableError(f"`time` needs a feature of dates or numbers, and {named!r} is none.")
    return column.name


class _ColumnRoles:
    """Decides each column's role, and gathers the cells of those that give features."""

    def __init__(self, table: Table, options: ReadOptions, label: int | None) -> None:
        self.table = table
        self.options = options
        self.missing = options.missing
        self.label = label
        self.dropped = table.find_all(options.drop, "drop")
        self.categorical = table.find_all(options.categorical, "categorical")
        self.free_text = table.find_all(options.text, "text")
        self.wanted = table.find_all(options.keep, "keep") | self.categorical
        if options.time not in (None, "none"):
            self.wanted.add(table.find(options.time, "time"))
        self.weight = None if options.weight is None else table.find(options.weight, "weight")
        taken = {label, self.weight, *self.dropped, *self.free_text, *self.wanted}
        free = (column for column in range(len(table.names)) if column not in taken)
        self.group = kinds.find_group(table, options.group, free, self.missing)
        self.id: int | None = None
        self.kept: Mask = np.ones(len(table.lines), np.bool_)
        self.cells: dict[str, Labels] = {}
        self.exact = False

    def labels(self, numeric: bool) -> Any:
        """Return the labels or the target, and keep only the rows that have one."""
        table = self.table
        column = self.label
        hint = ""
        y = table.labels
        if column is None and (y is None or y.dtype.kind in "biu"):
            return y
        if numeric:
            y = self.target()
            self.kept = ~np.isnan(y)
            y = y[self.kept]
        else:
            text = as_text(y) if column is None else table.text(column)
            named = column in self.categorical
            y, self.kept, self.exact = read_labels(table, text, self.missing, named)
            if words := sorted({cell.strip() for cell in text[~self.kept]} - {""}):
                hint = f" To keep {listed(words)} as a class, name other words as `missing`."
        what = "target" if numeric else "label"
        if not self.kept.any():
            raise TableError(f"{table.source}: every {what} is empty. Choose another `label`.")
        if lines := [table.lines[row] for row in np.flatnonzero(~self.kept).tolist()]:
            note = f"Left out {counted(len(lines), 'row')} without a {what}: line {listed(lines)}."
            (table.warn if hint else table.notes.append)(note + hint)
        return y

    def target(self) -> Vector:
        """Return every row's label as a number, or NaN."""
        if self.label is None:
            return np.asarray(self.table.labels, np.float64)
        unit = kinds.kind_of(self.table, self.label, self.missing)[1]
        return read_numbers(self.table, self.label, self.options, unit)

    def decide(self, column: int) -> Column:
        table = self.table
        name = table.names[column]
        if column == self.label:
            return Column(name, "label", exact=self.exact)
        if column == self.group:
            return self._group(column)
        if column in self.dropped:
            return self._ignore(column, "as `drop` asks")
        if column == self.weight:
            return Column(name, "weight")
        if column in self.free_text:
            text = self.cells[name] = table.text(column)[self.kept]
            table.notes.append(f"Encoded the text in {table.title(column)} by its runs of letters.")
            return text_column(name, text, self.missing, len(self.free_text))
        may_be_id = not (column in self.wanted or table.is_array or column in table.vector_of)
        if may_be_id and kinds.is_named_id(table, column, self.missing):
            n_values, n_rows = kinds.count_values(table.text(column), self.missing)
            if n_values < n_rows and n_values <= kinds.MOST_ID_CATEGORIES:
                return self._encode(column)
            matters = n_values < n_rows and self.options.group != "none"
            return self._identify(column, "it is named like an ID", matters)
        kind, unit = kinds.kind_of(table, column, self.missing)
        if column in self.categorical or kind == "category":
            if may_be_id and kinds.is_unique(text := table.text(column), self.missing):
                return self._identify(
                    column, "its text differs in every row", kinds.is_worded(text)
                )
            return self._encode(column)
        found = Column(name, kind, unit=unit)
        if kind == "date":
            values, found = read_days(table, column, self.options, found)
            how = {"dmy": ", day first,", "mdy": ", month first,"}.get(found.date_order, "")
            years = f"{found.last_year - 99} to {found.last_year}"
            short = f" Years of two digits are {years}." if found.last_year else ""
            title = table.title(column)
            table.notes.append(f"Read the dates in {title}{how} as days since 1970.{short}")
        else:
            values = read_numbers(table, column, self.options, unit)
            if unit:
                table.notes.append(f"Read {table.title(column)} as amounts in {quoted(unit)}.")
            if may_be_id and kinds.is_running_number(table, column, values):
                return self._identify(column, "it numbers the rows", True)
            if may_be_id and kinds.never_repeats(values):
                table.notes.append(
                    f"Used {table.title(column)} as a feature, though its whole numbers never "
                    "repeat. If it is an ID, leave it out with `drop`."
                )
        values = values if self.kept.all() else values[self.kept]
        if np.isnan(values).all():
            return self._ignore(column, "because it is empty")
        self.cells[name] = values
        return replace(found, fill=(float(np.median(values[~np.isnan(values)])),))

    def _ignore(self, column: int, reason: str, matters: bool = False) -> Column:
        note = f"Dropped {self.table.title(column)} {reason}."
        (self.table.warn if matters else self.table.notes.append)(note)
        return Column(self.table.names[column], "ignored")

    def _identify(self, column: int, reason: str, matters: bool) -> Column:
        ignored = self._ignore(column, f"because {reason}. {self._way_to_keep(column)}", matters)
        if self.id is not None:
            return ignored
        self.id = column
        return replace(ignored, role="id")

    def _group(self, column: int) -> Column:
        note = (
            f"Rows that share {self.table.title(column)} are held out together. It is no feature."
        )
        if self.options.group is None:
            self.table.warn(f"{note} If new rows will have the same values, use it with `keep`.")
        else:
            self.table.notes.append(note)
        return Column(self.table.names[column], "group")

    def _encode(self, column: int) -> Column:
        table = self.table
        text = table.text(column)[self.kept]
        usual, exact = spellings(table, text, self.missing, column in self.categorical)
        categories = tuple(sorted(sorted(set(usual.values())), key=str.casefold))
        if not categories:
            return self._ignore(column, "because it is empty")
        wanted = column in self.wanted
        n_all = len(categories)
        if pooled := n_all > (MOST_CATEGORIES_ON_REQUEST if wanted else MOST_CATEGORIES):
            sizes = Counter(filter(None, map(usual.get, text)))
            least, most = (
                (2, MOST_CATEGORIES_ON_REQUEST) if wanted else (kinds.COMMON_ROWS, _MOST_COMMON)
            )
            common = set(sorted(categories, key=lambda name: -sizes[name])[:most])
            many = f"has {n_all:,} different texts, such as {quoted(categories[0])}"
            categories = tuple(n for n in categories if n in common and sizes[n] >= least)
            if not categories or (not wanted and 2 * n_all > sizes.total()):
                return self._ignore(column, f"because it {many}. {self._way_to_keep(column)}", True)
            if pooled := len(categories) < n_all:
                rare = f"{n_all - len(categories):,} rarest of the {n_all:,} categories"
                table.notes.append(f"Pooled the {rare} in {table.title(column)} as one.")
        # A gap may mean "has none", so it is a category too, and is what an unknown one becomes.
        gapped = len(usual) < len(set(text))
        categories = ("", *categories) if gapped else categories
        encoded = Column(table.names[column], "category", categories, exact=exact, pooled=pooled)
        self.cells[encoded.name] = text
        counts = np.bincount(category_codes(encoded, text, self.missing).astype(np.int64))
        fill = np.eye(1, len(counts))[0] if gapped else counts / counts.sum()
        named = encoded.indicated
        table.notes.append(f"Encoded the text in {table.title(column)} as 0/1 for {listed(named)}.")
        return replace(encoded, fill=tuple(fill[-len(named) :].tolist()))

    def _way_to_keep(self, column: int) -> str:
        if kinds.kind_of(self.table, column, self.missing)[0] != "category":
            return "`keep` uses it as a feature"
        few = len(set(self.table.text(column))) <= MOST_CATEGORIES_ON_REQUEST
        return f"{'`keep` uses it as a feature, and ' if few else ''}`text` compares its spelling"
