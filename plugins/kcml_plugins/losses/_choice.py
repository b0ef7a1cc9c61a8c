"""The random neighbour: an anchor picks each candidate with probability ∝ exp(score)."""

from abc import abstractmethod

from kcml_framework.extend import ListLoss, Matrix, Vector, namespace

# Smaller probabilities change no sum. As zeros, they spare the gradient a visit to their pairs.
_LOWEST_EXPONENT = -40.0
#: A loss that proves no gap can do without these too.
NEGLIGIBLE_EXPONENT = -20.0


def choices(scores: Matrix, lowest: float = _LOWEST_EXPONENT) -> tuple[Matrix, Vector]:
    """Return each list's probabilities, and the logarithm of its sum of exponentials."""
    xp = namespace(scores)
    peaks = xp.max(scores, axis=1)
    exponents = scores - peaks[:, None]
    chances = xp.exp(exponents.clip(min=lowest))
    chances *= exponents >= lowest
    totals = xp.sum(chances, axis=1)
    chances /= totals[:, None]
    return chances, xp.log(totals) + peaks


class ChoiceLoss(ListLoss):
    """A loss whose value and derivative share their exponentials."""

    can_be_sampled = True

    @abstractmethod
    def evaluate(self, scores: Matrix, targets: Matrix) -> tuple[Vector, Matrix]:
        """Return the value and the derivative."""

    def value(self, scores: Matrix, targets: Matrix) -> Vector:
        return self.evaluate(scores, targets)[0]

    def derivative(self, scores: Matrix, targets: Matrix) -> Matrix:
        return self.evaluate(scores, targets)[1]
