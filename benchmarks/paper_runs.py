"""The fits behind the paper's tables: grids of settings, scored by 1-NN."""

import itertools
import time
import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import KFold

from data import DIGITS, Split
from kcml_framework import Euclidean, knn_error
from kcml_framework.extend import resolve

SVMS = ("doublet_svm", "triplet_svm")
CS = (0.1, 1.0, 10.0, 100.0)
ITML_CS = (1e-4, 1e-3, 1e-2, 0.1, 1.0)
#: Sets of up to this many rows get all nine (m₁, m₂) and three inner folds; larger ones get
#: m₁ = m₂ and one held-out quarter.
SMALL = 1000
#: The grids are solved to this gap.
GRID_TOL = 1e-2

#: (m₁, m₂, C), or () for a method at its defaults.
Setting = tuple[Any, ...]


def make(method: str, name: str) -> Any:
    """Return the method, on standardised UCI features or on PCA scores as they are."""
    learner = Euclidean() if method == "euclidean" else resolve("method", method)
    return learner.set_params(scale="global" if name in DIGITS else "standard")


def grid(method: str, n_rows: int, quick: bool) -> list[Setting]:
    """Return the settings to try. The baselines other than ITML run at their defaults."""
    if method == "itml":
        return [(None, None, C) for C in ITML_CS]
    if method not in SVMS:
        return [()]
    counts = (2,) if quick else (1, 2, 3)
    pairs = itertools.product(counts, counts)
    return [(*pair, C) for pair in pairs if n_rows <= SMALL or pair[0] == pair[1] for C in CS]


def errors(learner: Any, settings: list[Setting], split: Split) -> list[float]:
    """Return each setting's test error. Settings that differ only in C share one mining."""
    found = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for counts, group in itertools.groupby(settings, key=lambda setting: setting[:2]):
            model, start = clone(learner), None
            if any(counts):
                model.set_params(n_similar=counts[0], n_dissimilar=counts[1], tol=GRID_TOL)
            with model.working():
                task = model.prepare(split.X, split.y)
                for setting in group:
                    if setting:
                        model.set_params(C=setting[2])
                    start = model.fit_task(task, start).solution_
                    train, test = map(model.metric_.transform, (split.X, split.X_test))
                    found.append(knn_error(train, split.y, test, split.y_test))
    return found


def run_fold(method: str, name: str, split: Split, quick: bool) -> dict[str, Any]:
    """Return every setting's test error, and the setting that the training part alone prefers."""
    learner, (X, y) = make(method, name), split[:2]
    settings, chosen = grid(method, len(y), quick), 0
    if len(settings) > 1:
        inner = list(KFold(3 if len(y) <= SMALL else 4, shuffle=True, random_state=1).split(X))
        inner_errors = [
            errors(learner, settings, Split(X[train], y[train], X[test], y[test]))
            for train, test in (inner if len(y) <= SMALL else inner[:1])
        ]
        chosen = int(np.mean(inner_errors, axis=0).argmin())
    return {
        "settings": settings,
        "errors": errors(learner, settings, split),
        "chosen": chosen,
        "n_test": len(split.y_test),
    }


def time_fit(method: str, name: str, split: Split) -> dict[str, Any]:
    """Time one whole fit at the default settings, after a small one that loads compiled code."""
    learner = make(method, name)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for rows in (np.random.RandomState(0).permutation(len(split.y))[:200], slice(None)):
            started = time.perf_counter()
            learner.fit(split.X[rows], split.y[rows])
    return {"seconds": time.perf_counter() - started}
