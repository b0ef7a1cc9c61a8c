"""Automatic relevance determination."""

from collections.abc import Sequence
from dataclasses import KW_ONLY

import numpy as np

from kcml_framework.extend import Matrix, parameters
from kcml_framework.support.arrays import centred, evenly_spaced
from kcml_framework.support.checks import NonNegative
from kcml_framework.support.laplace import SAMPLE_ROWS, typical_distance
from kcml_framework.support.linalg import cholesky_inverse, psd_factor
from kcml_plugins.methods._kernel_fit import KernelFit, KernelMethod, Patches

_FIRST_RIDGE = 0.1
_RIDGES = (1e-3, 10.0)
# Adam's step on all the rows, its first step on patches, and its two memories. A slope below the
# floor, in nats for a factor of e in a weight, is no evidence and makes a short step.
_STEP = 0.7
_PATCH_STEP = 0.3
_MOMENTUM = 0.7
_MEMORY = 0.9
_SLOPE_FLOOR = 0.2
# The full part starts as this multiple of the identity. For up to ten features it takes this share
# of the weights' step, and less for more. A normal prior of this precision keeps it near diagonal.
_FIRST_FACTOR = 0.7
_FACTOR_STEP = 1 / 6
_FEW_FEATURES = 10
_FACTOR_PENALTY = 30.0
# A patch needs its unit of distance only roughly, so one in this many of the sample sets it.
_UNIT_STEP = 3


@parameters
class ARD(KernelMethod):
    """Weigh each feature so that a Gaussian process finds the labels most likely.

    It takes a few gradient steps on the logarithms of the weights and of the noise, up the marginal
    likelihood of a process with the Laplace kernel. On patches it takes a step for each, half up
    the likelihood and half down the leave-one-out error. Stopping early keeps it from overfitting,
    so it seeks no optimum and has no gap. M is diagonal, unless ``full_features`` names some.

    Parameters
    ----------
    n_rounds : int
        The number of rounds. Each can about double or halve a weight, or more on patches.
    penalty : float
        The precision of a normal prior on each weight's logarithm. Larger keeps the weights alike.
    full_features : list of int
        The numbers of the features that also get a full M among them, which is learned together
        with the weights.

    References
    ----------
    Rasmussen and Williams, "Gaussian Processes for Machine Learning", 2006, chapter 5.
    """

    n_rounds: int = 8
    _: KW_ONLY
    penalty: NonNegative = 0.3
    full_features: Sequence[int] = ()

    _steps_name = "gradient steps"

    def _reweighed(self, X: Matrix, patches: Patches) -> Matrix:
        full = list(self.full_features)
        share = patches.share
        if not set(full) <= set(range(X.shape[1])):
            raise ValueError(f"`full_features` must be numbers from 0 to {X.shape[1] - 1}.")
        # The logarithms of the features' weights and of the ridge, and the full part's factor.
        logs = np.zeros(X.shape[1])
        ridge = np.log([_FIRST_RIDGE])
        L = _FIRST_FACTOR * np.eye(len(full))
        sizes = (1.0, 1.0, _FACTOR_STEP * np.sqrt(_FEW_FEATURES / max(len(full), _FEW_FEATURES)))
        steps = [_Adam(*each, share) for each in zip((logs, ridge, L), sizes, strict=True)]

        sample = centred(evenly_spaced(X, SAMPLE_ROWS))

        def mapped(rows: Matrix) -> Matrix:
            weights, factor = (each.astype(rows.dtype) for each in (np.exp(logs / 2), L))
            return np.hstack([rows * weights, rows[:, full] @ factor.T])

        for done in range(self.n_rounds):
            # The steps on patches shrink in the second half, which averages out their noise.
            rate = (
                _PATCH_STEP * min(2 - 2 * (done + 0.5) / self.n_rounds, 1.0) if share < 1 else _STEP
            )
            for rows, outputs in patches.of_round(mapped):
                spread = mapped(sample)
                unit = typical_distance(spread[:: _UNIT_STEP if share < 1 else 1])
                placed = mapped(rows) / unit
                G, by_ridge = _slopes(placed, outputs, np.exp(ridge[0]), share < 1)
                rows = (rows / unit).astype(np.float32, copy=False)
                pulls = G @ rows - rows * G.sum(axis=1, keepdims=True)
                if share < 1:
                    # All weights together cannot grow, since the unit would grow with them.
                    growth = np.vdot(placed, mapped(pulls)) / np.vdot(spread, spread)
                    rows = np.vstack([rows, sample], dtype=np.float32)
                    pulls = np.vstack([pulls, -growth * sample], dtype=np.float32)
                by_logs = (
                    np.einsum("ij,ij->j", rows, pulls) * np.exp(logs) - share * self.penalty * logs
                )
                by_factor = 2 * L @ (rows[:, full].T @ pulls[:, full])
                by_factor -= share * _FACTOR_PENALTY * (L - np.diag(np.diag(L)))
                for step, slopes in zip(steps, (by_logs, by_ridge, by_factor), strict=True):
                    step.take(slopes, rate)
                ridge.clip(*np.log(_RIDGES), out=ridge)
        if not full:
            return np.exp(logs / 2)
        M = np.diag(np.exp(logs))
        M[np.ix_(full, full)] += L.T @ L
        return psd_factor(M)


class _Adam:
    """Moves an array up its slopes, in place. The entries of a matrix share one size of slope."""

    def __init__(self, values: Matrix, size: float, share: float) -> None:
        self._values = values
        self._size = size
        self._floor = _SLOPE_FLOOR * np.sqrt(share)
        self._mean = self._square = np.zeros(1)
        self._count = 0

    def take(self, slopes: Matrix, rate: float) -> None:
        squares = slopes**2 if slopes.ndim < 2 else np.sum(slopes**2) / max(slopes.size, 1)
        self._count += 1
        self._mean = _MOMENTUM * self._mean + (1 - _MOMENTUM) * slopes
        self._square = _MEMORY * self._square + (1 - _MEMORY) * squares
        size = np.sqrt(self._square / (1 - _MEMORY**self._count)) + self._floor
        self._values += rate * self._size * self._mean / (1 - _MOMENTUM**self._count) / size


def _slopes(rows: Matrix, outputs: Matrix, ridge: float, left_out: bool) -> tuple[Matrix, Matrix]:
    """Differentiate the merit by minus half each squared distance, and by the ridge's logarithm.

    The merit is twice the log-likelihood at the best amplitude of the process. With ``left_out`` it
    is the mean of that, and of minus n times the logarithm of the leave-one-out squared error.
    """
    factor, coefficients, slopes = KernelFit.of(rows, outputs, ridge)
    inverse = cholesky_inverse(factor)
    np.fill_diagonal(inverse, inverse.diagonal() / 2)
    inverse = inverse + inverse.T
    # The derivative by each entry of the kernel.
    G = coefficients @ (coefficients.T * (len(rows) / float(np.vdot(coefficients, outputs))))
    G -= inverse
    if left_out:
        precisions = inverse.diagonal()[:, None]
        errors = coefficients / precisions
        own = inverse @ (errors / precisions) @ coefficients.T
        roots = inverse * np.sqrt(2 * (errors**2 / precisions).sum(axis=1))
        G += (own + own.T - roots @ roots.T) * (len(rows) / float(np.vdot(errors, errors)))
        G /= 2
    by_ridge = np.array([ridge * np.trace(G)])
    G *= slopes
    return G, by_ridge
