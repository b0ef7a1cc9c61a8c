"""Automatic relevance determination."""

from dataclasses import KW_ONLY

import numpy as np
from scipy.linalg.lapack import spotri

from kcml_framework.extend import Matrix, Vector, check_number, parameters
from kcml_framework.support.laplace import typical_distance
from kcml_plugins.methods._kernel_fit import KernelFit, KernelMethod

_FIRST_RIDGE, _LEAST_RIDGE = 0.1, 1e-3
# Adam's step and its two memories, for a run of a few steps. A slope below the floor, in nats for
# a factor of e in a weight, is no evidence and makes a short step.
_STEP, _MOMENTUM, _MEMORY, _SLOPE_FLOOR = 0.7, 0.7, 0.9, 0.2


@parameters
class ARD(KernelMethod):
    """Weigh each feature so that a Gaussian process finds the labels most likely.

    It takes a few gradient steps on the logarithms of the weights and of the noise, up the marginal
    likelihood of a process with the Laplace kernel. Stopping early keeps it from overfitting, so it
    seeks no optimum and has no gap. M is diagonal.

    Parameters
    ----------
    n_rounds : int
        The number of steps. Each can about double or halve a weight.
    penalty : float
        The precision of a normal prior on each weight's logarithm. Larger keeps the weights alike.

    References
    ----------
    Rasmussen and Williams, "Gaussian Processes for Machine Learning", 2006, chapter 5.
    """

    n_rounds: int = 8
    _: KW_ONLY
    penalty: float = 0.3

    _steps_name = "gradient steps"

    def validate(self) -> None:
        super().validate()
        check_number("penalty", self.penalty, zero=True)

    def _reweighed(self, X: Matrix, outputs: Matrix) -> Matrix:
        # The logarithms of the features' weights, and last that of the ridge.
        logs = np.append(np.zeros(X.shape[1]), np.log(_FIRST_RIDGE))
        mean, square = np.zeros((2, len(logs)))
        for step in range(1, self.n_rounds + 1):
            rows = X * np.exp(logs[:-1] / 2)
            slopes = likelihood_slopes(rows / typical_distance(rows), outputs, np.exp(logs[-1]))
            slopes[:-1] -= self.penalty * logs[:-1]
            mean = _MOMENTUM * mean + (1 - _MOMENTUM) * slopes
            square = _MEMORY * square + (1 - _MEMORY) * slopes**2
            size = np.sqrt(square / (1 - _MEMORY**step)) + _SLOPE_FLOOR
            logs += _STEP * mean / (1 - _MOMENTUM**step) / size
            logs[-1] = max(logs[-1], np.log(_LEAST_RIDGE))
        return np.exp(logs[:-1] / 2)


def likelihood_slopes(rows: Matrix, outputs: Matrix, ridge: float) -> Vector:
    """Differentiate twice the log-likelihood of one output, at the best amplitude of the process.

    The derivatives are by the logarithm of each feature's weight, and last by that of the ridge.
    """
    factor, coefficients, slopes = KernelFit.of(rows, outputs, ridge)
    half = spotri(factor, lower=True, overwrite_c=True)[0]
    np.fill_diagonal(half, half.diagonal() / 2)
    # The derivative by each entry of the kernel.
    G = coefficients @ (coefficients.T * (len(rows) / float(np.vdot(coefficients, outputs))))
    G -= half
    G -= half.T
    by_ridge, rows = ridge * np.trace(G), rows.astype(np.float32)
    G *= slopes
    by_weights = np.einsum("ij,ij->j", rows, G @ rows - rows * G.sum(axis=1, keepdims=True))
    return np.append(by_weights, by_ridge).astype(np.float64)
