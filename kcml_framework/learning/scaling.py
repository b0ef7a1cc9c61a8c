"""Scaling the data, so that C and the margin mean the same whatever the user's units."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kcml_framework.model.constraints import Constraints
from kcml_framework.model.geometry import squared_distances
from kcml_framework.neighbors import nearest_neighbors
from kcml_framework.support.arrays import Indices, Matrix, Vector, blocks
from kcml_framework.support.warning import warn

SCALES = ("auto", "standard", "global", None)

# The share of each tail that winsorising pulls in. It is always at least one row.
_TAIL = 0.01
# Centres and tails are estimated from at most this many evenly spaced rows.
_QUANTILE_ROWS = 8192
# Leave-one-out accuracy on this many rows has a standard error of at most 1.1 points.
_AGREEMENT_ROWS = 2000
# On a near-tie, features whose spreads are within this factor are taken to share a unit.
_SAME_UNIT = 10.0
# Values that differ by less than this, relative to their size, differ by rounding alone.
_ROUNDING = 16 * float(np.finfo(np.float64).eps)
# A column is nearly constant if it varies by less than this fraction of its size...
_NEARLY_CONSTANT = 1e-4
# ...and is blown up if standardising magnifies it this much more than the typical column.
_BLOWN_UP = 1e3
# A cell this many spreads from its column's median is a slip or a code for "missing". Left as it
# is, it would outweigh all other rows, and the only way to fit it is to switch its feature off.
_WILD_SPREADS = 1e3
_BLOCK_ENTRIES = 2**18

#: Given the rows and two scalings, says how much better the first agrees with the supervision,
#: and the standard error of that figure.
Agreement = Callable[[Matrix, "Scaling", "Scaling"], tuple[float, float]]


@dataclass(frozen=True)
class Scaling:
    """The map ``(x - centre) * factors``. A constant feature has the factor 0."""

    centre: Vector
    factors: Vector
    kind: str | None
    #: The rows and columns of the training data's wild cells, and the values used in their place.
    tamed: tuple[Indices, Indices, Vector] | None = None

    def apply(self, X: Matrix) -> Matrix:
        """Return the scaled training rows, or the first of them, as a new float64 array."""
        scaled: Matrix = np.subtract(X, self.centre, dtype=np.float64, order="C")
        if self.tamed is not None:
            rows, columns, values = self.tamed
            given = rows < len(X)
            scaled[rows[given], columns[given]] = (values - self.centre[columns])[given]
        scaled *= self.factors
        return scaled

    def mean(self, X: Matrix) -> Vector:
        """Return the mean training row in the user's units, with its wild cells tamed."""
        if self.tamed is not None:
            X = X.astype(np.float64)
            X[self.tamed[:2]] = self.tamed[2]
        return np.asarray(X.mean(axis=0, dtype=np.float64))

    def convert(self, M: Matrix) -> Matrix:
        """Bring a Mahalanobis matrix from the user's units into the scaled space."""
        divisors = np.where(self.factors > 0, self.factors, np.median(self.factors) or 1.0)
        converted: Matrix = M / divisors / divisors[:, None]
        return converted


def feature_scaling(X: Matrix, scale: str | None, agreement: Agreement) -> Scaling:
    """Return the scaling to mine in: everything but the global factor, which needs constraints."""
    centre, spreads, tails = _describe_columns(X)
    varying = spreads > 0
    if scale is None or not varying.any():
        return Scaling(centre, varying * 1.0, scale and "global")
    # A power of two keeps squares within range and leaves tied distances exactly tied.
    common = np.ldexp(1.0, -np.frexp(np.median(spreads[varying]))[1])
    tamed = _tame_wild_cells(X, centre, spreads, tails)
    as_given = Scaling(centre, varying * common, "global", tamed)
    standard = Scaling(centre, varying / np.where(varying, spreads, 1.0), "standard", tamed)
    if scale == "auto":
        gain, error = agreement(X, standard, as_given)
        if abs(gain) > error:
            scale = "standard" if gain > 0 else "global"
        else:
            alike = spreads.max() <= _SAME_UNIT * spreads[varying].min()
            scale = "global" if alike else "standard"
    if scale == "global":
        return as_given
    _warn_of_blown_up_columns(centre, spreads)
    return standard


def with_global_factor(scaling: Scaling, X: Matrix, constraints: Constraints) -> Scaling:
    """Rescale X in place so that the median non-zero squared distance of the pairs is 1."""
    if scaling.kind is None:
        return scaling
    distances = _term_distances(X, constraints)
    weights = np.broadcast_to(constraints.weights[:, None], distances.shape)[distances > 0]
    if not len(weights):
        return scaling
    factor = 1 / np.sqrt(_weighted_median(distances[distances > 0], weights))
    X *= factor
    return replace(scaling, factors=scaling.factors * factor)


