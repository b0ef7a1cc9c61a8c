"""Multi-task metric learning, after Evgeniou and Pontil.

Task t has ``M_t = M₀ + V_t``. That is one ordinary problem in a block-diagonal matrix: each row is
written twice, in the shared block and, times ``mu ** -0.25``, in its task's block, and a score adds
the two distances. No constraint joins two blocks, so the optimum is block-diagonal by itself, and
every solver can be used as it is.
"""

from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.compute.tensors import to_device
from kcml_framework.extend import (
    Doublets,
    Indices,
    Matrix,
    Point,
    Problem,
    Rating,
    Recipe,
    Solution,
    Supervision,
    Task,
    Vector,
    parameters,
    require_memory,
)
from kcml_framework.learning.gain import rate_metric, rate_start
from kcml_framework.metric.metric import Metric
from kcml_framework.supervision.labels import check_labels
from kcml_framework.support.array_api import stays
from kcml_framework.support.arrays import blocks
from kcml_framework.support.checks import Positive
from kcml_plugins.losses import Hinge
from kcml_plugins.methods._bases import NearestMethod
from kcml_plugins.miners import NearestDoublets
from kcml_plugins.regularizers import Frobenius


@parameters
class MultiTaskMetric(NearestMethod):
    """Doublet-SVM for several related tasks at once, with a metric and a bias for each.

    The regularizer is ``‖M₀‖² / 2 + mu Σ ‖V_t‖² / 2``. The solvers work in ``(T + 1) d`` dimensions
    for T tasks, so keep that product to about a thousand.

    Parameters
    ----------
    mu : float
        Large gives all tasks one pooled metric. Small gives each its own, as doublet-SVM with
        ``C / mu`` would.

    Attributes
    ----------
    tasks_ : array
        The names of the tasks.
    metric_ : Metric
        The shared M₀.
    task_metrics_ : dict
        Each task's :class:`~kcml_framework.Metric`, with its own threshold.
    task_matrices_ : dict
        Each task's M in the scaled space, before projection. ``solution_.M`` is M₀ there, and
        ``solution_.bias`` has an entry for each task.

    References
    ----------
    Evgeniou and Pontil, "Regularized Multi-Task Learning", 2004.
    """

    mu: Positive = 1.0

    # Whether fit_transform has handed out the training rows in their own tasks' spaces.
    _mapped_by_task = False
    # The last solution over all blocks, which is what a warm start needs.
    _joint = cast(Solution | None, None)

    def recipe(self) -> Recipe:
        miner = NearestDoublets(self.n_similar, self.n_dissimilar)
        return Recipe(Frobenius(), Hinge(), miner, psd="project")

    def validate(self) -> None:
        super().validate()
        if self.structure == "low_rank":
            raise ValueError(
                "MultiTaskMetric adds a shared M to each task's own, and the sum has no fixed "
                'rank. Use `structure="full"` with `n_components`, which truncates each sum.'
            )

    def fit(self, X: ArrayLike, y: ArrayLike, tasks: ArrayLike | None = None) -> Self:
        """Learn from each row's label and task. Rows are compared only within their task.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Each row's class.
        tasks : array-like of shape (n_samples,), default=None
            Each row's task. None puts all rows in one.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._working():
            rows = self._check_rows(X)
            names, numbers = _check_tasks([0] * len(rows) if tasks is None else tasks, len(rows))
            miner = _WithinTasks(self.n_similar, self.n_dissimilar)
            miner.names, miner.row_groups = names.tolist(), numbers
            return self._fit_task(self._prepare(rows, y, miner=miner))

    def metric_for(self, task: object) -> Metric:
        """Return the task's metric, or the shared one for a task that was not seen.

        Parameters
        ----------
        task : hashable
            One of ``tasks_``.

        Returns
        -------
        Metric
            It can be saved, and used on its own.
        """
        shared = self._fitted_metric()
        return self.task_metrics_.get(task, shared)

    def transform(  # type: ignore[override]
        self, X: ArrayLike, tasks: ArrayLike | None = None, normalize: bool | None = None
    ) -> Matrix:
        """Map each row by its task's metric.

        Distances mean something only between rows of the same task. Without ``tasks`` the
        shared metric is used, unless ``fit_transform`` was given tasks: the rows could then not be
        compared with those that it returned, and are refused.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        tasks : hashable or array-like of shape (n_samples,), default=None
            One task for all rows, or one for each.
        normalize : bool, default=None
            Whether to centre the output and scale it to unit length, for a cosine index. None takes
            the setting of the fit.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The mapped rows.
        """
        self._fitted_metric()
        if tasks is None and self._mapped_by_task:
            raise ValueError(
                "transform was given no tasks, but fit_transform, which a Pipeline calls, mapped "
                "each training row by its own task's metric, so the two would land in different "
                "spaces. Call transform(X, tasks). In a Pipeline, enable scikit-learn's metadata "
                "routing, call set_fit_request(tasks=True).set_transform_request(tasks=True), and "
                "give tasks= to predict too. To map every row by the shared metric, call "
                "fit(X, y, tasks) and then transform(X), or put the fitted learner in the Pipeline "
                "as a FrozenEstimator."
            )
        normalize = self.normalize if normalize is None else normalize
        mapped = self._mapped(self._check_rows(X, False), tasks, normalize)
        return to_device(mapped, cast(Any, X).device) if stays(X, self._torch_device()) else mapped

    def _mapped(self, rows: Matrix, tasks: Any, normalize: bool) -> Matrix:
        if np.ndim(tasks) == 0:
            return self.metric_for(tasks).transform(rows, normalize)
        names, numbers = _check_tasks(tasks, len(rows))
        mapped = np.empty_like(rows, shape=(len(rows), self.metric_.n_outputs))
        for number, name in enumerate(names.tolist()):
            own = numbers == number
            mapped[own] = self.metric_for(name).transform(rows[own], normalize)
        return mapped

    def fit_transform(self, X: ArrayLike, y: Any = None, tasks: ArrayLike | None = None) -> Matrix:
        """Fit, and map each row by its own task's metric. ``transform`` then needs tasks too.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,), default=None
            Each row's class.
        tasks : array-like of shape (n_samples,), default=None
            Each row's task. None puts all rows in one.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The mapped rows.
        """
        mapped = self.fit(X, y, tasks).transform(X, tasks)
        self._mapped_by_task = tasks is not None
        return mapped

    def make_problem(self, task: Task) -> Problem:
        pairs = _with_tasks(task)
        n_rows, size = task.X.shape
        n_blocks = len(pairs.names) + 1
        require_memory(
            24 * n_rows * size * n_blocks,
            f"Learning {n_blocks - 1:,} tasks of {size:,} features",
            "Use fewer tasks, or fewer dimensions, for example with PCA.",
        )
        lifted = np.zeros((2, n_rows, n_blocks, size), task.X.dtype)
        lifted[0, :, 0] = task.X
        lifted[1, pairs.indices, pairs.tasks[:, None] + 1] = task.X[pairs.indices] * self.mu**-0.25
        X = lifted.reshape(2 * n_rows, -1)
        return super().make_problem(replace(task, X=X, constraints=_Lifted(pairs, n_rows)))

    def optimise(self, task: Task, start: Solution | None) -> Solution:
        return super().optimise(task, self._joint if self.warm_start else start)

    def _keep_directions(self, task: Task, solution: Solution) -> Point:
        return solution.point

    def _set_fitted(self, task: Task, solution: Solution) -> Self:
        pairs = _with_tasks(task)
        size = task.X.shape[1]
        space = self._space(size)
        whole = solution.point.values
        shared, *own = (whole[(block,) * whole.ndim].copy() for block in blocks(len(whole), size))
        super()._set_fitted(task, solution.but(M=Point(space, shared)))
        self._joint = solution
        self.tasks_ = np.array(pairs.names)
        self._mapped_by_task = False
        self.task_matrices_ = {}
        self.task_metrics_ = {}
        for number, name in enumerate(pairs.names):
            point = Point(space, shared + own[number] / np.sqrt(self.mu))
            self.task_matrices_[name] = task.reported(point).matrix()
            part = replace(task, constraints=pairs[pairs.tasks == number])
            metric = part.metric(point, self.n_components, normalize=self.normalize)
            self.task_metrics_[name] = replace(
                metric if metric.rank or self.scale is None else self.metric_,
                feature_names=self.metric_.feature_names,
                provenance={**self.metric_.provenance, "task": str(name)},
            )
        return self

    def _ratings(self, task: Task, X: Matrix, known: Supervision) -> tuple[Rating, Rating]:
        if task.y is None or len(self.tasks_) == 1:
            return super()._ratings(task, X, known)
        pairs = _with_tasks(task)
        kept = np.delete(np.arange(len(X)), task.doubtful)
        before = []
        after = []
        for number, metric in enumerate(self.task_metrics_.values()):
            rows = kept[np.unique(pairs.indices[pairs.tasks == number])]
            own = (task, X[rows], known.among(rows))
            before.append(rate_start(*own, self.n_components, self.normalize))
            after.append(rate_metric(*own, metric))
        return Rating.pooled(before), Rating.pooled(after)


class _TaskDoublets(Doublets):
    """Doublets that know the number of their task, and the tasks' names."""

    def __init__(self, pairs: Doublets, tasks: Indices, names: list[Any]) -> None:
        super().__init__(pairs.indices, pairs.similar, None, pairs.weights)
        self.tasks = tasks
        self.names = names


