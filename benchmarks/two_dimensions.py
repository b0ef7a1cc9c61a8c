"""3-NN error in two dimensions, learned from 500 rows and tested on the others.

python benchmarks/two_dimensions.py DATA
"""

import functools
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.preprocessing import scale

from data import read, standard_error
from kcml_framework import knn_error
from kcml_framework.extend import Indices, Matrix
from kcml_plugins.methods import LMNN, NCA, TripletSVM
from reporting import arguments, print_machine, print_table, remembered

SEEDS = 3
MODELS = {
    "PCA": PCA,
    "scikit-learn's NCA": NeighborhoodComponentsAnalysis,
    "NCA": NCA,
    "LMNN": LMNN,
    "TripletSVM": TripletSVM,
}


def errors(model: Any, X: Matrix, y: Indices) -> list[float]:
    found = []
    for seed in range(SEEDS):
        train, test = train_test_split(
            np.arange(len(y)), train_size=500, stratify=y, random_state=seed
        )
        mapped = model(n_components=2).fit(X[train], y[train]).transform(X)
        found.append(100 * knn_error(mapped[train], y[train], mapped[test], y[test], 3))
    return found


def main() -> None:
    options = arguments(__doc__).parse_args()
    digits, (X, y, _) = load_digits(), read(options.data, "satellite")
    sets = {"digits": (digits.data / 16, digits.target), "satellite": (scale(X.astype(float)), y)}

    def cell(name: str, label: str) -> str:
        path = options.out / "two_dimensions" / f"{name}-{label}.json"
        found = remembered(path, functools.partial(errors, MODELS[label], *sets[name]))
        return f"{np.mean(found):.1f} ± {standard_error(found, 0):.1f}"

    print_machine()
    rows = ([name, *(cell(name, label) for label in MODELS)] for name in sets)
    print_table("3-NN error in % in two dimensions", ["Data", *MODELS], rows)


if __name__ == "__main__":
    main()
