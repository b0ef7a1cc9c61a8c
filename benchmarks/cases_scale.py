"""Speed cases against the hardware's limit, and at large sizes.

Each returns four cells: our time, the time it is set against, their ratio, and notes.
"""

import functools
import os
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from kcml_framework import Loss, MetricLearner, Regularizer, knn_error
from kcml_framework.compute.neighbors.search import class_neighbors
from kcml_framework.extend import Indices, Matrix, Vector
from kcml_plugins.methods import ITML, LMNN, DoubletSVM, TripletSVM
from kcml_plugins.miners import ApproximateTriplets
from measuring import bare_product_seconds, best_of, timed

Cells = tuple[str, str, str, str]
#: A fit that takes less than this is run three times.
SHORT_SECONDS = 20
#: A machine's speed drifts, so a fit and its limit take this many turns.
TURNS = 4


def against(seconds: float, other: float, label: str, notes: str = "") -> Cells:
    return f"{seconds:.3g} s", f"{label}: {other:.3g} s", f"{seconds / other:.2f} × its time", notes


def against_product(work: Callable[[], Any], X: Matrix) -> Cells:
    """Time the work and the bare product in turn, and set the best of each against the other."""
    turns = [(timed(work)[0], bare_product_seconds(X, repeats=1)) for _ in range(TURNS)]
    return against(*np.min(turns, axis=0), "X·Xᵀ")


def load_compiled(learner: Any, X: Matrix, y: Indices) -> None:
    few = np.flatnonzero(y < 3)[:1500]
    learner.fit(X[few][:, np.argsort(X[few].std(axis=0))[-30:]], y[few])


def warm_fit(learner: Any, X: Matrix, y: Indices) -> float:
    """Time a fit, after a small one that loads the compiled code; if it is short, at its best."""
    load_compiled(learner, X, y)
    fit = functools.partial(learner.fit, X, y)
    seconds, _ = timed(fit)
    return min(seconds, best_of(2, fit)[0]) if seconds < SHORT_SECONDS else seconds


def proof(learner: Any) -> str:
    gap = learner.solution_.gap
    return f"converged: {learner.solution_.converged}" if gap is None else f"gap {gap:.1g}"


def mining(X: Matrix, y: Indices, *test: Any) -> Cells:
    class_neighbors(X[:2000], y[:2000], 2, 2)
    return against_product(lambda: class_neighbors(X, y, 2, 2), X)


def whole_fit(
    learner: Any, k: int, X: Matrix, y: Indices, X_test: Matrix, y_test: Indices
) -> Cells:
    load_compiled(learner, X, y)
    cells = against_product(lambda: learner.fit(X, y), X)
    error = knn_error(learner.transform(X), y, learner.transform(X_test), y_test, k)
    return *cells[:3], f"{k}-NN error {error:.2%}, {proof(learner)}"


def safeguards(X: Matrix, y: Indices, *test: Any) -> Cells:
    """Time the final check beside the rest of the same fit."""
    learner, spent = TripletSVM(), []
    ratings = learner._ratings

    def clocked(*arguments: Any) -> Any:
        seconds, result = timed(lambda: ratings(*arguments))
        spent.append(seconds)
        return result

    learner._ratings = clocked
    warm_fit(learner, X, y)
    seconds = timed(lambda: learner.fit(X, y))[0]
    return against(spent[-1], seconds - spent[-1], "the rest of the fit")


