"""Relevant components analysis, from chunks or labels."""

from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.extend import Matrix, parameters, warn
from kcml_framework.support.checks import Count, at_least
from kcml_framework.support.types import Preprocessor, Seed
from kcml_plugins import methods
from kcml_plugins.metric_learn._arguments import DEPRECATED
from kcml_plugins.metric_learn._base import OnRows
from kcml_plugins.metric_learn.constraints import Constraints, labelled


class _RCA(OnRows):
    n_components: int | None

    def _learn(self, X: Matrix, chunks: Any) -> Self:
        rows, numbers = labelled(chunks, len(X))
        learner = methods.RCA(0.0, n_components=self.n_components, **self._common())
        self._keep(learner.fit(X[rows], numbers))
        if learner.metric_.rank < len(self.components_):
            warn(
                "The chunks do not vary in every direction, and those in which they do not get no "
                "weight. Give more chunks, or use kcml_plugins.methods.RCA, which shrinks."
            )
        return self


@parameters
class RCA(_RCA):
    """:class:`kcml_plugins.methods.RCA`, without shrinkage."""

    n_components: int | None = None
    preprocessor: Preprocessor = None

    def fit(self, X: ArrayLike, chunks: ArrayLike) -> Self:
        """Learn from each row's chunk, which is -1 for none.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        chunks : array-like of shape (n_samples,)
            Each row's chunk, or -1 for none.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._learn(self._fit_rows(X), chunks)


@parameters
class RCA_Supervised(_RCA):
    """:class:`RCA` on ``n_chunks`` random chunks, or as many as the labels give.

    Parameters
    ----------
    n_chunks : int
        How many chunks to draw.
    chunk_size : int
        The rows of one class in each.
    """

    n_components: int | None = None
    n_chunks: Count = 100
    chunk_size: Annotated[int, at_least(2)] = 2
    preprocessor: Preprocessor = None
    random_state: Seed = None
    num_chunks: int | str = DEPRECATED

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
        rows = self._fit_rows(X)
        wanted = self.n_chunks

        most = int(np.sum(np.bincount(labelled(y, len(rows))[1]) // self.chunk_size))
        if 0 < most < wanted:
            warn(f"The labels give only {most:,} of the {wanted:,} chunks that n_chunks asks for.")
        chunks = Constraints(y).chunks(
            min(wanted, most) or wanted, self.chunk_size, self.random_state
        )
        return self._learn(rows, chunks)
