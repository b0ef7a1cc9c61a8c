"""Equal rows, which count as one case wherever rows are held out."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from kcml_framework.compute.neighbors.search import nearest_neighbors
from kcml_framework.supervision.folds import USUAL_FOLDS
from kcml_framework.support.arrays import first_copies
from kcml_framework.support.messages import warn
from kcml_framework.support.types import Indices, Matrix

# Stands in for a gap, since NaN does not equal itself.
_GAP = -0.5772156649


def copies_of(X: Any) -> Indices | None:
    """Return the first row that equals each row, or None if all differ. X may be any table."""
    if X is None:
        return None
    if sparse.issparse(X):
        lists = X.tolil()
        X = list(zip(lists.rows, lists.data, strict=True))
    rows = X if isinstance(X, list) else np.asarray(X)
    if isinstance(rows, np.ndarray) and rows.dtype.kind in "biuf":
        rows = rows.reshape(len(rows), -1)
        copies = first_copies(rows if np.isfinite(rows).all() else np.nan_to_num(rows, nan=_GAP))
    else:
        firsts: dict[str, int] = {}
        cells = rows if isinstance(rows, list) else rows.tolist()
        copies = np.array([firsts.setdefault(repr(row), n) for n, row in enumerate(cells)])
    return None if np.array_equal(copies, np.arange(len(copies))) else copies


def copies_to_hold_out(X: Matrix, cv: Any) -> Indices | None:
    """Return :func:`copies_of`, or None with a warning if too few rows differ to make the folds."""
    copies = copies_of(X)
    if copies is None:
        return None
    n_distinct = len(np.unique(copies))
    drawn = cv is None or isinstance(cv, Integral)
    if n_distinct >= 2 * int(cv if drawn and cv else USUAL_FOLDS):
        return copies
    if drawn:
        warn(
            f"Only {n_distinct} of the {len(copies):,} rows are distinct, too few to hold each out "
            "with its copies. So the scores are for rows equal to ones that the fit has seen."
        )
    return None


def nearest_others(
    queries: Matrix, X: Matrix, k: int, own: Indices | None, copies: Indices | None = None
) -> Indices:
    """Return each query's k nearest rows of X, or fewer if some query has no more to choose from.

    ``own`` names each query's own row, or -1. That row is passed over, and so are its ``copies``.
    """
    if own is None or copies is None:
        return nearest_neighbors(queries, X, max(min(k, len(X) - (own is not None)), 1), own)
    _, firsts, groups, sizes = np.unique(copies, True, True, True)
    own = np.where(own >= 0, groups[own], -1)
    sizes = np.append(sizes, 0)
    k = max(min(k, len(X) - int(sizes[own].max())), 1)
    near = nearest_neighbors(queries, X[firsts], min(k, len(firsts)), own)
    # Each distinct neighbour fills as many of the k places as it has copies.
    ends = np.minimum(sizes[near].cumsum(axis=1), k)
    counts = np.diff(ends, axis=1, prepend=0)
    offsets = (np.cumsum(sizes) - sizes)[near] - (ends - counts)
    filled = np.arange(k) < ends[:, -1:]
    neighbors = np.full((len(queries), k), -1)
    places = np.repeat(offsets.ravel(), counts.ravel()) + np.nonzero(filled)[1]
    neighbors[filled] = np.argsort(groups, kind="stable")[places]
    return neighbors
