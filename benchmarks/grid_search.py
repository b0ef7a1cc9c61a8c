"""MetricLearnerCV beside GridSearchCV, over five values of C on the same three folds.

python benchmarks/grid_search.py DATA
"""

import time
import warnings
from typing import Any

from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline

from data import Split, first_split, standard_error
from kcml_framework import MetricLearnerCV
from kcml_plugins.methods import LMNN, TripletSVM
from reporting import arguments, print_machine, print_table

SETS, CS, K = ("segmentation", "satellite"), [0.01, 0.1, 1.0, 10.0, 100.0], 3
FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)


def timed(search: Any, split: Split) -> tuple[float, float]:
    started = time.perf_counter()
    search.fit(split.X, split.y)
    return time.perf_counter() - started, 1 - search.score(split.X_test, split.y_test)


def row(name: str, learner: Any, split: Split) -> list[str]:
    learner.fit(split.X[::10], split.y[::10])
    ours = MetricLearnerCV([learner], param_grid={"C": CS}, keep_start=False, ks=[K], cv=FOLDS)
    pipeline = Pipeline([("metric", learner), ("knn", KNeighborsClassifier(K))])
    peer = GridSearchCV(pipeline, {"metric__C": CS}, cv=FOLDS)
    (seconds, error), (peer_seconds, peer_error) = timed(ours, split), timed(peer, split)
    spread = standard_error([error], len(split.y_test))
    errors = f"{100 * error:.2f} ± {100 * spread:.2f}", f"{100 * peer_error:.2f}"
    return [name, type(learner).__name__, f"{peer_seconds / seconds:.1f}", *errors]


if __name__ == "__main__":
    folder = arguments(__doc__).parse_args().data
    warnings.simplefilter("ignore")
    print_machine()
    print_table(
        "Tuning and refitting, with 3-NN test errors in %",
        ["Data", "Learner", "Times as fast", "Error", "GridSearchCV's"],
        (
            row(name, each, first_split(folder, name))
            for name in SETS
            for each in (TripletSVM(), LMNN())
        ),
    )
