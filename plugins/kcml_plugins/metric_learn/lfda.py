"""Local Fisher discriminant analysis."""

from typing import Annotated, Self

from numpy.typing import ArrayLike

from kcml_framework.extend import parameters
from kcml_framework.support.checks import OptionalCount, one_of
from kcml_framework.support.types import Preprocessor
from kcml_plugins import methods
from kcml_plugins.metric_learn._base import OnRows


@parameters
class LFDA(OnRows):
    """:class:`kcml_plugins.methods.LFDA`, with ``k`` as its ``n_neighbors``.

    Parameters
    ----------
    k : int
        The neighbour that sets each row's scale. None is 7.
    embedding_type : {"weighted", "orthonormalized", "plain"}
        How the directions are scaled.
    """

    n_components: int | None = None
    k: OptionalCount = None
    embedding_type: Annotated[str, one_of("weighted", "orthonormalized", "plain")] = "weighted"
    preprocessor: Preprocessor = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from class labels.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Each row's class.

        Returns
        -------
        self
            The fitted estimator.
        """
        rows = self._fit_rows(X)
        learner = methods.LFDA(
            embedding=self.embedding_type, n_components=self.n_components, **self._common()
        )
        learner.set_params(n_neighbors=self.k or learner.n_neighbors)
        return self._keep(learner.fit(rows, y))
