"""The random neighbour: an anchor picks each candidate with probability ∝ exp(score)."""

from abc import abstractmethod

import numpy as np

from kcml_framework.extend import ListLoss, Matrix, Vector, kernel, namespace

# Smaller probabilities change no sum. As zeros, they spare the gradient a visit to their pairs.
_LOWEST_EXPONENT = -40.0
#: A loss that proves no gap can do without these too.
NEGLIGIBLE_EXPONENT = -20.0


def choices(scores: Matrix, lowest: float = _LOWEST_EXPONENT) -> tuple[Matrix, Vector]:
    """Return each list's probabilities, and the logarithm of its sum of exponentials."""
    xp = namespace(scores)
    if xp is not np:
        logs = xp.logsumexp(scores, dim=1)
        return xp.exp(scores - logs[:, None]), logs
    chances = np.empty(scores.shape)
    peaks = _below_peaks(np.ascontiguousarray(scores, np.float64), lowest, chances)
    # NumPy's exponential is vectorised, and numba's is not.
    totals = _share_out(np.exp(chances, out=chances), float(np.exp(lowest)))
    return chances, np.log(totals) + peaks


@kernel
def _below_peaks(scores: Matrix, lowest: float, exponents: Matrix) -> Vector:
    peaks = np.empty(len(scores))
    for row in range(len(scores)):
        own = scores[row]
        out = exponents[row]
        peak = -np.inf
        for score in own:
            peak = score if score > peak else peak
        for slot in range(len(own)):
            exponent = own[slot] - peak
            out[slot] = lowest - 1 if exponent < lowest else exponent
        peaks[row] = peak
    return peaks


@kernel
def _share_out(chances: Matrix, least: float) -> Vector:
    totals = np.empty(len(chances))
    for row in range(len(chances)):
        own = chances[row]
        total = 0.0
        for slot in range(len(own)):
            own[slot] = 0.0 if own[slot] < least else own[slot]
            total += own[slot]
        totals[row] = total
        share = 1 / total
        for slot in range(len(own)):
            own[slot] *= share
    return totals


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
