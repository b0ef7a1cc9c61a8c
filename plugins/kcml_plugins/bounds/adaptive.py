"""SEAML's bounds."""

from collections.abc import Callable

import numpy as np

from kcml_framework.extend import (
    Binding,
    Doublets,
    Part,
    Vector,
    check_number,
    parameters,
    squared_distances,
    weighted_median,
)

# The growth asked of a dissimilar pair has a pole at D = 0; nearer pairs are treated as this near.
_FLOOR = 0.1
# A pair beyond this many medians is an outlier, and does not set the largest distance.
_OUTLIER_MEDIANS = 20.0


@parameters
class AdaptiveBounds(Part):
    """Bound each pair by a function of its original squared distance D.

    The default functions are a reconstruction, not checked against SEAML's publication. With D
    rescaled so that the largest is ``ceiling`` (c), a similar pair must shrink to ``D - D / c`` and
    a dissimilar pair must grow to ``D + c / D ** log2(c / (c - 2))``.

    Parameters
    ----------
    shrink, expand : callable, optional
        Map an array of D, in the scaled space, to the bounds of similar and of dissimilar pairs.
    ceiling : float
        At least 4.
    """

    shrink: Callable[[Vector], Vector] | None = None
    expand: Callable[[Vector], Vector] | None = None
    ceiling: float = 10.0

    def validate(self) -> None:
        check_number("ceiling", self.ceiling)
        if self.ceiling < 4:
            raise ValueError(f"ceiling must be at least 4, got {self.ceiling!r}.")
        for name, function in (("shrink", self.shrink), ("expand", self.expand)):
            if function is not None and not callable(function):
                raise ValueError(f"{name} must be a function or None, got {function!r}.")

    def __call__(self, data: Binding, random: np.random.RandomState) -> Vector:
        pairs = data.constraints
        ceiling = self.ceiling
        assert isinstance(pairs, Doublets)
        distances = squared_distances(data.X, pairs.indices)
        apart = distances > 0
        largest = 1.0
        if apart.any():
            typical = weighted_median(distances[apart], pairs.weights[apart])
            largest = min(distances.max(), _OUTLIER_MEDIANS * typical)
        unit = largest / ceiling
        near = distances[pairs.similar]
        far = distances[~pairs.similar]
        growth = ceiling / np.maximum(far / unit, _FLOOR) ** np.log2(ceiling / (ceiling - 2))
        bounds = np.empty(len(pairs))
        bounds[pairs.similar] = self.shrink(near) if self.shrink else near - near / ceiling
        bounds[~pairs.similar] = self.expand(far) if self.expand else far + unit * growth
        return bounds
