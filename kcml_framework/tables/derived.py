"""The features that are more than a copy of a cell: ramps, gaps, categories and runs of letters."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from kcml_framework.support.arrays import unit_rows
from kcml_framework.support.types import Indices, Labels, Matrix, Vector
from kcml_framework.tables.encoding import N_HASHES, Column, Encoding
from kcml_framework.tables.values import (
    category_key,
    code_key,
    each,
    exact_key,
    folded,
    is_gap,
    places_by,
)

# Ten ramps can follow most curves, and this many rows can fit twice as many. M grows with the
# square of the features, so many numbers get fewer each, and hundreds, such as an embedding's, get
# none.
_RAMPS = 10
_MANY_ROWS = 5000
_MOST_RAMPS = 400
MOST_BENT = 100
# A table's texts share this many features, and each has at least so many. Fewer blur its runs.
_TEXT_FEATURES = 1024
LEAST_TEXT_FEATURES = 256
# A model keeps the counts of at most this many of a column's runs. The others count as rare.
_MOST_RUNS = 30_000


def with_derived(
    encoding: Encoding,
    cells: Mapping[str, Labels],
    bent_on: Indices | slice | None,
    mark_gaps: bool,
) -> Encoding:
    """Return the encoding with gaps marked, and with ramps between some rows' quantiles."""
    numbers = [column for column in encoding.features if column.role in ("number", "date")]
    derived = {}
    for column in numbers:
        values = cells[column.name]
        knots = tuple[float, ...]()
        if bent_on is not None and len(numbers) <= MOST_BENT:
            values = values[bent_on]
            wanted = _RAMPS if len(values) < _MANY_ROWS else 2 * _RAMPS
            knots = _knots(values[~np.isnan(values)], min(_MOST_RAMPS // len(numbers), wanted))
        marked = bool(mark_gaps and np.isnan(values).any())
        derived[column.name] = replace(column, knots=knots, marks_gaps=marked)
    return replace(encoding, columns=tuple(derived.get(c.name, c) for c in encoding.columns))


def _knots(values: Vector, n_ramps: int) -> tuple[float, ...]:
    """Return the quantiles; or, where ties leave less than half, also those of distinct values."""
    levels = np.linspace(0, 1, n_ramps + 1)
    distinct = np.unique(values)
    if len(distinct) < 3:
        return ()
    knots = np.unique(np.quantile(values, levels, method="nearest"))
    if 2 * len(knots) <= len(levels):
        spread = np.linspace(0, 1, len(levels) - len(knots) + 2)
        knots = np.union1d(knots, np.quantile(distinct, spread, method="nearest"))
    return tuple(knots.tolist())


def derived_features(column: Column, values: Vector) -> Matrix:
    """Return a row for a number's gaps and for each ramp. A gap's ramps are its filling's."""
    gaps = np.isnan(values)
    knots = np.array(column.knots)[:, None]
    filled = np.where(gaps, column.fill or np.nan, values)
    ramps = np.clip((filled - knots[:-1]) / (knots[1:] - knots[:-1]), 0.0, 1.0)
    return np.vstack([gaps, ramps]) if column.marks_gaps else ramps


def category_codes(column: Column, text: Labels, missing: Sequence[str]) -> Vector:
    """Return each row's place among the column's levels, or NaN if it is none of them."""
    places = cache(partial(places_by, names=column.categories))

    def code(cell: str) -> float:
        gap = is_gap(cell, missing)
        # From the strictest form to the loosest, the first that names one category.
        for key in (str, exact_key, category_key, code_key)[: 2 if gap else 4]:
            found = places(key).get(key(cell), [])
            if len(found) == 1:
                return found[0]
        if gap:
            return places(str).get("", [np.nan])[0]
        return len(column.categories) if column.pooled else np.nan

    return each(text, code, np.float64)


def text_column(name: str, text: Labels, missing: Sequence[str], n_columns: int) -> Column:
    """Return the encoding of one of so many columns of free text, with how common its runs are."""
    counts = np.bincount(_runs(text, missing).indices)
    common = np.sort(np.argsort(-counts, kind="stable")[: min(_MOST_RUNS, np.sum(counts > 1))])
    return Column(
        name,
        "text",
        width=max(_TEXT_FEATURES // n_columns, LEAST_TEXT_FEATURES),
        runs=tuple(common.tolist()),
        run_counts=tuple(counts[common].tolist()),
        n_texts=len(text),
    )


def text_features(column: Column, text: Labels, missing: Sequence[str]) -> Matrix:
    """Return the TF-IDF of each cell's runs, folded to the column's width. A gap is zeros."""
    from scipy import sparse

    runs = _runs(text, missing)
    counts = np.full(N_HASHES, min(column.n_texts, 1), np.int32)
    counts[list(column.runs)] = column.run_counts
    weights = runs.data * (1 + np.log((1 + column.n_texts) / (1 + counts[runs.indices])))
    parts = weights, runs.indices % column.width, runs.indptr
    return unit_rows(sparse.csr_array(parts, (len(text), column.width)).toarray())


def _runs(text: Labels, missing: Sequence[str]) -> Any:
    """Count each cell's runs of two and three letters. A run's hash gives it a sign too."""
    from sklearn.feature_extraction.text import HashingVectorizer

    settings = {"analyzer": "char_wb", "ngram_range": (2, 3), "n_features": N_HASHES, "norm": None}
    cells = each(text, lambda cell: "" if is_gap(cell, missing) else folded(cell))
    return HashingVectorizer(**settings).transform(cells)
