"""The multi-similarity loss."""

from kcml_framework.extend import Matrix, Vector, check_number, namespace, parameters, portable
from kcml_plugins.losses._choice import ChoiceLoss


@parameters
class MultiSimilarity(ChoiceLoss):
    """Penalise each list's relevant cosines that are below ``base``, and the others above it.

    The loss is ``log(1 + Σ exp(-alpha (s - base))) / alpha`` over the relevant cosines s, plus
    ``log(1 + Σ exp(beta (s - base))) / beta`` over the others.
    """

    takes_cosines = True

    alpha: float = 2.0
    beta: float = 40.0
    base: float = 0.5

    def validate(self) -> None:
        check_number("alpha", self.alpha)
        check_number("beta", self.beta)
        check_number("base", self.base, zero=True)
        if self.base >= 1:
            raise ValueError(f"`base` is a cosine, so it must be below 1; got {self.base!r}.")

    @portable
    def evaluate(self, scores: Matrix, targets: Matrix) -> tuple[Vector, Matrix]:
        low, pulls = _soft_maximum(self.base - scores, targets.clip(0), self.alpha)
        high, pushes = _soft_maximum(scores - self.base, (-targets).clip(0), self.beta)
        return low + high, pushes - pulls


def _soft_maximum(excess: Matrix, counts: Matrix, sharpness: float) -> tuple[Vector, Matrix]:
    """Return ``log(1 + Σ count exp(sharpness excess)) / sharpness``, and its derivative."""
    xp = namespace(excess)
    exponents = sharpness * excess * (counts > 0)
    peaks = xp.max(exponents, axis=1).clip(0)
    terms = counts * xp.exp(exponents - peaks[:, None])
    totals = xp.exp(-peaks) + xp.sum(terms, axis=1)
    return (peaks + xp.log(totals)) / sharpness, terms / totals[:, None]
