"""Sparse compositional metric learning."""

from dataclasses import KW_ONLY

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from kcml_framework.extend import (
    Matrix,
    Recipe,
    Space,
    Task,
    check_choice,
    parameters,
)
from kcml_framework.model.basis import BasisSpace
from kcml_framework.support.arrays import (
    fix_signs,
    positive_or,
    unit_rows,
)
from kcml_framework.support.checks import OptionalCount, Positive
from kcml_framework.support.validation import check_rows
from kcml_plugins.losses import Hinge
from kcml_plugins.methods._bases import NearestMethod
from kcml_plugins.methods._directions import helpful_directions, local_discriminants
from kcml_plugins.miners import NearestTriplets
from kcml_plugins.regularizers import Trace

_BASIS_PER_FEATURE = 20
# The solver's work grows with the square of this.
_MOST_BASIS = 1000


@parameters
class SCML(NearestMethod):
    """Make M of a few among many fixed directions: ``Σ w b bᵀ``, with no weight w negative.

    It minimises ``sparsity Σ w`` plus C times the triplets' mean hinge loss.

    Parameters
    ----------
    basis : {"auto", "lda", "triplets"} or array of shape (K, d)
        The directions. ``"lda"`` takes Fisher's directions of small regions, and needs labels.
        ``"triplets"`` takes those that help a few random triplets. ``"auto"`` is the first if there
        are labels. An array is in the units of X, and its rows are brought to unit length.
    n_basis : int, optional
        How many directions to find: by default 20 for each feature, and at most 1,000.
    sparsity : float
        Larger uses fewer of them.
    C : float
        The weight of the mean loss.
    structure : {"full", "diagonal"}
        ``"diagonal"`` takes the features themselves as the directions.
    n_components : int, optional
        The number of columns that ``transform`` gives. The directions kept are those along which
        the mapped rows vary most.
    random_state : int, RandomState or None
        Seeds the search for directions.

    References
    ----------
    Shi, Bellet and Sha, "Sparse Compositional Metric Learning", 2014.
    """

    n_similar: int = 3
    n_dissimilar: int = 10
    _: KW_ONLY
    basis: str | ArrayLike = "auto"
    n_basis: OptionalCount = None
    sparsity: Positive = 1e-3

    def recipe(self) -> Recipe:
        miner = NearestTriplets(self.n_similar, self.n_dissimilar)
        space = None if self.structure == "diagonal" else BasisSpace
        return Recipe(Trace(self.sparsity), Hinge(), miner, reducer="mean", space=space)

    def validate(self) -> None:
        check_choice("structure", self.structure, ("full", "diagonal"))
        if isinstance(self.basis, str):
            check_choice("basis", self.basis, ("auto", "lda", "triplets"))
        super().validate()

    def outside_span(self) -> tuple[float, float] | None:
        return super().outside_span() if isinstance(self.basis, str) else None

    def space_of(self, task: Task) -> Space:
        if self.structure == "diagonal":
            return super().space_of(task)
        basis = self._directions(task)
        size = task.X.shape[1]
        # Equal directions would leave the weights open, and do no good.
        basis = np.unique(fix_signs(basis[basis.any(axis=1)]), axis=0)
        return BasisSpace(size, basis if len(basis) else np.eye(size))

    def _directions(self, task: Task) -> Matrix:
        if not isinstance(self.basis, str):
            basis = check_rows(self.basis)
            factors = task.scaling.factors
            if basis.shape[1] != len(factors) or not basis.any():
                raise ValueError(
                    f"basis must have a column for each of the {len(factors)} features, and not be "
                    f"all zeros; got shape {basis.shape}."
                )
            return unit_rows(basis / positive_or(factors, np.inf))
        count = self.n_basis or min(_BASIS_PER_FEATURE * task.X.shape[1], _MOST_BASIS)
        random = check_random_state(self.random_state)
        if self.basis == "lda" or (self.basis == "auto" and task.y is not None):
            y = task.labels(self)
            return local_discriminants(task.X[: len(y)], y, count, random)
        return helpful_directions(task.X, task.constraints.fixed, count, random)
