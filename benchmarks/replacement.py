"""Run each of metric-learn's algorithms beside its replacement, with the same arguments.

    python benchmarks/replacement.py DATA [--cases NAME ...] [--peers PYTHON]

`speed.py --help` says how to install the peer. Both objectives are computed here, from each side's
map, by one formula.
"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from cases_peers import lmnn_objective, run_peer
from data import first_split
from kcml_framework.extend import Indices, Matrix, Vector
from kcml_plugins import metric_learn
from kcml_plugins.metric_learn.constraints import Constraints, wrap_pairs
from measuring import timed
from reporting import arguments, print_machine, print_table, remembered

#: The column that MLKR predicts from the others: the second band of the central pixel.
TARGET_COLUMN = 17
BALANCE = 1e-6


class Case(NamedTuple):
    """An estimator, its arguments, and the objective at L; None for a closed form."""

    estimator: str
    settings: dict[str, Any]
    arrays: dict[str, Any]
    objective: Callable[[Matrix], float] | None


def lengths(pairs: Matrix, L: Matrix) -> Vector:
    return np.linalg.norm((pairs[:, 0] - pairs[:, 1]) @ L.T, axis=1)


def divergence(L: Matrix) -> float:
    return float(np.sum(L**2) - np.linalg.slogdet(L.T @ L)[1] - L.shape[1])


def chances(X: Matrix, L: Matrix) -> Matrix:
    distances = cdist(X @ L.T, X @ L.T, "sqeuclidean")
    np.fill_diagonal(distances, np.inf)
    return softmax(-distances, axis=1)


def cases(X: Matrix, y: Indices) -> dict[str, Case]:
    """The tuples are as many as the supervised forms draw: 720 of each kind, or 30 a row."""
    ends = Constraints(y).positive_negative_pairs(720, random_state=0)
    (pairs, signs), quadruplets = wrap_pairs(X, ends), X[np.column_stack(ends)]
    triplets = X[Constraints(y).generate_knntriplets(X, 3, 10)]
    bounds = np.percentile(lengths(pairs, np.eye(X.shape[1])) ** 2, [5, 95])
    # The peer needs more than two minutes for many more rows than these.
    third, few = ({"X": X[::step], "y": y[::step]} for step in (3, 8))
    few = {"X": np.delete(few["X"], TARGET_COLUMN, axis=1), "y": few["X"][:, TARGET_COLUMN]}

    def itml(L: Matrix) -> float:
        ratios = lengths(pairs, L) ** 2 / np.where(signs > 0, *bounds)
        broken = ratios[(ratios > 1) == (signs > 0)]
        return divergence(L) + float(np.sum(broken - np.log(broken) - 1))

    def mmc(L: Matrix) -> float:
        # At M's best size, since the two sides fix it differently.
        near, far = lengths(pairs[signs > 0], L), lengths(pairs[signs < 0], L)
        return float(0.5 - np.log(far.sum() / np.sqrt(2 * near @ near)))

    def sdml(L: Matrix) -> float:
        off_diagonal = np.abs(L.T @ L).sum() - np.sum(L**2)
        return divergence(L) + 0.01 * off_diagonal + BALANCE * float(signs @ lengths(pairs, L) ** 2)

    def lsml(L: Matrix) -> float:
        excess = lengths(quadruplets[:, :2], L) - lengths(quadruplets[:, 2:], L)
        return divergence(L) + float(np.mean(excess.clip(0) ** 2))

    def scml(L: Matrix) -> float:
        # Over unit directions the weights sum to M's trace, whichever directions a side drew.
        shortfalls = 1 + lengths(triplets[:, :2], L) ** 2 - lengths(triplets[:, ::2], L) ** 2
        return float(1e-5 * np.sum(L**2) + shortfalls.clip(0).mean())

    def nca(L: Matrix) -> float:
        return float(np.sum(chances(third["X"], L) * (third["y"] != third["y"][:, None])))

    def mlkr(L: Matrix) -> float:
        return float(np.sum((chances(few["X"], L) @ few["y"] - few["y"]) ** 2))

    seeded, on_pairs, labels = {"random_state": 0}, {"pairs": pairs, "y": signs}, {"X": X, "y": y}
    chunks = Constraints(y).chunks(random_state=0)
    return {
        "Covariance": Case("Covariance", {}, {"X": X}, None),
        "RCA": Case("RCA", {}, {"X": X, "chunks": chunks}, None),
        "LFDA": Case("LFDA", {}, labels, None),
        "ITML": Case("ITML", {}, on_pairs | {"bounds": bounds}, itml),
        "MMC": Case("MMC", {}, on_pairs, mmc),
        "MMC-diagonal": Case("MMC", {"diagonal": True}, on_pairs, mmc),
        "SDML": Case("SDML", {"balance_param": BALANCE}, on_pairs, sdml),
        "LSML": Case("LSML", {}, {"quadruplets": quadruplets}, lsml),
        "SCML": Case("SCML", seeded, {"triplets": triplets}, scml),
        "SCML_Supervised": Case("SCML_Supervised", seeded, labels, scml),
        "LMNN": Case("LMNN", {}, third, functools.partial(lmnn_objective, third["X"], third["y"])),
        "NCA": Case("NCA", {}, third, nca),
        "MLKR": Case("MLKR", {}, few, mlkr),
    }


def measure(case: Case, python: Path) -> list[str]:
    ours = getattr(metric_learn, case.estimator)(**case.settings)
    seconds, _ = timed(lambda: ours.fit(**case.arrays), repeats=3)
    settings = {"estimator": case.estimator, **case.settings}
    peer, L = run_peer(python, "metric_learn", settings, **case.arrays)
    if case.objective is None:
        M = ours.get_mahalanobis_matrix()
        results = [f"M differs by {np.abs(M - L.T @ L).max() / np.abs(M).max():.1g}", ""]
    else:
        results = [f"{case.objective(each):.7g}" for each in (ours.components_, L)]
    size = len(next(iter(case.arrays.values())))
    return [f"{size:,}", f"{seconds:.3g}", f"{peer:.3g}", f"{peer / seconds:.3g}", *results]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--cases", nargs="+")
    parser.add_argument("--peers", type=Path, default=Path(".venv-peers/bin/python"))
    options = parser.parse_args()
    X, y, *_ = first_split(options.data, "satellite")
    known = cases((X - X.mean(axis=0)) / X.std(axis=0), y)
    print_machine()
    rows = (
        [
            name,
            *remembered(
                options.out / "replacement" / f"{name}.json",
                functools.partial(measure, known[name], options.peers),
            ),
        ]
        for name in options.cases or known
    )
    header = ["Algorithm", "Rows or tuples", "Seconds", "Peer's", "Ratio", "Objective", "Peer's"]
    print_table("Beside metric-learn", header, rows)


if __name__ == "__main__":
    main()
