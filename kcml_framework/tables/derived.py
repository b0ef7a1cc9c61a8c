"""The features that are more than a copy of a cell: ramps and gaps of numbers, and n-grams."""

from dataclasses import replace

import numpy as np

from kcml_framework.support.types import Matrix, Vector
from kcml_framework.tables.cells import Text, folded, is_gap
from kcml_framework.tables.encoding import TEXT_WIDTH, Column, Encoding

# Ten ramps can follow most curves, and this many rows can fit twice as many. M grows with the
# square of the features, so many numbers get fewer each, and hundreds, such as an embedding's, get
# none.
_RAMPS, _MANY_ROWS, _MOST_RAMPS, MOST_BENT = 10, 5000, 400, 100


def with_derived(encoding: Encoding, X_with_gaps: Matrix, bend: bool, mark_gaps: bool) -> Encoding:
    """Return the encoding with ramps between the quantiles of these rows, and their gaps marked."""
    numbers, derived = _numbers(encoding, X_with_gaps), {}
    wanted = _RAMPS if len(X_with_gaps) < _MANY_ROWS else 2 * _RAMPS
    n_ramps = min(_MOST_RAMPS // max(len(numbers), 1), wanted)
    for column, values in numbers:
        gaps = np.isnan(values)
        knots = _knots(values[~gaps], n_ramps) if bend and len(numbers) <= MOST_BENT else ()
        derived[column.name] = replace(
            column, knots=knots, marks_gaps=bool(mark_gaps and gaps.any())
        )
    return replace(encoding, columns=tuple(derived.get(c.name, c) for c in encoding.columns))


def derived_features(encoding: Encoding, X_with_gaps: Matrix) -> Matrix:
    """Return the features that follow the plain ones. A gap's ramps are those of its filling."""
    features = [np.zeros((0, len(X_with_gaps)))]
    for column, values in _numbers(encoding, X_with_gaps):
        if column.marks_gaps:
            features.append(np.isnan(values)[None])
        if column.knots:
            knots = np.array(column.knots)[:, None]
            filled = np.where(np.isnan(values), column.fill or np.nan, values)
            features.append(np.clip((filled - knots[:-1]) / np.diff(knots, axis=0), 0.0, 1.0))
    return np.vstack(features).T


def ngram_features(text: Text, missing: tuple[str, ...]) -> Matrix:
    """Return each cell's runs of two and three letters, hashed, at unit length. A gap is zeros."""
    from sklearn.feature_extraction.text import HashingVectorizer

    hashing = HashingVectorizer(analyzer="char_wb", ngram_range=(2, 3), n_features=TEXT_WIDTH)
    cells = ["" if is_gap(cell, missing) else folded(cell) for cell in text.values]
    return np.asarray(hashing.transform(cells)[text.codes].toarray())


def _numbers(encoding: Encoding, X: Matrix) -> list[tuple[Column, Vector]]:
    places = zip(encoding.features, np.cumsum([0, *encoding.widths]), strict=False)
    return [(column, X[:, place]) for column, place in places if column.role in ("number", "date")]


def _knots(values: Vector, n_ramps: int) -> tuple[float, ...]:
    """Return the quantiles; or, where ties leave less than half, also those of distinct values."""
    levels, distinct = np.linspace(0, 1, n_ramps + 1), np.unique(values)
    if len(distinct) < 3:
        return ()
    knots = np.unique(np.quantile(values, levels, method="nearest"))
    if 2 * len(knots) <= len(levels):
        spread = np.linspace(0, 1, len(levels) - len(knots) + 2)
        knots = np.union1d(knots, np.quantile(distinct, spread, method="nearest"))
    return tuple(knots.tolist())
