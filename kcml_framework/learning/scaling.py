"""Scaling the data, so that C and the margin mean the same whatever the user's units."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kcml_framework.compute.tensors import to_device
from kcml_framework.model.constraints import Constraints
from kcml_framework.supervision.base import Rating, Supervision
from kcml_framework.supervision.given import term_distances
from kcml_framework.support.array_api import is_tensor, like
from kcml_framework.support.arrays import (
    by_blocks,
    evenly_spaced,
    mean_row,
    positive_or,
    varying_columns,
    weighted_median,
)
from kcml_framework.support.messages import COLUMN_NAMES, column_name, warn
from kcml_framework.support.outliers import OUTLIER_SPREADS, clipped_outliers, describe_columns
from kcml_framework.support.types import Indices, Mask, Matrix, Vector
from kcml_framework.tables.derived import LEAST_TEXT_FEATURES
from kcml_framework.tables.encoding import TEXT_FEATURE

SCALES = ("auto", "standard", "mixed", "global", None)

# This many rows rule most columns out as 0/1.
_GLANCE_ROWS = 256
# Embeddings have at least this many columns, and lengths within about this share of their mean.
_EMBEDDING_WIDTH = 64
_LENGTH_SPREAD = 0.1
# On a near-tie, features whose spreads are within this factor are taken to share a unit.
_SAME_UNIT = 10.0
# A column is nearly constant if its spread is below this fraction of the typical column's...
_NEAR_CONSTANT = 1e-4
# ...or below that fraction of its own size and this fraction of the typical spread.
_NEAR_CONSTANT_IF_FLAT = 1e-3

#: Rates Euclidean distance among the rows under a scaling.
Rater = Callable[["Scaling"], Rating]


@dataclass(frozen=True)
class Scaling:
    """The map ``(x - centre) * factors``. A constant feature has the factor 0."""

    centre: Vector
    factors: Vector
    kind: str | None
    #: The rows and columns of the training data's outliers, and the values used in their place.
    clipped: tuple[Indices, Indices, Vector] | None = None
    #: How well the scaled rows serve the supervision, if choosing the scaling has shown it.
    rating: Rating | None = None

    def apply(self, X: Matrix, clip: bool = True) -> Matrix:
        """Return new, scaled rows. ``clip`` clips outliers, and is only for the training rows."""
        centre, factors = (
            to_device(each, X.device) if is_tensor(X) else each
            for each in (self.centre, self.factors)
        )
        scaled = by_blocks(lambda rows: (rows - centre) * factors, X)
        if clip and self.clipped is not None:
            rows, columns, values = self.clipped
            given = rows < len(X)
            values = (values - self.centre[columns]) * self.factors[columns]
            scaled[rows[given], columns[given]] = like(values[given], scaled)
        return scaled

    def without(self, columns: Mask) -> "Scaling":
        """Return the scaling that gives these columns no weight."""
        return replace(self, factors=self.factors * ~columns)

    def mean(self, X: Matrix) -> Vector:
        """Return the mean training row in the user's units, with its outliers clipped."""
        if self.clipped is not None:
            X = X.copy()
            X[self.clipped[:2]] = self.clipped[2]
        return mean_row(X)

    def convert(self, M: Matrix) -> Matrix:
        """Bring a Mahalanobis matrix from the user's units into the scaled space."""
        divisors = positive_or(self.factors, np.median(self.factors) or 1.0)
        return M / divisors / divisors[:, None]


def feature_scaling(X: Matrix, scale: str | None, rate: Rater) -> Scaling:
    """Return the scaling to mine in: everything but the global factor, which needs constraints."""
    centre, spreads, tails, extremes = describe_columns(X)
    varying = spreads > 0
    if scale is None or not varying.any():
        return Scaling(centre, varying * 1.0, scale and "global")
    # A power of two keeps squares within range and leaves tied distances exactly tied.
    common = np.ldexp(1.0, -np.frexp(np.median(spreads[varying]))[1])
    clipped = _clipped(X, centre, spreads, tails, extremes)
    as_given = Scaling(centre, varying * common, "global", clipped)
    standard = replace(_standard(centre, spreads), clipped=clipped)
    near_constant = _near_constant_columns(centre, spreads)
    if scale in ("standard", "mixed") and near_constant.any():
        warn(
            f"Columns {_named(near_constant)} are nearly constant, and "
            "standardising blows their variation up to that of the others. If it is only noise, "
            'drop them or use `scale="auto"`.'
        )
    if scale != "auto":
        return {"standard": standard, "global": as_given}.get(scale) or _mixed(standard, X)
    standard, useless = _without_useless(standard, near_constant, rate)
    as_given = as_given.without(useless)
    ratings = standard.rating or rate(standard), rate(as_given)
    if has_mixed_columns(X):
        # A rare 0/1 column is huge once standardised, which slows a fit. It must clearly gain.
        mixed = _mixed(standard, X)
        if not ratings[0].beats(rating := rate(mixed)):
            standard = mixed
            ratings = (rating, ratings[1])
    alike = np.ptp(np.log(spreads[varying & ~useless])) <= np.log(_SAME_UNIT)
    if ratings[1].displaces(ratings[0]) or (alike and not ratings[0].displaces(ratings[1])):
        return replace(as_given, rating=ratings[1])
    if useless.any():
        warn(
            f"Columns {_named(useless)} are nearly constant and do not help, so "
            'they get no weight. To have them standardised like the others, use `scale="standard"`.'
        )
    return replace(standard, rating=ratings[0])


