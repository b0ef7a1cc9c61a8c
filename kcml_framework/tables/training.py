"""Reading a table to learn from, and deciding what each column is."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from kcml_framework.support.messages import counted
from kcml_framework.support.threads import parallel_map
from kcml_framework.support.types import Vector
from kcml_framework.tables import kinds
from kcml_framework.tables.cells import Text
from kcml_framework.tables.dataset import Dataset, assemble, category_codes, read_labels, spellings
from kcml_framework.tables.encoding import REMEMBERED, Column, Encoding
from kcml_framework.tables.errors import MOST_LISTED, TableError, listed, quoted
from kcml_framework.tables.formats import TableLike, open_table
from kcml_framework.tables.numeric import date_order, read_days, read_numbers
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.table import Table

# A column with more categories than this has its rare ones pooled. M grows with the square of the
# features, so only so many of the common ones are kept.
MOST_CATEGORIES, MOST_CATEGORIES_ON_REQUEST = 50, 1000
_MOST_COMMON, _LEAST_ROWS = 200, 5
_LONG = 50_000  # With more rows, a median is worth a thread.
_REMEDY = ". Or treat the column as text with --categorical, or leave it out with --drop"


def read_training(
    path: TableLike,
    label: str | None,
    options: ReadOptions,
    *,
    need_label: bool = True,
    numeric: bool | None = False,
) -> Dataset:
    """Read a table to fit on. ``label`` is a target if ``numeric`` or, if None, if it looks so."""
    table, digest = open_table(path, options)
    place, survey = table.find_label(label), _ColumnRoles(table, options)
    if (y := survey.labels(place, numeric)) is None and need_label:
        known = f" Its columns are {listed(table.names)}." if table.has_header else ""
        raise TableError(
            f"Say which column of {table.source} holds the {'target' if numeric else 'classes'}, "
            f"with --label and a name, a number counted from 1, first or last.{known}"
        )
    columns, faults = [], {}
    for index, name in enumerate(table.names):
        try:
            own = Column(name, "label", exact=survey.exact)
            columns.append(own if index == place else survey.decide(index))
        except TableError as fault:
            faults[f"--drop {table.columns[index].vector or index + 1}"] = str(fault)
    if faults:
        every = [f"To leave them all out: {' '.join(faults)}"] if len(faults) > 1 else []
        raise TableError("\n".join([*list(faults.values())[:MOST_LISTED], *every]))
    measured, each = survey.measured, parallel_map if len(table.lines) > _LONG else map
    for index, median in zip(measured, each(_median, list(measured.values())), strict=True):
        columns[index] = replace(columns[index], fill=(median,))
    used = vars(options) | {"decimal": options.decimal or ("," if table.marks == {","} else None)}
    reading = {name: used[name] for name in REMEMBERED if used[name] is not None}
    encoding = Encoding(tuple(columns), table.has_header, options.missing, reading, digest)
    if not encoding.features:
        raise TableError(
            f"{table.source} has no column left to learn from. Name the separator with "
            f"--delimiter, or use a dropped column with --keep. {' '.join(table.notes)}".strip()
        )
    (X, gaps), kept = assemble(survey.blocks, encoding, table), survey.kept
    n_train = int(kept[: table.n_train].sum())
    notes = list(dict.fromkeys(table.notes))
    worded = [n for n, column in enumerate(columns) if column.role in ("date", "category", "text")]
    texts = {columns[n].name: table.text(n).among(kept) for n in worded}
    dataset = Dataset(X, gaps, y, n_train, encoding, survey.ids, notes, kept, survey.numeric)
    return replace(dataset, digest=digest, texts=texts, weights=survey.weights)


def _median(values: Any) -> float:
    given = values[~np.isnan(values)]  # np.nanmedian's overhead would slow a wide table.
    given.partition(half := len(given) // 2)
    return float((given[: len(given) - half].max() + given[half]) / 2)


class _ColumnRoles:
    """Decides each column's role, and gathers the labels, features and IDs."""

    def __init__(self, table: Table, options: ReadOptions) -> None:
        self.table, self.options, self.missing = table, options, options.missing
        self.dropped = table.find_all(options.drop, "--drop")
        self.categorical = table.find_all(options.categorical, "--categorical")
        self.free_text = table.find_all(options.text, "--text")
        self.wanted = table.find_all(options.keep, "--keep") | self.categorical
        self.kept, self.blocks = np.ones(len(table.lines), np.bool_), list[Any]()
        self.measured: dict[int, Any] = {}
        self.weight = None if options.weight is None else table.find(options.weight, "--weight")
        self.weights: Vector | None = None
        self.ids: list[str] | None = None
        self.numeric = self.exact = False

    def labels(self, column: int | None, numeric: bool | None) -> Any:
        """Return the labels or the target, and keep only the rows that have one."""
        table, y, hint, self.numeric = self.table, self.table.labels, "", bool(numeric)
        if column is None and (y is None or y.dtype.kind in "biu"):
            return y
        if not numeric:
            text = Text.of(y) if column is None else table.text(column)
            named = column in self.categorical
            y, self.kept, self.exact = read_labels(text, self.missing, named, table.notes)
            if words := sorted(set(text.among(~self.kept).cells()) - {""}):
                hint = f" To keep {listed(words)} as a class, use --missing ''."
            self.numeric = not named and kinds.are_measurements(y)
            if self.numeric and numeric is not None:
                some = listed(np.unique(y).tolist())
                raise TableError(
                    f"{table.source}: the labels are measurements ({some}). Choose "
                    "another --label, or use --target in `fit` or --scoring r2 in `compare`."
                )
        if self.numeric:
            y = table.labels if column is None else read_numbers(table, column, self.options)
            self.kept = ~np.isnan(y := np.asarray(y, np.float64))
            y, hint = y[self.kept], ""
        what = "target" if self.numeric else "label"
        if not self.kept.any():
            raise TableError(f"{table.source}: every {what} is empty. Choose another --label.")
        if lines := [table.lines[row] for row in np.flatnonzero(~self.kept).tolist()]:
            rows = counted(len(lines), "row")
            table.notes.append(f"Left out {rows} without a {what}: line {listed(lines)}.{hint}")
        return y

    def decide(self, column: int) -> Column:
        table, order = self.table, ""
        may_be_id = not (column in self.wanted or table.is_array or table.columns[column].vector)
        if column in self.dropped:
            return self._ignore(column, "as --drop asks")
        if column == self.weight:
            self.weights = read_numbers(table, column, self.options)[self.kept]
            return Column(table.names[column], "weight")
        if column in self.free_text:
            self.blocks.append(table.text(column).among(self.kept))
            table.notes.append(f"Encoded the text in {table.title(column)} as character n-grams.")
            return Column(table.names[column], "text")
        if may_be_id and kinds.is_named_id(table, column, self.missing):
            return self._identify(column, "it is named like an ID")
        kind = kinds.kind_of(table, column, self.missing)
        if column in self.categorical or kind == "category":
            if may_be_id and kinds.is_unique(table.text(column), self.missing):
                return self._identify(column, "its text differs in every row")
            return self._encode(column)
        if kind == "date":
            order = date_order(table, column, self.options)
            values = read_days(table, column, self.options, order)
            first = {"dmy": ", day first,", "mdy": ", month first,"}.get(order, "")
            table.notes.append(
                f"Read the dates in {table.title(column)}{first} as days since 1970."
            )
        else:
            values = read_numbers(table, column, self.options, _REMEDY)
            if may_be_id and kinds.is_running_number(table, column, values):
                return self._identify(column, "it numbers the rows")
            if may_be_id and kinds.never_repeats(values):
                table.notes.append(
                    f"Used {table.title(column)} as a feature, though its whole numbers never "
                    "repeat. If it is an ID, leave it out with --drop."
                )
        values = values if self.kept.all() else values[self.kept]
        if np.isnan(values).all():
            return self._ignore(column, "because it is empty")
        self.blocks.append(values)
        self.measured[column] = values
        return Column(table.names[column], kind, date_order=order)

    def _ignore(self, column: int, reason: str) -> Column:
        self.table.notes.append(f"Dropped {self.table.title(column)} {reason}.")
        return Column(self.table.names[column], "ignored")

    def _identify(self, column: int, reason: str) -> Column:
        ignored = self._ignore(column, f"because {reason}; {self._way_to_keep(column)}")
        if self.ids is not None:
            return ignored
        self.ids = self.table.text(column).among(self.kept).cells()
        return replace(ignored, role="id")

    def _encode(self, column: int) -> Column:
        table, text = self.table, self.table.text(column).among(self.kept)
        usual, exact = spellings(text, self.missing, column in self.categorical, table.notes)
        if not (categories := tuple(sorted(sorted(set(usual.values())), key=str.casefold))):
            return self._ignore(column, "because it is empty")
        wanted, n_all = column in self.wanted, len(categories)
        if pooled := n_all > (MOST_CATEGORIES_ON_REQUEST if wanted else MOST_CATEGORIES):
            sizes = Counter[str]()
            for cell, size in zip(text.values, np.bincount(text.codes).tolist(), strict=True):
                if cell in usual:
                    sizes[usual[cell]] += size
            least, most = (2, MOST_CATEGORIES_ON_REQUEST) if wanted else (_LEAST_ROWS, _MOST_COMMON)
            common = set(sorted(categories, key=lambda name: -sizes[name])[:most])
            many = f"has {n_all:,} different texts, such as {quoted(categories[0])}"
            categories = tuple(n for n in categories if n in common and sizes[n] >= least)
            if not categories or (not wanted and 2 * n_all > sizes.total()):
                return self._ignore(column, f"because it {many}; {self._way_to_keep(column)}")
            if pooled := len(categories) < n_all:
                rare = f"{n_all - len(categories):,} rarest of the {n_all:,} categories"
                table.notes.append(f"Pooled the {rare} in {table.title(column)} as one.")
        # A gap may mean "has none", so it is a category too, and is what an unknown one becomes.
        gapped = len(usual) < len(set(text.values))
        categories = ("", *categories) if gapped else categories
        encoded = Column(table.names[column], "category", categories, exact=exact, pooled=pooled)
        self.blocks.append(codes := category_codes(text, encoded, self.missing))
        counts = np.bincount(codes.astype(np.int64))
        fill = np.eye(1, len(counts))[0] if gapped else counts / counts.sum()
        named = encoded.indicated
        table.notes.append(f"Encoded the text in {table.title(column)} as 0/1 for {listed(named)}.")
        return replace(encoded, fill=tuple(fill[-len(named) :].tolist()))

    def _way_to_keep(self, column: int) -> str:
        if kinds.kind_of(self.table, column, self.missing) != "category":
            return "--keep uses it as a feature"
        few = len(self.table.text(column).values) <= MOST_CATEGORIES_ON_REQUEST
        return f"{'--keep uses it as a feature, and ' if few else ''}--text compares its spelling"
