"""The classical Mahalanobis distance."""

from contextlib import suppress
from dataclasses import KW_ONLY
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.extend import Doublets, Task, parameters
from kcml_framework.supervision.reading import supervision_of
from kcml_framework.support.arrays import centred
from kcml_plugins.methods._scatter import InverseMethod, Scatter


@parameters
class Covariance(InverseMethod):
    """Whiten the rows: M is the pseudo-inverse of their covariance. It needs no supervision.

    References
    ----------
    Mahalanobis, "On the Generalised Distance in Statistics", 1936.
    """

    shrinkage: float | str = 0.0
    _: KW_ONLY
    clean: bool | str = False

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Learn from the rows alone.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,), default=None
            If it holds classes, the result is checked against them.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._working():
            rows = self._check_rows(X)
            classes = None
            if len(rows) < 2:
                raise ValueError("A covariance needs two rows, and X has 1 sample. Give more.")
            with suppress(ValueError):
                classes = supervision_of(rows, y, self.takes())
            if classes is not None:
                return self._fit_task(self._prepare(rows, y))
            # Pairs that are all of one kind set a unit of distance, and favour no metric.
            places = np.arange(len(rows))
            pairs = Doublets(np.column_stack([places, places[::-1]]), np.zeros(len(rows), bool))
            return self._fit_task(self._prepare_constraints(rows, pairs))

    def terms(self, task: Task) -> list[tuple[float, Scatter]]:
        count = len(task.X)
        return [(1 - 1 / count, self.scatter(task, centred(task.X), np.ones(count)))]

    _needs_y = False
