"""Multi-instance metric learning, from pairs of bags of rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from kcml_framework.extend import (
    Doublets,
    Indices,
    Matrix,
    Method,
    Point,
    Rating,
    Recipe,
    Solution,
    Supervision,
    Task,
    Vector,
    parameters,
    require_memory,
    squared_distances,
    warn,
)
from kcml_framework.metric.metric import Metric
from kcml_framework.supervision.given import Given
from kcml_framework.support.checks import Count
from kcml_framework.support.progress import log
from kcml_plugins.losses import Hinge
from kcml_plugins.miners import NearestDoublets
from kcml_plugins.regularizers import Frobenius


@parameters
class MultiInstanceMetric(Method):
    """Doublet-SVM on bags: a similar pair of bags holds a matching pair of rows, a dissimilar none.

    It alternates between choosing the closest pair of rows in each similar pair of bags, and a
    warm-started solve. All pairs of rows in a dissimilar pair of bags are known to differ; together
    they weigh as much as one pair. It stops when a choice recurs, or when a new one changes the
    objective by less than ``tol``. The problem is not convex, so ``solution_.convex`` is False and
    there is no gap.

    Parameters
    ----------
    max_rounds : int
        The most alternations.
    clean : {"auto", True, False}
        No effect: the labels of pairs are never cleaned.
    random_state : int, RandomState or None
        No effect: this method draws nothing at random.

    Attributes
    ----------
    matches_ : array of shape (N, 2)
        For each pair of bags, the places within them of the two closest rows.

    References
    ----------
    Wang, Zuo, Zhang, Meng and Zhang, "A Kernel Classification Framework for Metric Learning", 2015.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, _ = load_wine(return_X_y=True)
    >>> bags = [X[[0, 60]], X[[1, 2]], X[[140, 141]], X[[61, 142]]]
    >>> pairs, similar = [[0, 1], [2, 3], [0, 2], [1, 3]], [1, 1, -1, -1]
    >>> MultiInstanceMetric().fit(bags, pairs, similar).bag_distance(bags, pairs).shape
    (4,)
    """

    max_rounds: Count = 50

    def recipe(self) -> Recipe:
        return Recipe(Frobenius(), Hinge(), NearestDoublets(), psd="project")

    def fit(  # type: ignore[override]
        self, bags: Sequence[ArrayLike], pairs: ArrayLike, similar: ArrayLike
    ) -> Self:
        """Learn from labelled pairs of bags.

        Parameters
        ----------
        bags : list of arrays of shape (n_rows, n_features)
            The rows of each bag. Bags may differ in size.
        pairs : array-like of shape (n_pairs, 2)
            Pairs of bag numbers, counted from 0.
        similar : array-like of shape (n_pairs,)
            True or +1 for a pair of bags that holds a match, and False or -1 for the others.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._working():
            self._check_rows(_first(bags))
            X, starts = self._stack(bags)
            bag_pairs = Doublets(pairs, similar)
            task = self._prepare_constraints(X, _RowPairs(starts, bag_pairs))
            self._fit_task(task)
            self.matches_ = self._closest - starts[bag_pairs.indices]
            return self

    def _ratings(self, task: Task, X: Matrix, known: Supervision) -> tuple[Rating, Rating]:
        pairs = task.constraints
        if not isinstance(pairs, _RowPairs):
            return super()._ratings(task, X, known)
        spaces = task.X, self.metric_.transform(X, normalize=False)
        before, after = (Given(pairs.closest(rows), len(X)).rate(rows) for rows in spaces)
        return before, after

    def fit_transform(self, bags: Any, pairs: Any = None, similar: Any = None) -> Matrix:
        """Fit, and return the rows of all bags, mapped and stacked.

        Parameters
        ----------
        bags : list of arrays of shape (n_rows, n_features)
            The rows of each bag. Bags may differ in size.
        pairs : array-like of shape (n_pairs, 2), default=None
            Pairs of bag numbers, counted from 0.
        similar : array-like of shape (n_pairs,), default=None
            True or +1 for a pair of bags that holds a match, and False or -1 for the others.

        Returns
        -------
        ndarray of shape (n_rows_in_all, n_components)
            The mapped rows, bag after bag.
        """
        return self.fit(bags, pairs, similar).transform(self._stack(bags)[0])

    def bag_distance(self, bags: Sequence[ArrayLike], pairs: ArrayLike) -> Vector:
        """Return the distance between the closest rows of each pair of bags.

        Parameters
        ----------
        bags : list of arrays of shape (n_rows, n_features)
            The rows of each bag. Bags may differ in size.
        pairs : array-like of shape (n_pairs, 2)
            Pairs of bag numbers, counted from 0.

        Returns
        -------
        ndarray of shape (n_pairs,)
            The distances, not squared.
        """
        metric = self._fitted_metric()
        X, starts = self._stack(bags)
        rows = _RowPairs(starts, Doublets(pairs, np.ones(len(np.asarray(pairs)), bool)))
        mapped = metric.transform(X if self.normalize else X - metric.centre, self.normalize)
        return np.sqrt(squared_distances(mapped, rows.closest(mapped).indices))

    def predict(self, bags: Sequence[ArrayLike], pairs: ArrayLike) -> Indices:
        """Decide whether each pair of bags holds a match.

        Parameters
        ----------
        bags : list of arrays of shape (n_rows, n_features)
            The rows of each bag. Bags may differ in size.
        pairs : array-like of shape (n_pairs, 2)
            Pairs of bag numbers, counted from 0.

        Returns
        -------
        ndarray of shape (n_pairs,)
            +1 for a match, and -1 otherwise.
        """
        distances = self.bag_distance(bags, pairs)
        decision = self.metric_.decision
        assert decision is not None
        return np.where(distances <= decision.threshold, 1, -1)

    def optimise(self, task: Task, start: Solution | None) -> Solution:
        rows = task.constraints
        if not isinstance(rows, _RowPairs):
            return super().optimise(task, start)
        seen = set()
        n_iter = 0
        before = np.inf
        chosen = rows.chosen(task.X if start is None else start.point.map(task.X))
        for number in range(self.max_rounds):
            seen.add(chosen.indices.tobytes())
            start = super().optimise(replace(task, constraints=chosen), start)
            n_iter += start.n_iter
            log(f"Alternation {number + 1}: objective {start.objective:.8g}")
            chosen = rows.chosen(start.point.map(task.X))
            level = abs(before - start.objective) <= self.tol * start.objective
            if settled := level or chosen.indices.tobytes() in seen:
                break
            before = start.objective
        assert start is not None
        if not settled:
            warn(
                f"The matching rows were still changing after {self.max_rounds} rounds. "
                "Raise max_rounds or tol.",
                ConvergenceWarning,
            )
        converged = start.converged and settled
        return start.but(gap=None, convex=False, converged=converged, n_iter=n_iter)

    def make_metric(self, task: Task, point: Point, solution: Solution) -> Metric:
        if isinstance(task.constraints, _RowPairs):
            # The threshold is for bags, so it is set on their closest rows under the final metric.
            closest = task.constraints.closest(
                task.mapped(point, self.n_components, self.normalize)
            )
            task = replace(task, constraints=closest)
            self._closest = closest.indices
        return super().make_metric(task, point, solution)

    def _stack(self, bags: Sequence[ArrayLike]) -> tuple[Matrix, Indices]:
        """Return all rows, and the number of each bag's first row followed by the total."""
        _first(bags)
        checked = []
        for number, bag in enumerate(bags):
            try:
                checked.append(self._check_rows(bag, reset=False))
            except ValueError as error:
                raise ValueError(f"In bag {number}: {error}") from None
        return np.concatenate(checked, dtype=np.float64), np.cumsum([0, *map(len, checked)])


