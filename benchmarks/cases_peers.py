"""Speed cases against other software. Both sides' objectives are computed here, by one formula."""

import functools
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.svm import SVC

from cases_scale import Cells
from kcml_framework.compute.neighbors.search import class_neighbors
from kcml_framework.extend import Indices, Matrix, Problem, squared_distances
from kcml_framework.solving.solve import solve
from kcml_plugins.losses import Hinge
from kcml_plugins.methods import LMNN
from kcml_plugins.miners import NearestDoublets
from kcml_plugins.regularizers import Frobenius
from measuring import in_process, timed

#: mlpack's settings are tried on this many rows, and the best is then run on all of them.
MLPACK_TRIAL_ROWS = 800
MLPACK_SETTINGS = [
    {"optimizer": "lbfgs", "max_iterations": 200},
    {"optimizer": "lbfgs", "max_iterations": 200, "update_interval": 10},
    *(
        {"optimizer": "amsgrad", "step_size": step, "passes": 15, "update_interval": interval}
        for step in (0.01, 0.1)
        for interval in (1, 20)
    ),
    {"optimizer": "bbsgd", "passes": 15},
    {"optimizer": "sgd", "step_size": 0.001, "passes": 15},
]
MLPACK_TRIAL_SECONDS = 8


def faster(
    seconds: float, peer: float, label: str, ours: float, theirs: float, more: str = ""
) -> Cells:
    notes = f"objective {ours / theirs - 1:+.2%} against the peer's{more}"
    return f"{seconds:.3g} s", f"{label}: {peer:.3g} s", f"{peer / seconds:,.0f} × faster", notes


def libsvm(X: Matrix, y: Indices, *test: Any) -> Cells:
    """The same doublets, at a mean squared length of 1, with C = 1."""
    pairs = NearestDoublets().mine(X, y, np.random.RandomState(0))
    X = (X - X.mean(axis=0)) / np.sqrt(squared_distances(X, pairs.indices).mean())
    seconds, ours = timed(lambda: solve(Problem(X, pairs, Frobenius(), Hinge(), psd="project")), 7)
    z = X[pairs.indices[:, 0]] - X[pairs.indices[:, 1]]
    peer, svm = timed(lambda: SVC(kernel="poly", degree=2, gamma=1).fit(z, pairs.signs))

    def objective(M: Matrix, bias: float) -> float:
        scores = pairs.signs * (((z @ M) * z).sum(axis=1) + bias)
        return float((M**2).sum() / 2 + np.maximum(1 - scores, 0).sum())

    M = (z[svm.support_].T * svm.dual_coef_[0]) @ z[svm.support_]
    return faster(
        seconds, peer, "SVC", objective(ours.M, ours.bias), objective(M, svm.intercept_[0])
    )


def run_peer(
    python: Path, name: str, settings: dict[str, Any], timeout: float | None = None, **arrays: Any
) -> tuple[float, Matrix]:
    """Return the seconds that the peer's fit took, and its L."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "input.npz"), **arrays)
        script = Path(__file__).with_name("peer_fits.py")
        result = in_process(
            [python, script, name, Path(folder, "input.npz"), json.dumps(settings)], timeout
        )
    return result["seconds"], np.array(result["L"])


def lmnn_objective(X: Matrix, y: Indices, L: Matrix) -> float:
    """Sum over every triplet, by brute force."""
    targets, mapped, total = class_neighbors(X, y, 3, 0)[0], (X - X.mean(axis=0)) @ L.T, 0.0
    norms = (mapped**2).sum(axis=1)
    for rows in np.array_split(np.arange(len(y)), len(y) // 200):
        distances = norms[rows, None] + norms - 2 * mapped[rows] @ mapped.T
        near = np.take_along_axis(distances, targets[rows], axis=1)
        distances[y[rows, None] == y] = np.inf
        total += near.sum() + sum(np.maximum(1 + d[:, None] - distances, 0).sum() for d in near.T)
    return float(total)


def lmnn_to_reach(X: Matrix, y: Indices, goal: float) -> tuple[float, float, str]:
    """Time LMNN at the loosest tol whose objective is at most ``goal``."""
    LMNN().fit(X[::10], y[::10])
    for tol in (0.1, 1e-2, 1e-3, 1e-4):
        seconds, learner = timed(functools.partial(LMNN(scale=None, tol=tol).fit, X, y), 3)
        if (objective := lmnn_objective(X, y, learner.components_)) <= goal:
            break
    return seconds, objective, f", at tol={tol:g}"


def mlpack(X: Matrix, y: Indices, X_test: Any, y_test: Any, python: Path) -> Cells:
    # Scaled as KCML would scale it, so that mlpack's start and step sizes are not at a loss.
    X = LMNN(scale="global")._prepare(X, y).X

    def run(settings: dict[str, Any], rows: Any, timeout: float | None) -> tuple[float, float]:
        try:
            seconds, L = run_peer(python, "mlpack", settings, timeout, X=X[rows], y=y[rows])
        except subprocess.TimeoutExpired:
            return np.inf, np.inf
        # Whether its output is L or the transpose is not documented; it gets the better.
        values = [lmnn_objective(X[rows], y[rows], each) for each in (L, L.T)]
        return float(np.nan_to_num(values, nan=np.inf).min()), seconds

    few = np.random.RandomState(0).permutation(len(y))[:MLPACK_TRIAL_ROWS]
    trials = [run(settings, few, MLPACK_TRIAL_SECONDS) for settings in MLPACK_SETTINGS]
    # Of the settings that come within 2 % of the lowest objective, the fastest.
    close = [number for number, trial in enumerate(trials) if trial[0] <= 1.02 * min(trials)[0]]
    best = MLPACK_SETTINGS[min(close, key=lambda number: trials[number][1])]
    theirs, peer = run(best, slice(None), None)
    seconds, ours, tol = lmnn_to_reach(X, y, theirs)
    chosen = ", ".join(f"{name}={value}" for name, value in best.items())
    return faster(seconds, peer, "mlpack", ours, theirs, f"{tol}; its settings: {chosen}")


_SETS = ("satellite", "usps", "letter")
_WITH_PEERS = {f"mlpack-{name}": (mlpack, name) for name in ("satellite", "usps")}
CASES = {f"libsvm-{name}": (libsvm, name) for name in _SETS} | _WITH_PEERS
NEED_PEERS = set(_WITH_PEERS)
