"""From a vote's scores to probabilities, predictions and intervals, as held-out rows bear out."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, ndtri, softmax

from kcml_framework.metric.file import ModelFileError
from kcml_framework.migrations import upgraded_vote
from kcml_framework.prediction.cells import Layout
from kcml_framework.prediction.known import KnownRows
from kcml_framework.prediction.outcome import COVERAGE
from kcml_framework.prediction.votes import VOTES
from kcml_framework.support.arrays import positive_or
from kcml_framework.support.messages import warn
from kcml_framework.support.objects import as_json, tupled
from kcml_framework.support.types import Indices, Matrix, Vector

# A class's logit is a weighted sum of its score, the score's logarithm and that of its share of
# the rows. Few held-out rows leave the three weights near these, within about these spreads.
_USUAL = np.array([2.0, 1.0, 0.0])
_SPREADS = np.array([5.0, 2.0, 1.0])
# Keeps the logarithm finite where a score is zero or less.
_SCORE_FLOOR = 0.05
_LEVELS = np.linspace(0, 1, 501)
# An end of a target's range that so many rows have is a limit, as those of a rating are.
_CROWDED_ROWS = 5
_CROWDED_SHARE = 0.01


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
    #: The four numbers of the cells' :class:`Layout`.
    cells: tuple[int, ...] = Layout()
    #: The least and the greatest value that a target can take; None where it has no such end.
    limits: tuple[Any, ...] = (None, None)
    #: Whether a row is less sure for a number far outside the known ones, or for a new gap.
    cautious: bool = True
    #: The strangeness that is a novelty of 1, or 0 if it is yet to be measured.
    strangeness: float = 0.0
    #: Like ``values`` and ``n_rows``, for rows dated after all known ones, if those err more.
    #: The errors of a positive target are then taken as ratios.
    later: tuple[float, ...] = ()
    n_later: int = 0

    @classmethod
    def of(
        cls,
        kind: str,
        setting: float,
        known: KnownRows,
        rows: Indices,
        scores: Matrix,
        later: bool = False,
    ) -> Self:
        """Calibrate on the scores that these known rows got while they were held out."""
        weights = known.weights[rows]
        error = float(np.average(known.errors(rows, scores), weights=weights))
        if known.names is not None:
            return cls(kind, setting, len(rows), error, _logit_weights(known, rows, scores), False)
        residuals = (known.outputs[rows] - scores)[:, 0]
        if later and known.drifts_in_proportion:
            residuals = np.log(known.y[rows] / scores[:, 0].clip(known.y.min()))
        sizes = np.abs(residuals) / np.sqrt(known.variance)
        order = np.argsort(sizes)
        quantiles = np.interp(_LEVELS, np.cumsum(weights[order]) / weights.sum(), sizes[order])
        smearing = 1.0
        if known.logged:
            # A few wild ratios must not lift every prediction out of its own interval.
            most = np.exp(np.interp(COVERAGE, _LEVELS, quantiles) * np.sqrt(known.variance))
            smearing = float(min(np.average(np.exp(residuals), weights=weights), most))
        values = tuple(quantiles.tolist())
        return cls(
            kind,
            setting,
            len(rows),
            error,
            values,
            True,
            known.logged,
            smearing,
            limits=_limits(known),
        )

    def results(
        self,
        known: KnownRows,
        scores: Matrix,
        coverage: float | None,
        spread: Any = 0.0,
        later: bool = False,
    ) -> Matrix:
        """Return each class's probability; or the expected target, and the ends of its interval.

        That is a conformal interval of this ``coverage``, if one is given. ``spread`` is a further
        deviation of each row's score, which widens it.
        """
        values, n_rows = (self.later, self.n_later) if later else (self.values, self.n_rows)
        if known.names is not None:
            logits = np.tensordot(values, _terms(known, scores), 1)
            return softmax(np.where(known.mean > 0, logits, -np.inf), axis=-1)
        offsets = [np.log(self.smearing)]
        if coverage is not None:
            reach = np.interp(coverage * (n_rows + 1) / n_rows, _LEVELS, values)
            for end in np.array([-reach, reach]) * np.sqrt(known.variance):
                relative = later and known.drifts_in_proportion
                size = np.expm1(end) * scores.clip(known.y.min()) if relative else end
                offsets.append(np.copysign(np.hypot(size, ndtri((1 + coverage) / 2) * spread), end))
        found = np.hstack([scores + each for each in offsets])
        found = np.exp(found) if self.logged else found
        return found.clip(*self.limits) if self.limits != (None, None) else found

    def check_coverage(self, coverage: float) -> None:
        """Refuse a share that is none, and warn of one that so few held-out rows cannot show."""
        if not (isinstance(coverage, Real) and 0 < coverage < 1):
            raise ValueError(f"`coverage` must be between 0 and 1, got {coverage!r}.")
        if self.numeric and coverage > (most := self.n_rows / (self.n_rows + 1)):
            warn(
                f"{self.n_rows} held-out rows are too few to cover {coverage:g}; expect {most:.1%}."
            )

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as plain JSON values."""
        return as_json(asdict(self))

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """Rebuild it from :meth:`to_dict`, refusing anything else."""
        with suppress(KeyError, TypeError, ValueError):
            found = cls(**tupled(upgraded_vote(stored)))
            sizes = [found.setting, found.n_rows, found.smearing, *Layout(*found.cells)]
            factors = dict(found.class_weight or {}).values()
            others = [found.error, found.strangeness, *found.values, *found.later, *factors]
            finite = np.isfinite([*sizes, *others, *filter(None, found.limits)]).all()
            count = len(_LEVELS if found.numeric else _USUAL)
            lengths = len(found.values), len(found.later), len(found.limits)
            whole = lengths == (count, count * (found.n_later > 0), 2)
            if finite and whole and min(sizes) > 0 and found.kind in VOTES:
                return found
        raise ModelFileError("The model's description of its vote is damaged. Fit the model again.")


