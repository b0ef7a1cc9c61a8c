"""The random neighbour: an anchor picks each candidate with probability ∝ exp(score)."""

from abc import abstractmethod

import numpy as np

from kcml_framework.extend import ListLoss, Matrix, Vector

# Smaller probabilities change no sum. As zeros, they spare the gradient a visit to their pairs.
_LOWEST_EXPONENT = -40.0
#: A loss that proves no gap can do without these too.
NEGLIGIBLE_EXPONENT = -20.0


def choices(scores: Matrix, lowest: float = _LOWEST_EXPONENT) -> tuple[Matrix, Vector]:
    """Return each list's probabilities, and the logarithm of its sum of exponentials."""
    peaks = scores.max(axis=1, keepdims=True)
    chances = scores - peaks
    counted = chances > lowest
    np.exp(np.maximum(chances, lowest, out=chances), out=chances)
    chances *= counted
    totals = chances.sum(axis=1, keepdims=True)
    chances /= totals
    return chances, (np.log(totals) + peaks)[:, 0]


class ChoiceLoss(ListLoss):
    """A loss whose value and derivative share the probabilities."""

    @abstractmethod
    def evaluate(self, scores: Matrix, targets: Matrix) -> tuple[Vector, Matrix]:
        """Return the value and the derivative."""

    def value(self, scores: Matrix, targets: Matrix) -> Vector:
        return self.evaluate(scores, targets)[0]

    def derivative(self, scores: Matrix, targets: Matrix) -> Matrix:
        return self.evaluate(scores, targets)[1]