def tenfold(X: Matrix, y: Indices, *test: Any) -> Cells:
    """Solve over a tenth of the rows' triplets, and over all of them."""
    figures = []
    for count in (len(y) // 10, len(y)):
        learner = TripletSVM()
        task = learner._prepare(X[:count], y[:count])
        solve = functools.partial(learner.optimise, task, None)
        seconds, _ = timed(solve, repeats=3)
        tracemalloc.start()
        solve()
        figures.append((seconds, tracemalloc.get_traced_memory()[1]))
        tracemalloc.stop()
    (small, small_bytes), (large, large_bytes) = figures
    notes = (
        f"{len(task.constraints):,} triplets; {large_bytes / small_bytes:.1f} × the solve's memory"
    )
    return against(large, small, "a tenth", notes)


def run_quietly(*command: Any, **settings: Any) -> None:
    subprocess.run([sys.executable, *command], check=True, capture_output=True, **settings)


def start_up() -> Cells:
    """Run ``kcml compare`` twice from an empty cache; the first run compiles the kernels."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        command = functools.partial(
            run_quietly, Path(sys.executable).with_name("kcml"), "compare", env=environment
        )
        first, later = timed(command)[0], timed(command, repeats=3)[0]
    baseline, _ = timed(lambda: run_quietly("-c", "import sklearn.neighbors"), repeats=3)
    return against(
        later, baseline, "import sklearn.neighbors", f"compiling, once: {first - later:.0f} s"
    )


def first_fit() -> Cells:
    """Fit wine in a new process with an empty cache, and ask ``kcml`` for its help."""
    program = (
        "from sklearn.datasets import load_wine; from kcml_plugins.methods import TripletSVM; "
        "TripletSVM().fit(*load_wine(return_X_y=True))"
    )
    runs = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            commands = (
                ("-c", program),
                ("-c", "import sklearn.neighbors"),
                (Path(sys.executable).with_name("kcml"), "--help"),
            )
            calls = (partial(run_quietly, *each, env=environment) for each in commands)
            runs.append([timed(call)[0] for call in calls])
    fit, baseline, helping = np.median(runs, axis=0)
    notes = f"`kcml --help`: {helping / baseline:.2f} ×"
    return against(fit, baseline, "import sklearn.neighbors", notes)


def clusters(n_rows: int, n_features: int, n_classes: int) -> tuple[Matrix, Indices]:
    """Overlapping classes of several clusters each, in a 20-dimensional subspace, plus noise."""
    random = np.random.default_rng(0)
    cluster = random.integers(4 * n_classes, size=n_rows)
    latent = random.normal(size=(4 * n_classes, 20))[cluster] + random.normal(size=(n_rows, 20))
    X = random.normal(size=(n_rows, n_features))
    X += latent @ (random.normal(size=(20, n_features)) / 4)
    return X, cluster % n_classes


def alone(learner: Any, X: Matrix, y: Indices, *test: Any) -> Cells:
    seconds = warm_fit(learner, X, y)
    return f"{seconds:.3g} s", "", "", f"{len(X):,} × {X.shape[1]:,}, {proof(learner)}"


def generated(learner: Any, *shape: int) -> Cells:
    return alone(learner, *clusters(*shape))


def approximate(X: Matrix, y: Indices, X_test: Matrix, y_test: Indices) -> Cells:
    class_neighbors(X[:2000], y[:2000], 2, 2)
    seconds, found = timed(lambda: ApproximateTriplets().neighbors(X, y))
    exact_seconds, exact = timed(lambda: class_neighbors(X, y, 2, 2))
    similar, dissimilar = (
        (lists[:, :, None] == truth[:, None]).any(axis=2).mean()
        for lists, truth in zip(found, exact, strict=True)
    )
    errors = []
    for miner in ("approximate_triplets", "nearest_triplets"):
        learner = MetricLearner(miner=miner, psd="project").fit(X, y)
        errors.append(knn_error(learner.transform(X), y, learner.transform(X_test), y_test))
    notes = (
        f"recall {similar:.1%} in the class and {dissimilar:.1%} outside; "
        f"1-NN error {errors[0]:.2%} against {errors[1]:.2%}"
    )
    return against(seconds, exact_seconds, "exact mining", notes)


class PseudoHuberHinge(Loss):
    """A user's loss with nothing but a value and a derivative."""

    def value(self, scores: Vector, targets: Vector) -> Vector:
        return np.sqrt(1 + np.maximum(targets - scores, 0) ** 2) - 1

    def derivative(self, scores: Vector, targets: Vector) -> Vector:
        shortfalls = np.maximum(targets - scores, 0)
        return -shortfalls / np.sqrt(1 + shortfalls**2)


class SmoothL1(Regularizer):
    """A user's regularizer with nothing but a value and a gradient."""

    def value(self, M: Matrix) -> float:
        return float(np.sqrt(1 + M**2).sum())

    def gradient(self, M: Matrix) -> Matrix:
        return M / np.sqrt(1 + M**2)


partial = functools.partial
_APPROXIMATE = MetricLearner(miner="approximate_triplets", psd="project")
CASES = {
    "mining-mnist": (mining, "mnist"),
    "triplet_svm-mnist": (partial(whole_fit, TripletSVM(), 1), "mnist"),
    "doublet_svm-mnist": (partial(whole_fit, DoubletSVM(), 1), "mnist"),
    "lmnn-mnist": (partial(whole_fit, LMNN(tol=0.01), 3), "mnist"),
    "safeguards-mnist": (safeguards, "mnist"),
    "tenfold-constraints": (tenfold, "mnist"),
    "first-fit": (first_fit, None),
    "second-compare": (start_up, None),
    "own-loss-letter": (partial(alone, MetricLearner(loss=PseudoHuberHinge())), "letter"),
    "own-regularizer-letter": (partial(alone, MetricLearner(SmoothL1())), "letter"),
    "wide-triplet_svm": (partial(generated, TripletSVM(), 400, 10_000, 4), None),
    "wide-itml": (partial(generated, ITML(), 400, 10_000, 4), None),
    "embeddings-generated": (partial(generated, TripletSVM(), 50_000, 768, 100), None),
    "approximate-mnist": (approximate, "mnist"),
    "approximate-million": (partial(generated, _APPROXIMATE, 1_000_000, 100, 10), None),
}
