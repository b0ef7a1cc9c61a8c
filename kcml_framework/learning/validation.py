"""Checking a user's rows, tuples, queries and documents."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from kcml_framework.supervision.matches import Matches
from kcml_framework.support.arrays import (
    Indices,
    Matrix,
    blocks,
    empty_beside,
    first_copies,
    untensored,
)
from kcml_framework.support.device_rows import DeviceRows, as_rows
from kcml_framework.support.memory import require_memory

_BLOCK_ENTRIES = 2**22

#: What scikit-learn's validation should let through, for :func:`dense_finite` to finish.
LENIENT: dict[str, Any] = {
    "accept_sparse": "csr",
    "dtype": [np.float64, np.float32],
    "ensure_all_finite": False,
}


def check_rows(X: Any) -> Matrix:
    """Return X as a dense, finite array of float32 or float64."""
    rows = X if isinstance(X, DeviceRows) else check_array(untensored(X), **LENIENT)
    return dense_finite(rows, getattr(X, "columns", None))


def dense_finite(X: Any, names: Any = None) -> Matrix:
    """Make a sparse X dense, and refuse NaN or infinity, saying where it is."""
    if sparse.issparse(X):
        require_memory(
            24 * X.shape[0] * X.shape[1],
            f"Making a sparse {X.shape[0]:,} × {X.shape[1]:,} matrix dense",
            "Use fewer dimensions, for example with TruncatedSVD.",
        )
        X = X.toarray()
    finite = np.isfinite(X)
    if not finite.all():
        row, column = np.argwhere(~finite)[0]
        what = "NaN" if np.isnan(X[row, column]) else "infinity"
        name = "" if names is None else f" ({names[column]!r})"
        raise ValueError(
            f"X contains {what} at row {row}, column {column}{name}; {(~finite).sum():,} values "
            "in all are not finite. Drop those rows or fill them, for example with SimpleImputer."
        )
    rows: Matrix = as_rows(X)
    return rows


def check_tuples(tuples: Any, width: int, n_features: int | None = None) -> Matrix:
    """Return pairs or triplets of points as a finite float64 array of shape (N, width, d)."""
    points = np.asarray(untensored(tuples), np.float64)
    if points.ndim != 3 or points.shape[1] != width or n_features not in (None, points.shape[2]):
        raise ValueError(
            f"Expected points in an array of shape (N, {width}, {n_features or 'd'}), got shape "
            f"{points.shape}. If these are row numbers, pass X[indices]."
        )
    if not points.size:
        raise ValueError(f"There are no points: the array has shape {points.shape}.")
    if not np.isfinite(points).all():
        number, point, column = np.argwhere(~np.isfinite(points))[0]
        raise ValueError(
            f"Tuple {number} has NaN or infinity at point {point}, column {column}. "
            "Drop it or fill the value."
        )
    return points


def distinct_rows(points: Matrix) -> tuple[Matrix, Indices]:
    """List each point of some tuples once, and return the tuples as numbers of those rows."""
    rows = points.reshape(-1, points.shape[2])
    first, places = np.unique(first_copies(rows), return_inverse=True)
    rows, again = np.unique(rows[first], axis=0, return_inverse=True)
    return rows, again.ravel()[places].reshape(points.shape[:2])


def embedding_table(X: Any, name: str) -> Any:
    """Return rows of numbers, unconverted if they are an array: it may be huge, or on disk."""
    X = untensored(X)
    if isinstance(X, np.ndarray | DeviceRows) and X.ndim == 2 and X.size and X.dtype.kind in "fiu":
        return X
    try:
        return check_rows(X)
    except ValueError as error:
        raise ValueError(f"The {name} must be a table with a row for each. {error}") from None


def finite_blocks(X: Any, name: str, dtype: Any) -> Iterator[tuple[slice, Matrix]]:
    """Yield the rows a block at a time in this type, and refuse NaN or infinity."""
    for block in blocks(len(X), _BLOCK_ENTRIES // X.shape[1]):
        with np.errstate(over="ignore"):
            rows = as_rows(X[block], dtype)
        if not (finite := np.isfinite(rows)).all():
            row, column = np.argwhere(~finite)[0]
            raise ValueError(
                f"Row {block.start + row} of the {name} has {X[block.start + row, column]} in "
                f"column {column}, which is not a finite {rows.dtype}. Drop it or embed it again."
            )
        yield block, rows


def check_search(
    queries: Any, documents: Any, matches: Any, relevance: Any
) -> tuple[Any, Any, Matches]:
    """Check the shapes of queries and documents, and their matches."""
    queries, documents = (
        embedding_table(queries, "queries"),
        embedding_table(documents, "documents"),
    )
    if queries.shape[1] != documents.shape[1]:
        raise ValueError(
            f"The queries have {queries.shape[1]} columns and the documents {documents.shape[1]}. "
            "Embed both with the same model."
        )
    return queries, documents, Matches.checked(matches, relevance, len(queries), len(documents))


def stack_search(
    queries: Any, documents: Any, matches: Any, relevance: Any
) -> tuple[Matrix, Matches]:
    """Return the queries above the documents as one float32 array, and their matches.

    Equal rows become one, so that a copy of a match is no negative and no copy is held out.
    """
    queries, documents, known = check_search(queries, documents, matches, relevance)
    shape = (known.n_rows, queries.shape[1])
    require_memory(
        4 * shape[0] * shape[1],
        f"Holding {shape[0]:,} queries and documents of {shape[1]:,} columns",
        "Give the matched documents and a sample of the others.",
    )
    X = empty_beside(documents, shape, np.float32)
    for name, given, part in zip(
        ("queries", "documents"), (queries, documents), known.parted(X), strict=True
    ):
        for block, rows in finite_blocks(given, name, np.float32):
            part[block] = rows
    kept, known = known.merged(X)
    if len(kept) < 2:
        raise ValueError("There is only one document, so nothing can be ranked. Give more.")
    if len(kept) < len(documents):
        # Each row moves up, so a block overwrites no row that is still to be moved.
        stacked = known.parted(X)[1]
        for block in blocks(len(kept), _BLOCK_ENTRIES // X.shape[1]):
            stacked[block] = stacked[kept[block]]
    return X[: known.n_rows], known
