"""From a vote's scores to probabilities, predictions and intervals, as held-out rows bear out."""

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from kcml_framework.metric.file import ModelFileError
from kcml_framework.prediction.known import KnownRows
from kcml_framework.prediction.votes import VOTES, has_patterns
from kcml_framework.support.messages import warn
from kcml_framework.support.types import Indices, Labels, Matrix, Vector

# A class's logit is a weighted sum of its score, the score's logarithm and that of its share of
# the rows. Few held-out rows leave the three weights near these, within about these spreads.
_USUAL, _SPREADS = np.array([2.0, 1.0, 0.0]), np.array([5.0, 2.0, 1.0])
# Keeps the logarithm finite where a score is zero or less.
_SCORE_FLOOR = 0.05
_LEVELS = np.linspace(0, 1, 501)


@dataclass(frozen=True)
class Calibration:
    """What held-out rows showed of a vote. A model file keeps this, and it holds no row."""

    #: ``"kernel"`` with its ridge, or ``"neighbors"`` with its k.
    kind: str
    setting: float
    #: How many rows were held out, and their squared error as a share of the outputs' variance.
    n_rows: int
    error: float
    #: For classes, the three weights of a logit. For a target, evenly spaced quantiles of the
    #: absolute error, in standard deviations of the modelled target.
    values: tuple[float, ...]
    numeric: bool
    logged: bool = False
    #: For a logged target, the mean ratio of a true value to the exponential of its score.
    smearing: float = 1.0
    #: The digest of the rows that were learned from, and whether their classes were weighed alike.
    digest: str = ""
    balanced: bool = False
    #: The factor of each class's weight, by its name as text; and whether rows had their own.
    class_weight: dict[str, float] | None = None
    weighted: bool = False

    @classmethod
    def of(cls, kind: str, setting: float, known: KnownRows, rows: Indices, scores: Matrix) -> Self:
        """Calibrate on the scores that these known rows got while they were held out."""
        weights = known.weights[rows]
        error = float(np.average(known.errors(rows, scores), weights=weights))
        if known.names is not None:
            return cls(kind, setting, len(rows), error, _logit_weights(known, rows, scores), False)
        residuals = (known.outputs[rows] - scores)[:, 0]
        order = np.argsort(sizes := np.abs(residuals) / np.sqrt(known.variance))
        quantiles = np.interp(_LEVELS, np.cumsum(weights[order]) / weights.sum(), sizes[order])
        found = cls(kind, setting, len(rows), error, tuple(quantiles.tolist()), True, known.logged)
        if not known.logged:
            return found
        return replace(found, smearing=float(np.average(np.exp(residuals), weights=weights)))

    def chances(self, known: KnownRows, scores: Matrix) -> Matrix:
        """Return each class's probability."""
        logits = sum(w * term for w, term in zip(self.values, _terms(known, scores), strict=True))
        return np.asarray(softmax(np.where(known.mean > 0, logits, -np.inf), axis=1))

    def predictions(self, known: KnownRows, scores: Matrix) -> Labels:
        """Return each row's most probable class, or its expected target."""
        if known.names is not None:
            return np.asarray(known.names[self.chances(known, scores).argmax(axis=1)])
        return np.asarray(self.smearing * np.exp(scores[:, 0]) if self.logged else scores[:, 0])

    def intervals(self, known: KnownRows, scores: Matrix, coverage: float) -> Matrix:
        """Return the ends between which this share of true targets lie: a conformal interval."""
        if not (isinstance(coverage, Real) and 0 < coverage < 1):
            raise ValueError(f"`coverage` must be between 0 and 1, got {coverage!r}.")
        if (level := coverage * (self.n_rows + 1) / self.n_rows) > 1:
            most = self.n_rows / (self.n_rows + 1)
            warn(
                f"{self.n_rows} held-out rows are too few to cover {coverage:g}; expect {most:.1%}."
            )
        reach = np.interp(level, _LEVELS, self.values) * np.sqrt(known.variance)
        ends: Matrix = scores + np.array([-reach, reach])
        return np.exp(ends) if self.logged else ends

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as plain JSON values."""
        return asdict(self) | {"values": list(self.values)}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """Rebuild it from :meth:`to_dict`, refusing anything else."""
        with suppress(KeyError, TypeError, ValueError):
            found = replace(cls(**stored), values=tuple(stored["values"]))
            factors = dict(found.class_weight or {}).values()
            sizes = np.array([found.setting, found.n_rows, found.smearing])
            finite = (
                np.isfinite([*sizes, found.error, *found.values, *factors]).all()
                and sizes.min() > 0
            )
            whole = len(found.values) == len(_LEVELS if found.numeric else _USUAL)
            if finite and whole and found.kind in VOTES:
                return found
        raise ModelFileError("The model's description of its vote is damaged. Fit the model again.")


def _terms(known: KnownRows, scores: Matrix) -> list[Matrix]:
    shares = np.log(np.where(known.mean > 0, known.mean, 1.0))
    return [
        scores,
        np.log(np.maximum(scores, 0.0) + _SCORE_FLOOR),
        np.broadcast_to(shares, scores.shape),
    ]


def _logit_weights(known: KnownRows, rows: Indices, scores: Matrix) -> tuple[float, ...]:
    """Minimise the log-loss, under a normal prior. A higher score is never less probable."""
    # The only row of a class cannot be named when it is left out, which says nothing of new rows.
    shared = (np.bincount(known.y) > 1)[known.y[rows]]
    shared |= has_patterns(known) & (known.weights[rows] > known.single)
    rows, present = rows[shared], known.mean > 0
    terms, truth = (
        np.array(_terms(known, scores[shared]))[..., present],
        known.outputs[rows][:, present],
    )
    weights = known.weights[rows, None]

    def loss(values: Vector) -> tuple[float, Vector]:
        logs, offsets = (
            log_softmax(np.tensordot(values, terms, 1), axis=1),
            (values - _USUAL) / _SPREADS,
        )
        slopes = np.tensordot(terms, weights * (np.exp(logs) - truth), 2) + offsets / _SPREADS
        return float(offsets @ offsets / 2 - (weights * truth * logs).sum()), slopes

    limits = [(0, None), (0, None), (None, None)]
    return tuple(minimize(loss, _USUAL, jac=True, bounds=limits).x.tolist())
