"""Speed cases for lists and for low ranks. Each returns the four cells of ``cases_scale``."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.neighbors import KNeighborsRegressor, NeighborhoodComponentsAnalysis
from sklearn.preprocessing import StandardScaler

from cases_scale import Cells, against, clusters, whole_fit
from kcml_framework import knn_error
from kcml_framework.extend import Indices, Matrix, Vector
from kcml_plugins.methods import MCML, MLKR, NCA, TripletSVM
from measuring import timed


def error_of(model: Any, X: Matrix, y: Indices, X_test: Matrix, y_test: Indices) -> float:
    return knn_error(model.transform(X), y, model.transform(X_test), y_test)


def beside_scikit_learn(X: Matrix, y: Indices, X_test: Matrix, y_test: Indices) -> Cells:
    """Learn from 4,000 standardised rows; all training rows then classify."""
    scaler, rows = StandardScaler().fit(X), np.random.RandomState(0).permutation(len(y))[:4000]
    X, X_test = scaler.transform(X), scaler.transform(X_test)
    ours, theirs = NCA(), NeighborhoodComponentsAnalysis()
    ours.set_params(n_candidates=12).fit(X[:200], y[:200]).set_params(n_candidates=None)
    seconds, peer = (timed(partial(model.fit, X[rows], y[rows]))[0] for model in (ours, theirs))
    errors = [error_of(model, X, y, X_test, y_test) for model in (ours, theirs)]
    notes = f"1-NN error {errors[0]:.2%} against {errors[1]:.2%}"
    return (
        f"{seconds:.3g} s",
        f"scikit-learn: {peer:.3g} s",
        f"{peer / seconds:.0f} × faster",
        notes,
    )


def regression(X: Matrix, y: Vector, X_test: Matrix, y_test: Vector) -> Cells:
    learner = MLKR(n_candidates=12).fit(X[:200], y[:200]).set_params(n_candidates=None)
    seconds, _ = timed(lambda: learner.fit(X, y))
    scores = [
        KNeighborsRegressor(10, weights="distance")
        .fit(model.transform(X), y)
        .score(model.transform(X_test), y_test)
        for model in (learner, StandardScaler().fit(X))
    ]
    return f"{seconds:.3g} s", "", "", f"10-NN R² {scores[0]:.3f}; standardised, {scores[1]:.3f}"


def beside_full(settings: dict[str, Any], X: Matrix, y: Indices, *test: Any) -> Cells:
    learners = TripletSVM(**settings), TripletSVM()
    learners[1].fit(X[:600:2, :100], y[:600:2])
    clone(learners[0]).fit(X[:600:2, :100], y[:600:2])
    seconds, full = (timed(partial(learner.fit, X, y))[0] for learner in learners)
    errors = [error_of(learner, X, y, *test) for learner in learners]
    return against(seconds, full, "full", f"1-NN error {errors[0]:.2%} against {errors[1]:.2%}")


def many_features() -> Cells:
    """The clusters of the other generated cases, among noise made in float32."""
    signal, y = clusters(22_000, 256, 10)
    X = np.random.default_rng(1).standard_normal((len(y), 4096), np.float32)
    X[:, :256] = signal
    X, X_test, y, y_test = *np.split(X, [20_000]), *np.split(y, [20_000])
    learner = TripletSVM(structure="low_rank", n_components=32)
    seconds, _ = timed(lambda: learner.fit(X, y))
    errors = error_of(learner, X, y, X_test, y_test), knn_error(X, y, X_test, y_test)
    notes = f"20,000 × 4,096 at rank 32; 1-NN error {errors[0]:.2%}, Euclidean {errors[1]:.2%}"
    return f"{seconds:.3g} s", "", "", notes


CASES = {
    "nca-mnist": (partial(whole_fit, NCA(), 1), "mnist"),
    "mcml-mnist": (partial(whole_fit, MCML(), 1), "mnist"),
    "nca-satellite": (beside_scikit_learn, "satellite"),
    "mlkr-housing": (regression, "housing"),
    "rank-64-banking77": (
        partial(beside_full, {"structure": "low_rank", "n_components": 64}),
        "banking77",
    ),
    "diagonal-satellite": (partial(beside_full, {"structure": "diagonal"}), "satellite"),
    "rank-32-generated": (many_features, None),
}