def label_agreement(y: Indices) -> Agreement:
    """Leave-one-out 1-NN, for a bounded sample of the labelled rows against all of them."""
    rows = np.sort(np.random.RandomState(0).permutation(len(y))[:_AGREEMENT_ROWS])

    def hits(X: Matrix) -> Vector:
        nearest = nearest_neighbors(X[rows], X, 1, excluded=rows)[:, 0]
        return np.asarray(y[nearest] == y[rows], np.float64)

    def agreement(X: Matrix, first: Scaling, second: Scaling) -> tuple[float, float]:
        gains = hits(first.apply(X[: len(y)])) - hits(second.apply(X[: len(y)]))
        return float(gains.mean()), float(gains.std() / np.sqrt(len(gains)))

    return agreement


def constraint_agreement(constraints: Constraints) -> Agreement:
    """The constraints' own weighted rating of plain Euclidean distance."""

    def agreement(X: Matrix, first: Scaling, second: Scaling) -> tuple[float, float]:
        one, other = (
            constraints.agreement(_term_distances(scaling.apply(X), constraints))
            for scaling in (first, second)
        )
        # The error of a share of the total weight: repeating a constraint is doubling its weight.
        return one - other, float(np.sqrt(abs(one - other) / constraints.weights.sum()))

    return agreement


def _term_distances(X: Matrix, constraints: Constraints) -> Matrix:
    pairs, _ = constraints.terms()
    return squared_distances(X, pairs.reshape(-1, 2)).reshape(len(pairs), -1)


def _weighted_median(values: Vector, weights: Vector) -> float:
    if weights.min() == weights.max():
        return float(np.median(values))
    order = np.argsort(values)
    shares = np.cumsum(weights[order]) / weights.sum()
    middle = np.searchsorted(shares, [0.5 - 1e-12, 0.5 + 1e-12])
    return float(values[order[middle]].mean())


def _describe_columns(X: Matrix) -> tuple[Vector, Vector, Matrix]:
    """Return each column's median, winsorised deviation (0 if constant) and winsorising limits."""
    sample = np.array(X[:: -(-len(X) // _QUANTILE_ROWS)].T, np.float64, order="C")
    sample.sort(axis=1)
    count = sample.shape[1]
    tail = min(max(int(_TAIL * count), 1), max((count - 2) // 2, 0))
    centre = sample[:, count // 2].copy()
    limits = sample[:, [tail, -1 - tail]].T
    extremes = np.array([X.min(axis=0), X.max(axis=0)], np.float64)
    # Where winsorising would leave nothing, as in a rare 0/1 column, the plain deviation is used.
    limits = np.where(_varies(limits), limits, extremes)
    width = np.where(_varies(limits), limits[1] - limits[0], np.inf)
    sums, squares = np.zeros((2, X.shape[1]))
    for block in blocks(len(X), _BLOCK_ENTRIES // X.shape[1]):
        values = (np.clip(np.array(X[block], np.float64, order="C"), *limits) - centre) / width
        sums += values.sum(axis=0)
        squares += np.einsum("ij,ij->j", values, values)
    deviations = np.sqrt(np.maximum(squares / len(X) - (sums / len(X)) ** 2, 0.0))
    return centre, deviations * np.where(np.isfinite(width), width, 0.0), limits


def _tame_wild_cells(
    X: Matrix, centre: Vector, spreads: Vector, tails: Matrix
) -> tuple[Indices, Indices, Vector] | None:
    reach = np.where(spreads > 0, _WILD_SPREADS * spreads, np.inf)
    low, high = np.minimum(centre - reach, tails[0]), np.maximum(centre + reach, tails[1])
    wild = (low > X) | (high < X)
    if not wild.any():
        return None
    rows, columns = np.nonzero(wild)
    warn(
        f"{len(rows)} of X's values lie more than {_WILD_SPREADS:g} deviations from the rest of "
        f"their column; the first is {X[rows[0], columns[0]]:g} at row {rows[0]}, column "
        f"{columns[0]}. For learning they are moved to the edge of the rest. Mend them if they "
        "are slips, or use scale=None to keep them.",
    )
    return rows, columns, np.clip(X[rows, columns], *tails[:, columns])


def _varies(limits: Matrix) -> Vector:
    return np.asarray(limits[1] - limits[0] > _ROUNDING * np.abs(limits).max(axis=0))


def _warn_of_blown_up_columns(centre: Vector, spreads: Vector) -> None:
    varying = spreads > 0
    flat = varying & (spreads < _NEARLY_CONSTANT * np.abs(centre))
    others = spreads[varying & ~flat]
    if len(others) and (suspect := flat & (spreads * _BLOWN_UP < np.median(others))).any():
        warn(
            f"Columns {np.flatnonzero(suspect).tolist()} are nearly constant, and standardising "
            "blows their variation up to that of the others. If it is only noise, drop them or "
            'use scale="global".',
        )
