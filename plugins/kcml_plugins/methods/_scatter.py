"""What the methods that invert a scatter matrix share: its shrinkage towards a multiple of I."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, replace
from numbers import Real

import numpy as np

from kcml_framework.extend import (
    ClosedForm,
    Matrix,
    Point,
    Task,
    Vector,
    parameters,
    scatter_of,
    tolerances,
)
from kcml_framework.model.space import FullSpace
from kcml_framework.support.arrays import varying_columns
from kcml_framework.support.linalg import eigh, psd_factor

# The estimated shrinkage is at least this. A direction of no scatter, which may separate the
# classes perfectly, then gets a large but finite weight.
_LEAST_SHRINKAGE = 1e-6
#: The true scatter's inverse often blows up directions that hold only noise, so more is tried too.
SHRINKAGES = (0.1, 0.3, 0.6, 0.9)


#: For a shrinkage, gives L and the multiple of I that M is outside the task's coordinates.
Shrunk = Callable[[float], tuple[Matrix, float]]


class Scatter:
    """The weighted mean of some rows' outer products, in a space of ``size`` dimensions."""

    def __init__(self, rows: Matrix, weights: Vector, size: int) -> None:
        total = weights.sum()
        self._values, self._vectors = eigh(scatter_of(rows, 0.0, weights / total))
        self._level = self._values.sum() / size
        squares = self._values @ self._values
        noise = (
            weights @ np.einsum("ij,ij->i", rows, rows, dtype=np.float64) ** 2 / total - squares
        ) / total
        spread = squares - size * self._level**2
        #: Ledoit and Wolf's estimate of the shrinkage that comes nearest the true scatter.
        self.estimate = max(noise / spread, _LEAST_SHRINKAGE) if 0 < noise < spread else 1.0

    def power(self, share: float, exponent: float) -> tuple[Matrix, float]:
        """Return a power of the shrunk scatter, and the multiple of I that it is outside the rows.

        An eigenvalue of zero stays zero.
        """
        if self._level <= 0:
            return np.eye(len(self._values)), 1.0
        shrunk = (1 - share) * self._values + share * self._level
        positive = shrunk > tolerances.ZERO_EIGENVALUE * shrunk.max()
        powers = np.where(positive, shrunk, 1.0) ** exponent * positive
        outside = (share * self._level) ** exponent if share else 0.0
        return self._vectors * powers @ self._vectors.T, outside


@parameters
class ShrunkMethod(ClosedForm):
    """A formula of scatter matrices, which are first shrunk.

    Parameters
    ----------
    shrinkage : "auto" or float from 0 to 1
        The share of each scatter that is replaced by the multiple of the identity with the same
        trace; 0 gives the published method. ``"auto"`` takes Ledoit and Wolf's estimate, or
        whichever of 0.1, 0.3, 0.6 and 0.9 is larger and serves the supervision better.

    Attributes
    ----------
    shrinkage_ : float
        The shrinkage that was used.
    """

    shrinkage: float | str = "auto"
    _: KW_ONLY
    clean: bool | str = "auto"

    @abstractmethod
    def shrunk(self, task: Task) -> tuple[float, Shrunk]:
        """Return the least shrinkage worth trying, and the formula."""

    def validate(self) -> None:
        super().validate()
        share = self.shrinkage
        if not (isinstance(share, Real) and 0 <= float(share) <= 1) and str(share) != "auto":
            raise ValueError(f'shrinkage must be "auto" or a number from 0 to 1, got {share!r}.')

    def factor(self, task: Task) -> Matrix:
        return self._solved(task)[0]

    def outside_span(self) -> tuple[float, float]:
        return 0.0, 0.0

    def _solved(self, task: Task) -> tuple[Matrix, float]:
        least, solved = self.shrunk(task)
        if isinstance(self.shrinkage, str):
            shares = [*(share for share in SHRINKAGES[::-1] if share > least), least]
            self.shrinkage_ = float(
                max(shares, key=lambda share: task.rate(Point.of_factor(solved(share)[0])).value)
            )
        else:
            self.shrinkage_ = float(self.shrinkage)
        return solved(self.shrinkage_)


@parameters
class InverseMethod(ShrunkMethod):
    """A metric made of the inverses of scatter matrices."""

    completes_pairs = True

    @abstractmethod
    def terms(self, task: Task) -> list[tuple[float, Scatter]]:
        """Return scatters with their factors. By default M is Σ factor · inverse, made PSD."""

    def combined(self, terms: list[tuple[float, Scatter]], share: float) -> tuple[Matrix, float]:
        """Return M at this shrinkage, and the multiple of I that it is where no row reaches."""
        parts = [(factor, *scatter.power(share, -1)) for factor, scatter in terms]
        outside = sum(factor * outside for factor, _, outside in parts)
        return np.sum([factor * inside for factor, inside, _ in parts], axis=0), max(outside, 0.0)

    def _in_own_coordinates(self, task: Task) -> Task:
        task = super()._in_own_coordinates(task)
        return task if task.basis is None else replace(task, outside=self._solved(task)[1])

    def scatter(self, task: Task, rows: Matrix, weights: Vector) -> Scatter:
        """Return the scatter of these rows, among the features that vary."""
        FullSpace(rows.shape[1]).require_memory(type(self).__name__)
        return Scatter(rows, weights, max(int(np.count_nonzero(task.scaling.factors)), 1))

    def pair_scatter(self, task: Task, similar: bool) -> Scatter:
        """Return the scatter of the differences of the pairs of one kind."""
        pairs, near, weights = task.constraints.fixed.labelled_pairs()
        chosen = near == similar
        if not chosen.any():
            raise ValueError(
                f"{type(self).__name__} needs {'similar' if similar else 'dissimilar'} pairs, and "
                "was given none. Give some."
            )
        differences = task.X[pairs[chosen, 0]] - task.X[pairs[chosen, 1]]
        return self.scatter(task, differences, weights[chosen])

    def shrunk(self, task: Task) -> tuple[float, Shrunk]:
        terms = self.terms(task)
        varying = varying_columns(task.X)

        def solved(share: float) -> tuple[Matrix, float]:
            M, outside = self.combined(terms, share)
            # A constant feature is no part of the space.
            return psd_factor(M * np.outer(varying, varying)), outside

        return min(scatter.estimate for _, scatter in terms), solved
