"""Speed cases on wide data, on threads, and on what is hard for LMNN."""

import functools
import tracemalloc
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from cases_scale import Cells, against, clusters, proof, whole_fit
from data import read
from kcml_framework.extend import Indices, Matrix
from kcml_framework.support.threads import threads
from kcml_plugins.methods import LMNN, TripletSVM
from measuring import best_of, second_core_gain

PIXEL_ROWS = 20_000


def pixel_split(folder: Path) -> tuple[Matrix, Indices, Matrix, Indices]:
    """Return the first of MNIST's training rows and all its test rows, as pixels."""
    X, y, n_train = read(folder, "mnist")
    X = X.astype(np.float32)
    return X[:PIXEL_ROWS], y[:PIXEL_ROWS], X[n_train:], y[n_train:]


def two_threads(X: Matrix, y: Indices, *test: Any) -> Cells:
    """Time the solve alone on two threads and on one, and the bare product likewise."""
    learner, seconds, answers = TripletSVM(), [], []
    task = learner._prepare(X, y)
    for count in (2, 1):
        with threads(count):
            spent, solution = best_of(3, lambda: learner.optimise(task, None))
        seconds.append(spent)
        answers.append(solution.M)
    notes = f"{second_core_gain(X[:8000])}; the same M: {np.array_equal(*answers)}"
    ratio = f"{seconds[1] / seconds[0]:.2f} × faster"
    return f"{seconds[0]:.3g} s", f"one thread: {seconds[1]:.3g} s", ratio, notes


def copies(learner: LMNN) -> Cells:
    """Fit LMNN to copies of 50 distinct rows in five classes, a tenth of them relabelled."""
    random = np.random.default_rng(0)
    which = random.integers(50, size=30_000)
    X = random.normal(size=(50, 10))[which]
    y = np.where(random.random(len(X)) < 0.1, random.integers(5, size=len(X)), which % 5)
    small, _ = best_of(3, lambda: learner.fit(X[:3000], y[:3000]))
    large, _ = best_of(3, lambda: learner.fit(X, y))
    return against(large, small, "a tenth", f"{len(X):,} rows, {proof(learner)}")


def unfinished() -> Cells:
    """Trace the memory of ``LMNN(max_iter=5)``, and of a whole fit."""
    (X, y), peaks = clusters(2000, 10, 5), []
    for learner in (LMNN(max_iter=5), LMNN()):
        with warnings.catch_warnings(action="ignore"):
            learner.fit(X, y)
            tracemalloc.start()
            learner.fit(X, y)
        peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
    short, whole = peaks
    ratio = f"{short / whole:.2f} × its memory"
    return f"{short:.3g} MB", f"a whole fit: {whole:.3g} MB", ratio, "2,000 × 10"


CASES = {
    "triplet_svm-pixels": (functools.partial(whole_fit, TripletSVM(), 1), pixel_split),
    "triplet_svm-banking77": (functools.partial(whole_fit, TripletSVM(), 1), "banking77"),
    "two-threads-pixels": (two_threads, pixel_split),
    "lmnn-copies": (functools.partial(copies, LMNN()), None),
    "lmnn-copies-uncleaned": (functools.partial(copies, LMNN(clean=False)), None),
    "lmnn-unfinished": (unfinished, None),
}
