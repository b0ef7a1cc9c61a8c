"""The smooth maximum."""

from typing import Any

import numpy as np

from kcml_framework.extend import Reducer, Vector, check_number, parameters


@parameters
class LogSumExp(Reducer):
    """Take a smooth maximum of the losses: ``τ log Σ w exp(loss / τ)``.

    Parameters
    ----------
    temperature : float
        τ. Near zero this is the largest loss, and a large one weighs all losses about alike.
    """

    temperature: float = 1.0

    def validate(self) -> None:
        check_number("temperature", self.temperature)

    def value(self, losses: Vector, weights: Vector) -> float:
        return float(losses.max() + self.temperature * np.log(self._terms(losses, weights).sum()))

    def gradient(self, losses: Vector, weights: Vector) -> Vector:
        terms = self._terms(losses, weights)
        return terms / float(terms.sum())

    def expression(self, losses: Any, weights: Vector) -> Any:
        import cvxpy as cp

        return self.temperature * cp.log_sum_exp(losses / self.temperature + np.log(weights))

    def _terms(self, losses: Vector, weights: Vector) -> Vector:
        """Return the terms of the sum, divided by the exponential of the largest loss."""
        return weights * np.exp((losses - losses.max()) / self.temperature)
