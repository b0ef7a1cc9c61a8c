"""Sparse compositional metric learning, from triplets or labels."""

from typing import Any, Self

from numpy.typing import ArrayLike

from kcml_framework.extend import Triplets, check_choice, parameters
from kcml_framework.support.checks import Count, Positive
from kcml_framework.support.types import Preprocessor, Seed
from kcml_framework.support.validation import distinct_rows
from kcml_plugins import methods
from kcml_plugins.metric_learn._base import Adapter, OnRows
from kcml_plugins.metric_learn.base_metric import _TripletsClassifierMixin
from kcml_plugins.metric_learn.constraints import labelled


class _SCML(Adapter):
    """What the two kinds of SCML share.

    Parameters
    ----------
    beta : float
        Larger uses fewer directions.
    basis : str or array of shape (n_basis, n_features)
        The directions: ``"triplet_diffs"`` or, given labels, ``"lda"``.
    n_basis : int
        How many directions to find. None is 20 for each feature, and at most 1,000.
    gamma : float
        No effect: KCML's solver runs until it converges.
    output_iter : int
        No effect: KCML's solver runs until it converges.
    batch_size : int
        No effect: KCML's solver runs until it converges.
    """

    beta: Positive
    basis: str | ArrayLike
    n_basis: int | None
    random_state: Seed

    def _learner(self, names: dict[str, str], *neighbors: int) -> methods.SCML:

        basis = self.basis
        if isinstance(basis, str):
            check_choice("basis", basis, names)
            basis = names[basis]
        settings: dict[str, Any] = self._common() | {
            "sparsity": self.beta,
            "random_state": self.random_state,
        }
        return methods.SCML(*neighbors, basis=basis, n_basis=self.n_basis, **settings)


@parameters
class SCML(_SCML, _TripletsClassifierMixin):
    """:class:`kcml_plugins.methods.SCML`, with ``beta`` as its ``sparsity``."""

    beta: float = 1e-5
    basis: str | ArrayLike = "triplet_diffs"
    n_basis: int | None = None
    gamma: float = 0.005
    max_iter: int = 10000
    output_iter: int = 500
    batch_size: int = 10
    verbose: bool = False
    preprocessor: Preprocessor = None
    random_state: Seed = None

    def fit(self, triplets: ArrayLike) -> Self:
        """Learn from (anchor, near, far) points.

        Parameters
        ----------
        triplets : array-like of shape (n_triplets, 3, n_features)
            Each holds an anchor, a point that should be near it, and one that should be farther.

        Returns
        -------
        self
            The fitted estimator.
        """
        X, indices = distinct_rows(self._fit_tuples(triplets, 3))
        learner = self._learner({"triplet_diffs": "triplets"})
        return self._keep(learner.fit_constraints(X, Triplets(indices)))


@parameters
class SCML_Supervised(_SCML, OnRows):
    """:class:`SCML` on each row's ``k_genuine`` nearest classmates and ``k_impostor`` others.

    Parameters
    ----------
    k_genuine : int
        How many nearest classmates.
    k_impostor : int
        How many nearest rows of other classes.
    """

    k_genuine: Count = 3
    k_impostor: Count = 10
    beta: float = 1e-5
    basis: str | ArrayLike = "lda"
    n_basis: int | None = None
    gamma: float = 0.005
    max_iter: int = 10000
    output_iter: int = 500
    batch_size: int = 10
    verbose: bool = False
    preprocessor: Preprocessor = None
    random_state: Seed = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from class labels.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Each row's class. A negative one means none.

        Returns
        -------
        self
            The fitted estimator.
        """

        points = self._fit_rows(X)
        rows, classes = labelled(y, len(points))
        names = {"lda": "lda", "triplet_diffs": "triplets"}
        learner = self._learner(names, self.k_genuine, self.k_impostor)
        return self._keep(learner.fit(points[rows], classes))
