"""The parameters that the methods over nearest rows share, and those over lists."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.extend import (
    Method,
    Miner,
    Point,
    Regularizer,
    Task,
    check_choice,
    parameters,
)
from kcml_framework.learning.low_rank import starting_points
from kcml_framework.metric.metric import Metric
from kcml_framework.support.validation import check_rows
from kcml_plugins.regularizers import Frobenius, LogDet, NoRegularizer
from kcml_plugins.regularizers._bases import check_prior

_INITS = ("auto", "identity", "pca", "lda")


@parameters
class ListMethod(Method):
    """A method in which each row picks a random neighbour, with probability ∝ exp(-distance²).

    Parameters
    ----------
    n_candidates : int, optional
        How many other rows each row is compared with. By default all of them up to 1,024 rows, and
        beyond that a few dozen: the near ones, found again as the metric moves, and a weighted
        sample of the rest. ``solution_.sampled`` is then True, and the objective is an estimate.
    """

    _: KW_ONLY
    n_candidates: int | None = None


@parameters
class LocalMethod(ListMethod):
    """A method over lists that is not convex, so that its start matters.

    Parameters
    ----------
    init : {"auto", "identity", "pca", "lda"} or array of shape (r, d)
        The map to start from; an array is in the units of X. ``"auto"`` is the identity in the
        scaled space or, at a low rank, the better of the principal and the discriminant directions.
    prior : {None, "identity", "covariance"} or array of shape (d, d)
        A matrix to stay near, by the LogDet divergence.
    C : float
        The weight of the summed loss against the ``prior``. No effect without one.
    """

    _: KW_ONLY
    init: str | ArrayLike = "auto"
    prior: str | ArrayLike | None = None

    def validate(self) -> None:
        super().validate()
        if isinstance(self.init, str):
            check_choice("init", self.init, _INITS)

    def first_guess(self, task: Task) -> Point | None:
        size = task.X.shape[1]
        low_rank = self.structure == "low_rank"
        if not isinstance(self.init, str):
            L = check_rows(self.init).astype(np.float64)
            if L.shape[1] != len(task.mean) or not L.any():
                raise ValueError(
                    f"init must have a column for each of the {len(task.mean)} features, and not "
                    f"be all zeros; got shape {L.shape}."
                )
            return task.point(Metric(L, task.scaling.factors, task.mean))
        if self.init in ("pca", "lda"):
            principal, discriminant = starting_points(task, min(self.n_components or size, size))
            return principal if self.init == "pca" else discriminant
        if self.init == "auto" and low_rank:
            return None
        space = self._space(size)
        return Point(space, space.identity())

    def C_values(self) -> Sequence[float | str]:
        return () if self.prior is None else super().C_values()

    def regularizer(self) -> Regularizer:
        """Return the pull towards the prior, if there is one."""
        return NoRegularizer() if self.prior is None else LogDet(prior=self.prior)


@parameters
class NearestMethod(Method):
    """A method over each row's nearest rows of its own class and of the others.

    Parameters
    ----------
    n_similar, n_dissimilar : int
        How many of each: the paper's m₁ and m₂.
    random_state : int, RandomState or None
        No effect: this method draws nothing at random.
    """

    n_similar: int = 2
    n_dissimilar: int = 2


@parameters
class Unregularized(Method):
    """A method that was published with no regularizer, and serves k-NN better with one.

    Parameters
    ----------
    prior : {None, "identity", "covariance"} or array of shape (d, d)
        A matrix to stay near, by the Frobenius norm. None gives the published objective.
    miner : str or Miner, optional
        What turns labels into constraints, in place of the published choice.
    C : float
        The weight of the summed loss against the ``prior``. No effect without one.
    """

    _: KW_ONLY
    prior: str | ArrayLike | None = None
    miner: str | Miner | None = None

    #: The miner with which, beside a prior, the method gains most for nearest neighbours.
    local_miner: ClassVar[str]

    def validate(self) -> None:
        super().validate()
        check_prior(self.prior, definite=self.prior is not None)

    def regularizer(self) -> Regularizer:
        """Return the pull towards the prior, if there is one."""
        return NoRegularizer() if self.prior is None else Frobenius(prior=self.prior)

    def C_values(self) -> Sequence[float | str]:
        return () if self.prior is None else super().C_values()

    def _remedy(self) -> str:
        if self.prior is not None and self.miner is not None:
            return ""
        return f' For nearest neighbours, use `prior="identity"` and `miner="{self.local_miner}"`.'
