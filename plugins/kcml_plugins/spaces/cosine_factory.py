"""The cosine as a part of a recipe: its settings, its refusals, and where a fit starts."""

from typing import Any

import numpy as np

from kcml_framework.extend import Loss, Matrix, Recipe, Space, Vector, parameters
from kcml_framework.model.space_factory import SpaceFactory
from kcml_framework.support.arrays import (
    evenly_spaced,
    mean_row,
    principal_directions,
)
from kcml_framework.support.checks import OptionalPositive
from kcml_plugins.spaces.cosine import CosineSpace

# The centre is found from about this many evenly spaced rows.
_CENTRE_ROWS = 50_000
_USUAL_TEMPERATURE = 0.1
#: What a method that always learns a cosine has no choice of.
FIXED_IN_COSINE = {"normalize": True, "solver": "auto", "structure": "full", "warm_start": False}


@parameters
class Cosine(SpaceFactory):
    """Score two rows by the cosine of their maps, ``cos(L (x - c), L (x' - c))``.

    Their distance is ``(1 - cosine) / temperature``, and c is the mean row. L starts at the
    identity or, at a lower rank, at the leading principal directions. The ``temperature`` is 0.1
    by default. A loss that takes the cosines themselves has none.
    """

    makes = CosineSpace

    temperature: OptionalPositive = None

    def refusal(self, recipe: Recipe) -> str | None:
        loss: Any = recipe.loss
        if loss.takes_roots:
            return f"{loss!r} takes roots of distances, which are infinitely steep at a cosine of 1"
        if loss.takes_cosines and self.temperature is not None:
            return f"{loss!r} takes the cosines themselves. Leave `temperature` out"
        if recipe.psd != "constrain":
            return 'it learns a map, which leaves nothing to project. Use `psd="constrain"`'
        if callable(recipe.bounds):
            return "a rule gives `bounds` in Euclidean distances. Give them as two numbers"
        return None

    def make(self, X: Matrix, supervision: Any, loss: Loss, n_components: int | None) -> Space:
        size = X.shape[1]
        rank = n_components or size
        temperature = 1.0 if loss.takes_cosines else self.temperature or _USUAL_TEMPERATURE
        first = _principal_map(X, rank) if rank < size else None
        centre = _shrunk_mean(X)
        searches = supervision.kind == "matches"
        return CosineSpace(size, rank, centre, temperature, len(X), first=first, searches=searches)


def _shrunk_mean(X: Matrix) -> Vector:
    """Return the mean row, shrunk by the share of it that is noise: few rows tell little."""
    rows = evenly_spaced(X, _CENTRE_ROWS)
    mean = mean_row(rows)
    noise = float(rows.var(axis=0, dtype=np.float64).sum()) / len(rows)
    return mean * max(1 - noise / float(mean @ mean), 0.0) if mean.any() else mean


def _principal_map(X: Matrix, rank: int) -> Matrix:
    """Return orthonormal rows along which X varies most."""
    leading = principal_directions(X, rank)
    # Where there are fewer rows than that, any other directions complete them.
    spare = np.random.default_rng(0).normal(size=(rank - len(leading), X.shape[1]))
    return np.linalg.qr(np.vstack([leading, spare]).T)[0].T
