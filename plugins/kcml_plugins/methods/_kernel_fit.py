"""What RFM and ARD share: kernel ridge regression in float32, on all the rows or on patches."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from scipy.linalg import cho_solve
from sklearn.utils import check_random_state

from kcml_framework.extend import (
    DiagonalSpace,
    Learner,
    Matrix,
    Point,
    Solution,
    Task,
    parameters,
    require_memory,
)
from kcml_framework.support.arrays import by_blocks, evenly_spaced
from kcml_framework.support.checks import Count, at_least, one_of
from kcml_framework.support.laplace import (
    BANDWIDTH,
    SAMPLE_ROWS,
    distances_between,
    laplace_kernel,
    typical_distance,
)
from kcml_framework.support.linalg import cholesky
from kcml_framework.support.types import Labels

_KINDS = {"auto": ("classes", "target"), "classes": ("classes",), "target": ("target",)}
# The kernel has no slope where two rows meet. In float32, rows this near have met.
_MET = 1e-2
_PATCHES = 12
_PATCH_ROWS = 400


class KernelFit(NamedTuple):
    """Kernel ridge regression with the Laplace kernel, on rows whose typical distance is 1."""

    #: The lower Cholesky factor of the kernel with its ridge.
    factor: Matrix
    coefficients: Matrix
    #: Minus each kernel entry's derivative by half the squared distance.
    slopes: Matrix

    @classmethod
    def of(cls, rows: Matrix, outputs: Matrix, ridge: float) -> "KernelFit":
        """Fit the outputs. The distances are taken in the rows' own precision."""
        distances = distances_between(rows, rows).astype(np.float32)
        kernel = laplace_kernel(distances, np.float32)
        slopes = kernel / (BANDWIDTH * np.maximum(distances, _MET))
        slopes *= distances > _MET
        np.fill_diagonal(kernel, 1 + ridge)
        factor = cholesky(kernel)
        return cls(factor, cho_solve((factor, True), outputs, check_finite=False), slopes)


class Patches(NamedTuple):
    """The rows, their classes or targets, and how many are fitted at a time."""

    X: Matrix
    y: Labels
    classes: bool
    size: int
    random: np.random.RandomState

    @property
    def share(self) -> float:
        """The share of the rows that a patch has."""
        return self.size / len(self.X)

    def of_round(self, mapping: Callable[[Matrix], Matrix]) -> Iterator[tuple[Matrix, Matrix]]:
        """Yield the centred rows and outputs of each patch under this map, if those vary."""
        parts: Any = [slice(None)]
        if self.share < 1:
            anchors = mapping(self.X[self.random.randint(len(self.X), size=_PATCHES)])

            def distances(rows: Matrix) -> Matrix:
                mapped = mapping(rows)
                return np.square(mapped).sum(axis=1)[:, None] - 2 * mapped @ anchors.T

            parts = np.argpartition(by_blocks(distances, self.X).T, self.size)[:, : self.size]
        for rows in parts:
            X = np.asarray(self.X[rows], np.float32 if self.share < 1 else np.float64)
            y = self.y[rows]
            outputs = y[:, None] == np.unique(y) if self.classes else y[:, None]
            # The second of two classes says nothing that the first does not.
            outputs = (outputs - outputs.mean(axis=0))[:, : 1 if outputs.shape[1] == 2 else None]
            if np.ptp(y):
                yield X - X.mean(axis=0), outputs.astype(np.float32)


@parameters
class KernelMethod(Learner):
    """A method that fits kernel ridge regression to classes or a number, and reweighs by the fit.

    Parameters
    ----------
    supervision : {"auto", "classes", "target"}
        What ``y`` is. ``"auto"`` takes it as classes, unless it looks like measurements.
    max_rows : int
        The most rows that it sees whole, at a time that grows with their cube. Of more, each round
        takes twelve patches: the 400 rows nearest to a random one, under the metric so far. So it
        learns the metric that suits all the rows, as dense as they are.
    tol : float
        No effect: it takes ``n_rounds`` steps.
    max_iter : int
        No effect: it takes ``n_rounds`` steps.
    random_state : int, RandomState or None
        Seeds the patches, and the random pairs that set the unit of distance.

    Attributes
    ----------
    solution_ : Solution
        M in the scaled space. It has no objective and no gap.
    """

    n_rounds: Count = 3
    _: KW_ONLY
    supervision: Annotated[str, one_of(*_KINDS)] = "auto"
    max_rows: Annotated[int, at_least(2)] = 2500
    clean: bool | str = "auto"

    #: The name that ``solution_`` gives as its solver.
    _steps_name: ClassVar[str]

    @abstractmethod
    def _reweighed(self, X: Matrix, patches: "Patches") -> Matrix:
        """Return a factor L of M or, for a diagonal M, the vector of its square roots."""

    def takes(self) -> tuple[str, ...]:
        return _KINDS[self.supervision]

    def optimise(self, task: Task, start: Solution | None) -> Solution:
        y = task.supervision.for_miner()
        random = check_random_state(self.random_state)
        size = len(y) if len(y) <= self.max_rows else min(_PATCH_ROWS, self.max_rows)
        require_memory(32 * size**2, "The kernel", "Lower `max_rows`.")
        X = task.X[: len(y)]
        L = self._reweighed(X, Patches(X, y, task.y is not None, size, random))
        L = L / typical_distance(mapped_by(L, evenly_spaced(X, SAMPLE_ROWS)))
        point: Any = Point.of_factor(L) if L.ndim == 2 else Point(DiagonalSpace(len(L)), L**2)
        return Solution(
            point, 0.0, None, np.nan, None, True, solver=self._steps_name, n_iter=self.n_rounds
        )


def mapped_by(L: Matrix, X: Matrix) -> Matrix:
    """Return the rows under a factor, or under a weight for each feature."""
    return X @ L.T if L.ndim == 2 else X * L
