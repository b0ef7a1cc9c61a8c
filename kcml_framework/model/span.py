"""The span of the rows: the only directions about which the data says anything."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kcml_framework.support.arrays import (
    blocks,
    distinct_copies,
    fix_signs,
    mapped_rows,
    scatter_of,
    varying_columns,
)
from kcml_framework.support.linalg import eigh, svd, symmetric_part
from kcml_framework.support.memory import require_memory
from kcml_framework.support.tolerances import SUM_ROUNDING
from kcml_framework.support.types import Matrix

# Columns this near to linear dependence, relative to their spreads, count as dependent. What is
# left is the rounding of float32, or of seven printed digits.
_DEPENDENT = 3e-7
# Columns that come this near to depending on each other are solved along their principal axes. A
# huge weight on their difference then costs the rest of M no accuracy; Newton's equations lose four
# digits for each one here.
_NEARLY_DEPENDENT = 1e-2
_BLOCK_ENTRIES = 2**21
# Independence is first tested on a sample: this many rows for each column, plus this many.
_SAMPLE_PER_COLUMN = 4
_SAMPLE_AT_LEAST = 1000


@dataclass(frozen=True, eq=False)
class Span:
    """Orthonormal rows V, and the multiple c of the identity that M is outside them.

    A matrix N in the span's coordinates stands for ``M = V.T @ N @ V + c (I - V.T @ V)``.
    """

    basis: Matrix
    outside: float = 0.0

    def coordinates(self, X: Matrix) -> Matrix:
        """Return the rows along the basis. Equal rows stay exactly equal."""
        # A matrix product alone does not promise that.
        first, copies = distinct_copies(X)
        return mapped_rows(X[first], self.basis)[copies]

    def matrix(self, inside: Matrix) -> Matrix:
        """Return the whole M."""
        excess = inside - self.outside * np.eye(len(inside))
        identity = np.eye(self.basis.shape[1])
        return symmetric_part(self.basis.T @ excess @ self.basis) + self.outside * identity


def basis_of(X: Matrix) -> Matrix | None:
    """Return orthonormal rows that span the rows' differences; None if the columns do that well."""
    n_rows, n_features = X.shape
    if n_features <= n_rows and _independent(X):
        return None
    require_memory(
        32 * min(n_rows, 2 * n_features) * n_features,
        f"Finding the span of {n_rows:,} rows of {n_features:,} features",
        "Use fewer dimensions, for example with PCA.",
    )
    # The triangle of a QR decomposition has the singular values and directions of its rows.
    rows: Any = np.empty((0, n_features))
    for block in blocks(n_rows, max(_BLOCK_ENTRIES // n_features, n_features)):
        rows = np.linalg.qr(rows, mode="r") if len(rows) > n_features else rows
        rows = np.concatenate([rows, X[block] - X[0].astype(np.float64)])
    _, sizes, directions = svd(rows)
    if_independent = np.sqrt(directions**2 @ np.einsum("ij,ij->j", rows, rows))
    varying = (sizes > _DEPENDENT * if_independent) & (sizes > SUM_ROUNDING * sizes[0])
    return fix_signs(directions[varying] if varying.any() else directions[:1])


def _independent(X: Matrix) -> bool:
    """Say whether the columns that vary are far from depending on each other."""
    step = max(len(X) // (_SAMPLE_PER_COLUMN * X.shape[1] + _SAMPLE_AT_LEAST), 1)
    varying = varying_columns(X)
    for rows in (X[::step], X) if step > 1 else (X,):
        gram = scatter_of(rows, X[0])[np.ix_(varying, varying)]
        sizes = np.sqrt(np.diag(gram))
        if not varying.any() or (
            sizes.all() and eigh(gram / sizes / sizes[:, None])[0][0] > _NEARLY_DEPENDENT**2
        ):
            return True
    return False
