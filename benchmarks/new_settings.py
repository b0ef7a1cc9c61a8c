"""Semi-supervised, multi-task and multi-instance learning against the obvious alternatives.

    python benchmarks/new_settings.py DATA

Every learner runs at its defaults, and each cell is a mean over seeds, with its standard error.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from data import Split, first_split
from kcml_framework import Doublets, Euclidean, knn_error, pair_roc_auc
from kcml_plugins.methods import (
    DoubletSVM,
    FrobMetric,
    MultiInstanceMetric,
    MultiTaskMetric,
    SemiSupervisedMetric,
)
from reporting import arguments, print_machine, print_table, remembered

SETS = ("segmentation", "satellite", "letter", "usps")
SEEDS = range(5)
LABELS_PER_CLASS, UNLABELLED_ROWS = 5, 2000
N_TASKS, CLASSES_PER_TASK, ROWS_PER_CLASS = 4, 3, 10
N_BAGS, BAG_SIZE, N_BAG_PAIRS = 300, 3, 1000

Random = np.random.RandomState


def pick(y: Any, classes: Any, count: int, random: Random) -> Any:
    return np.concatenate(
        [random.choice(np.flatnonzero(y == c), count, replace=False) for c in classes]
    )


def semi_supervised(split: Split, random: Random) -> dict[str, float]:
    """1-NN error in %, with the few labelled rows as the neighbours."""
    known = pick(split.y, np.unique(split.y), LABELS_PER_CLASS, random)
    others = random.permutation(np.setdiff1d(np.arange(len(split.y)), known))[:UNLABELLED_ROWS]
    X, y = split.X[known], split.y[known]
    both = np.concatenate([X, split.X[others]]), np.append(y, np.full(len(others), -1))
    learners = {
        "Euclidean": Euclidean().fit(X, y),
        "labelled rows alone": FrobMetric().fit(X, y),
        "unlabelled rows only for scaling": SemiSupervisedMetric(smoothness=0).fit(*both),
        "semi-supervised": SemiSupervisedMetric().fit(*both),
    }
    return {
        name: 100 * knn_error(fitted.transform(X), y, fitted.transform(split.X_test), split.y_test)
        for name, fitted in learners.items()
    }


def multi_task(split: Split, random: Random) -> dict[str, float]:
    """Mean 1-NN error in % over tasks that each tell a few random classes apart."""
    choices = [
        random.choice(np.unique(split.y), CLASSES_PER_TASK, replace=False) for _ in range(N_TASKS)
    ]
    parts = [pick(split.y, classes, ROWS_PER_CLASS, random) for classes in choices]
    rows, tasks = np.concatenate(parts), np.repeat(np.arange(N_TASKS), len(parts[0]))
    X, y = split.X[rows], split.y[rows]
    plain, joint = Euclidean().fit(X, y), MultiTaskMetric().fit(X, y, tasks)
    pooled = DoubletSVM().fit(X, y)
    metrics: dict[str, Callable[[int], Any]] = {
        "Euclidean": lambda task: plain,
        "tasks apart": lambda task: DoubletSVM().fit(X[tasks == task], y[tasks == task]),
        "tasks pooled": lambda task: pooled,
        "multi-task": joint.metric_for,
    }

    def error(metric: Any, task: int) -> float:
        own, test = tasks == task, np.isin(split.y_test, choices[task])
        return knn_error(
            metric.transform(X[own]),
            y[own],
            metric.transform(split.X_test[test]),
            split.y_test[test],
        )

    return {
        name: 100 * float(np.mean([error(metric_for(task), task) for task in range(N_TASKS)]))
        for name, metric_for in metrics.items()
    }


def bags_of(X: Any, y: Any, random: Random) -> tuple[Any, Any, Any]:
    """Random bags, and random pairs of them; a pair is similar if the bags share a class."""
    size = BAG_SIZE if y.max() >= 9 else BAG_SIZE - 1
    rows = random.randint(len(y), size=(N_BAGS, size))
    pairs = np.array([random.choice(N_BAGS, 2, replace=False) for _ in range(N_BAG_PAIRS)])
    first, second = y[rows[pairs.T]]
    return X[rows], pairs, (first[:, :, None] == second[:, None]).any(axis=(1, 2))


def multi_instance(split: Split, random: Random) -> dict[str, float]:
    """ROC AUC in % of the closest rows' distance, on new bags of test rows."""
    bags, pairs, similar = bags_of(split.X, split.y, random)
    size, X = bags.shape[1], np.concatenate(bags)
    places = np.array(list(np.ndindex(size, size)))
    copied = Doublets((pairs[:, None] * size + places).reshape(-1, 2), np.repeat(similar, size**2))
    learners = {
        "Euclidean": Euclidean().fit_constraints(X, copied),
        "bag labels copied to rows": DoubletSVM().fit_constraints(X, copied),
        "multi-instance": MultiInstanceMetric().fit(bags, pairs, similar),
    }
    bags, pairs, similar = bags_of(split.X_test, split.y_test, random)
    scores = {}
    for name, fitted in learners.items():
        first, second = fitted.transform(np.concatenate(bags)).reshape(N_BAGS, size, -1)[pairs.T]
        closest = np.linalg.norm(first[:, :, None] - second[:, None], axis=3).min(axis=(1, 2))
        scores[name] = 100 * pair_roc_auc(closest, similar)
    return scores


def over_seeds(experiment: Any, split: Split) -> list[dict[str, float]]:
    return [experiment(split, Random(seed)) for seed in SEEDS]


def main() -> None:
    options = arguments(__doc__).parse_args()
    warnings.simplefilter("once")
    print_machine()
    for experiment in (semi_supervised, multi_task, multi_instance):
        rows = []
        for name in SETS:
            path = options.out / "new-settings" / f"{experiment.__name__}-{name}.json"
            runs = remembered(
                path, functools.partial(over_seeds, experiment, first_split(options.data, name))
            )
            table = np.array([list(run.values()) for run in runs])
            errors = table.std(axis=0, ddof=1) / np.sqrt(len(runs))
            rows.append([name, *map("{:.1f} ± {:.1f}".format, table.mean(axis=0), errors)])
        print_table(f"{experiment.__name__}: {experiment.__doc__}", ["Data", *runs[0]], rows)


if __name__ == "__main__":
    main()