def _limits(known: KnownRows) -> tuple[float | None, ...]:
    """Return each end that many rows have; or else 0, or a share's 1, if no row is beyond it."""
    y = known.y
    ends = list[float | None]()
    bounds = (0.0, 1.0) if y.min() >= 0 and y.max() <= 1 else (0.0, 0.0)
    for end, sign, bound in zip((y.min(), y.max()), (1, -1), bounds, strict=True):
        crowded = np.sum(y == end) >= max(_CROWDED_ROWS, _CROWDED_SHARE * len(y))
        ends.append(float(end) if crowded else bound if sign * (end - bound) >= 0 else None)
    return tuple(ends)


def _terms(known: KnownRows, scores: Matrix) -> list[Matrix]:
    shares = np.log(positive_or(known.mean, 1.0))
    return [
        scores,
        np.log(np.maximum(scores, 0.0) + _SCORE_FLOOR),
        np.broadcast_to(shares, scores.shape),
    ]


def _logit_weights(known: KnownRows, rows: Indices, scores: Matrix) -> tuple[float, ...]:
    """Minimise the log-loss, under a normal prior. A higher score is never less probable."""
    # The only row of a class cannot be named when it is left out, which says nothing of new rows.
    shared = (np.bincount(known.y) > 1)[known.y[rows]]
    shared |= known.has_patterns & (known.single[rows] < 1)
    rows = rows[shared]
    present = known.mean > 0
    terms = np.array(_terms(known, scores[shared]))[..., present]
    truth = known.outputs[rows][:, present]
    weights = known.weights[rows, None]

    def loss(values: Vector) -> tuple[float, Vector]:
        logs = log_softmax(np.tensordot(values, terms, 1), axis=1)
        offsets = (values - _USUAL) / _SPREADS
        slopes = np.tensordot(terms, weights * (np.exp(logs) - truth), 2) + offsets / _SPREADS
        return float(offsets @ offsets / 2 - (weights * truth * logs).sum()), slopes

    limits = [(0, None), (0, None), (None, None)]
    return tuple(minimize(loss, _USUAL, jac=True, bounds=limits).x.tolist())
