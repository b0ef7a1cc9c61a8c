"""How well k-means finds the classes of new rows, after learning from 2,000 pairs of other rows.

python benchmarks/clusters.py DATA
"""

import functools
import warnings
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import train_test_split

from data import Split, first_split
from kcml_framework import Euclidean, NoGainWarning
from kcml_framework.supervision.classes import draw_pairs
from kcml_plugins.methods import ITML, KISSME, MMC, RCA, PriorSVM
from reporting import arguments, print_machine, print_table, remembered

#: The advice in the docs was settled on the first four sets, and confirmed on the others.
SETS = (
    *("segmentation", "cardiotocography", "usps", "banking77"),
    *("satellite", "letter", "semeion", "mnist"),
)
MODELS = (Euclidean, MMC, PriorSVM, RCA, KISSME, ITML)
N_PAIRS, MOST_ROWS, SEEDS = 2000, 8000, 3


def agreement(model: Any, split: Split) -> dict[str, Any]:
    """Return the adjusted Rand index for each seed, and whether any fit warned of no gain."""
    X, y = np.vstack([split.X, split.X_test]), np.append(split.y, split.y_test)
    indices, half = [], min(len(X), MOST_ROWS) // 2
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for seed in range(SEEDS):
            train, test = train_test_split(
                np.arange(len(y)), train_size=half, test_size=half, stratify=y, random_state=seed
            )
            pairs = draw_pairs(y[train], N_PAIRS, np.random.RandomState(seed))
            mapped = model().fit_constraints(X[train], pairs).transform(X[test])
            found = KMeans(y.max() + 1, n_init=3, random_state=seed).fit_predict(mapped)
            indices.append(adjusted_rand_score(y[test], found))
    return {"indices": indices, "warned": any(each.category is NoGainWarning for each in caught)}


def main() -> None:
    options = arguments(__doc__).parse_args()
    print_machine()
    rows, means = [], []
    for name in SETS:
        split, folder = first_split(options.data, name), options.out / "clusters"
        results = [
            remembered(
                folder / f"{name}-{model.__name__}.json", functools.partial(agreement, model, split)
            )
            for model in MODELS
        ]
        means.append([np.mean(each["indices"]) for each in results])
        marks = [" w" if each["warned"] else "" for each in results]
        rows.append([name, *map("{:.2f}{}".format, means[-1], marks)])
    rows.append(["mean", *(f"{mean:.2f}" for mean in np.mean(means, axis=0))])
    print_table("Adjusted Rand index", ["Data", *(model.__name__ for model in MODELS)], rows)


if __name__ == "__main__":
    main()