class _RowPairs(Doublets):
    """Every pair of rows in each pair of bags. ``owners`` holds the number of that pair of bags."""

    def __init__(self, starts: Indices, bag_pairs: Doublets) -> None:
        bags = bag_pairs.indices
        sizes = np.diff(starts)
        if not len(bags) or bags.max() >= len(sizes):
            raise ValueError(
                f"Give at least one pair, of bag numbers from 0 to {len(sizes) - 1}; "
                f"got {len(bags)} pairs, with numbers up to {bags.max(initial=0)}."
            )
        counts = sizes[bags].prod(axis=1)
        require_memory(
            150 * int(counts.sum()),
            f"Listing the {counts.sum():,} pairs of rows in these pairs of bags",
            "Use smaller bags, or fewer pairs.",
        )
        owners = np.repeat(np.arange(len(bags)), counts)
        ranks = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
        indices = starts[bags[owners]] + np.column_stack(np.divmod(ranks, sizes[bags[owners, 1]]))
        super().__init__(indices, bag_pairs.similar[owners], weights=1 / counts[owners])
        self.owners = owners

    def closest(self, mapped: Matrix) -> Doublets:
        """Return the closest pair of rows in each pair of bags."""
        order = np.lexsort([squared_distances(mapped, self.indices), self.owners])
        best = order[np.flatnonzero(np.diff(self.owners, prepend=-1))]
        return Doublets(self.indices[best], self.similar[best])

    def chosen(self, mapped: Matrix) -> Doublets:
        """Return the closest pair of each similar pair of bags, and all of each dissimilar one."""
        closest = self.closest(mapped)
        near = closest[closest.similar]
        far = self[~self.similar]
        return near.joined(far)


def _first(bags: Sequence[ArrayLike]) -> ArrayLike:
    if not len(bags):
        raise ValueError(
            "There are no bags. Give a list of arrays, each of shape (rows, features)."
        )
    return next(iter(bags))
