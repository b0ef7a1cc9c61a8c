"""How much each column matters to the nearest neighbours."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from kcml_framework.support.arrays import Matrix, Vector
from kcml_framework.support.progress import advance, progress


class _Fitted(BaseEstimator):
    """Stands in for the estimator, since the score knows all that is needed."""

    def fit(self) -> None:
        """Do nothing."""


def shuffling_losses(
    X: Matrix, widths: Sequence[int], score: Callable[[Matrix], float], n_repeats: int
) -> tuple[Vector, Vector]:
    """Return the mean and the deviation of the score that is lost when each column is shuffled.

    A column is a run of ``widths`` features of X, which are shuffled together.
    """
    from sklearn.inspection import permutation_importance

    owners, features = np.repeat(np.arange(len(widths)), widths), np.arange(X.shape[1])
    done = iter(range(1, len(widths) * n_repeats + 2))

    def scorer(estimator: Any, rows: Any, y: Any) -> float:
        advance(next(done) / (len(widths) * n_repeats + 1))
        return score(X[rows[:, owners], features])

    # What scikit-learn shuffles is the row that each column is taken from.
    rows = np.tile(np.arange(len(X))[:, None], len(widths))
    with progress("Shuffling columns"):
        found = permutation_importance(
            _Fitted(), rows, rows[:, 0], scoring=scorer, n_repeats=n_repeats, random_state=0
        )
    return found.importances_mean, found.importances.std(axis=1, ddof=1)