def without_useless_columns(X: Matrix, supervision: Supervision) -> Matrix:
    """Return X with the columns made constant to which ``scale="auto"`` would give no weight."""
    centre, spreads, *_ = describe_columns(X)
    _, useless = _without_useless(
        _standard(centre, spreads),
        _near_constant_columns(centre, spreads),
        lambda each: supervision.rate(each.apply(X)),
    )
    return np.where(useless, centre.astype(X.dtype), X) if useless.any() else X


def global_factor(X: Matrix, constraints: Constraints) -> float:
    """Return the factor that makes the median non-zero squared distance of the pairs 1."""
    distances = term_distances(X, constraints)
    weights = np.broadcast_to(constraints.weights[:, None], distances.shape)[distances > 0]
    return (
        float(1 / np.sqrt(weighted_median(distances[distances > 0], weights)))
        if len(weights)
        else 1.0
    )


def _standard(centre: Vector, spreads: Vector) -> Scaling:
    """Standardise each feature but a text's, which are weighed already and count as one."""
    text = np.array([bool(TEXT_FEATURE.fullmatch(name)) for name in COLUMN_NAMES.get()])
    if len(text) != len(centre) or text.sum() < LEAST_TEXT_FEATURES:
        text = np.zeros(len(centre), bool)
    return Scaling(
        centre, (spreads > 0) / np.where(text | (spreads == 0), 1.0, spreads), "standard"
    )


def _mixed(standard: Scaling, X: Matrix) -> Scaling:
    factors = np.where(indicator_columns(X), standard.factors > 0, standard.factors)
    return replace(standard, factors=factors, kind="mixed", rating=None)


def indicator_columns(X: Matrix) -> Mask:
    """Say which columns are 0 or 1, but for one value between that may have filled their gaps."""
    sample = evenly_spaced(X, _GLANCE_ROWS)
    found = ((sample == 0) | (sample == 1)).mean(axis=0) >= 0.5
    found &= ((sample >= 0) & (sample <= 1)).all(axis=0)
    for column in np.flatnonzero(found):
        values = X[:, column]
        between = values[(values != 0) & (values != 1)]
        found[column] = not len(between) or 0 < between.min() == between.max() < 1
    return found


def are_embeddings(X: Matrix) -> bool:
    """Say whether the rows look like an encoder's: wide, of about one length, and not one-hot."""
    rows = evenly_spaced(X, _GLANCE_ROWS)
    lengths = np.linalg.norm(rows, axis=1)
    alike = lengths.std() < _LENGTH_SPREAD * lengths.mean()
    # An encoder may have a few columns that are always 0.
    return bool(alike and X.shape[1] >= _EMBEDDING_WIDTH and indicator_columns(rows).mean() < 0.5)


def has_mixed_columns(X: Matrix) -> bool:
    """Say whether there are both measurements and 0/1 columns that vary."""
    indicators = indicator_columns(X)
    return not indicators.all() and bool(varying_columns(X[:, indicators]).any())


def _clipped(X: Matrix, *description: Matrix) -> tuple[Indices, Indices, Vector] | None:
    if clipped := clipped_outliers(X, *description):
        row = clipped[0][0]
        column = clipped[1][0]
        warn(
            f"{len(clipped[0])} of `X`'s values lie more than {OUTLIER_SPREADS:g} deviations from "
            f"the rest of their column; the first is {X[row, column]:g} at row {row}, column "
            f"{column_name(column, X.shape[1])}. For learning they are moved to the edge of the "
            "rest. Mend them if they are slips. To keep them, use `scale=None`."
        )
    return clipped


def _named(columns: Mask) -> str:
    return f"[{', '.join(column_name(n, len(columns)) for n in np.flatnonzero(columns))}]"


def _near_constant_columns(centre: Vector, spreads: Vector) -> Mask:
    varying = spreads > 0
    flat = varying & (spreads < _NEAR_CONSTANT * np.abs(centre))
    others = spreads[varying & ~flat]
    typical = np.median(others) if len(others) else 0.0
    return varying & (spreads < np.where(flat, _NEAR_CONSTANT_IF_FLAT, _NEAR_CONSTANT) * typical)


def _without_useless(standard: Scaling, near_constant: Mask, rate: Rater) -> tuple[Scaling, Mask]:
    """Drop, and return, the nearly constant columns, unless they clearly help."""
    if not near_constant.any():
        return standard, near_constant
    without = standard.without(near_constant)
    kept = rate(standard)
    dropped = rate(without)
    if kept.beats(dropped):
        return replace(standard, rating=kept), np.zeros_like(near_constant)
    return replace(without, rating=dropped), near_constant