class _Lifted(_TaskDoublets):
    """Doublets over the doubled rows: each score adds a shared distance and the task's own."""

    def __init__(self, pairs: _TaskDoublets, n_rows: int) -> None:
        super().__init__(pairs, pairs.tasks, pairs.names)
        self.n_rows = n_rows

    def terms(self) -> tuple[Indices, Matrix]:
        ends = np.stack([self.indices, self.indices + self.n_rows], axis=1)
        return ends, np.column_stack([self.signs, self.signs])

    def bias_terms(self) -> tuple[Vector, Indices]:
        return self.signs, self.tasks


class _WithinTasks(NearestDoublets):
    names: list[Any]
    row_groups: Indices

    def mine(self, X: Matrix, y: Indices, random: np.random.RandomState) -> Doublets:
        indices = []
        similar = []
        for number, name in enumerate(self.names):
            rows = np.flatnonzero(self.row_groups == number)
            classes, labels = np.unique(y[rows], return_inverse=True)
            if not 1 < len(classes) < len(rows):
                raise ValueError(
                    f"Task {name!r} has {len(rows)} rows in {len(classes)} classes. Each task "
                    "needs more than one class, and two rows in one of them. Drop it or merge it."
                )
            found = super().mine(X[rows], labels, random)
            indices.append(rows[found.indices])
            similar.append(found.similar)
        pairs = Doublets(np.concatenate(indices), np.concatenate(similar))
        return _TaskDoublets(pairs, self.row_groups[pairs.indices[:, 0]], self.names)


def _with_tasks(task: Task) -> _TaskDoublets:
    """Return the task's doublets; those that came without tasks are all one task."""
    pairs = task.constraints
    if isinstance(pairs, _TaskDoublets):
        return pairs
    if not isinstance(pairs, Doublets) or pairs.bounds is not None:
        raise ValueError("MultiTaskMetric needs labels, or doublets without bounds.")
    return _TaskDoublets(pairs, np.zeros(len(pairs), np.int64), [0])


def _check_tasks(tasks: Any, n_rows: int) -> tuple[Any, Indices]:
    try:
        return check_labels(tasks, n_rows)
    except ValueError as error:
        raise ValueError(
            f"tasks must name a task for each row, as y names a class: {error}"
        ) from None
