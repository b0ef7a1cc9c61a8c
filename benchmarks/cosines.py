"""SupCon and MultiSimilarity at their defaults, beside plain cosine and a PyTorch layer.

    python benchmarks/cosines.py DATA [--parts scores unseen times]

It needs PyTorch.
"""

import argparse
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.preprocessing import Normalizer

from data import Split, first_split
from kcml_framework import knn_error, map_at_r
from kcml_framework.extend import Indices, Matrix
from kcml_framework.support.arrays import unit_rows
from kcml_plugins.methods import MultiSimilarity, SupCon, TripletSVM
from measuring import timed
from reporting import arguments, print_table, remembered, run_parts

SETS = ("banking77", "usps", "letter", "satellite", "mnist", "segmentation")
N_SEEN, DRAWS = 57, 3
#: The methods are timed in turn this many times, and the best of each counts.
REPEATS = 3


class Layer:
    """A linear map of centred rows: SupCon's objective, by 150 Adam steps on batches of 1,024."""

    STEPS, BATCH, RATE, C = 150, 1024, 0.003, 0.03

    def fit(self, X: Matrix, y: Indices) -> Self:
        import torch
        from torch.nn.functional import normalize

        self.centre, temperature = X.mean(axis=0), SupCon().temperature
        rows, labels = torch.tensor(X - self.centre, dtype=torch.float32), torch.tensor(y)
        identity, own = torch.eye(X.shape[1]), torch.eye(self.BATCH, dtype=torch.bool)
        L, random = identity.clone().requires_grad_(), torch.Generator().manual_seed(0)
        optimiser = torch.optim.Adam([L], self.RATE)
        for _ in range(self.STEPS):
            batch = torch.randperm(len(X), generator=random)[: self.BATCH]
            mapped = normalize(rows[batch] @ L.T)
            logs = (mapped @ mapped.T / temperature).masked_fill(own, -1e9).log_softmax(1)
            mates = (labels[batch, None] == labels[batch]) & ~own
            loss = -((logs * mates).sum(1) / mates.sum(1).clamp(min=1)).mean()
            optimiser.zero_grad()
            (loss + (L - identity).square().sum() / (2 * self.C * len(X))).backward()
            optimiser.step()
        self.L = L.detach().numpy()
        return self

    def transform(self, X: Matrix) -> Matrix:
        return unit_rows((X - self.centre) @ self.L.T)


METHODS: dict[str, Callable[[], Any]] = {
    "Plain cosine": Normalizer,
    "`TripletSVM(normalize=True)`": functools.partial(TripletSVM, normalize=True),
    "`SupCon()`": SupCon,
    "`MultiSimilarity()`": MultiSimilarity,
}


def load(folder: Path, name: str) -> Split:
    """Return the official split or the first fold. Embeddings are in float32."""
    X, y, X_test, y_test = first_split(folder, name)
    dtype = np.float32 if name == "banking77" else np.float64
    return Split(X.astype(dtype), y, X_test.astype(dtype), y_test)


def scores(model: Any, data: Split) -> list[float]:
    """Return the fitted model's 1-NN error, and its MAP@R among the test rows, in %."""
    rows, tested = model.transform(data.X), model.transform(data.X_test)
    return [100 * knn_error(rows, data.y, tested, data.y_test), 100 * map_at_r(tested, data.y_test)]


def fitted_scores(make: Callable[[], Any], data: Split) -> list[float]:
    return scores(make().fit(data.X, data.y), data)


def print_scores(options: argparse.Namespace) -> None:
    rows = [[title] for title in METHODS]
    for name in SETS:
        data = load(options.data, name)
        for number, make in enumerate(METHODS.values()):
            path = options.out / "cosines" / f"{name}-{number}.json"
            error, precision = remembered(path, functools.partial(fitted_scores, make, data))
            rows[number].append(f"{error:.2f} / {precision:.1f}")
    print_table("1-NN error / MAP@R, in %", ["", *SETS], rows)


def unseen_scores(make: Callable[[], Any], data: Split) -> list[float]:
    """Learn from some classes' training rows, and score the other classes' test rows."""
    found = []
    for seed in range(DRAWS):
        seen = np.random.RandomState(seed).permutation(data.y.max() + 1)[:N_SEEN]
        train, test = np.isin(data.y, seen), ~np.isin(data.y_test, seen)
        mapped = make().fit(data.X[train], data.y[train]).transform(data.X_test[test])
        found.append(100 * map_at_r(mapped, data.y_test[test]))
    return found


def print_unseen(options: argparse.Namespace) -> None:
    rows, data = [], load(options.data, "banking77")
    for number, (title, make) in enumerate(METHODS.items()):
        path = options.out / "cosines" / f"unseen-{number}.json"
        found = remembered(path, functools.partial(unseen_scores, make, data))
        rows.append([title, *(f"{each:.1f}" for each in (*found, np.mean(found)))])
    header = ["", *(f"Draw {seed + 1}" for seed in range(DRAWS)), "Mean"]
    print_table(f"MAP@R in % on the intents outside {N_SEEN} that were learned from", header, rows)


def print_times(options: argparse.Namespace) -> None:
    data = load(options.data, "banking77")
    models = {
        "`SupCon()`": SupCon(),
        "`MultiSimilarity()`": MultiSimilarity(),
        "The layer": Layer(),
    }
    fits = [functools.partial(model.fit, data.X, data.y) for model in models.values()]
    seconds = np.min([[timed(fit)[0] for fit in fits] for _ in range(REPEATS)], axis=0)
    rows = [
        [title, "{:.2f} / {:.1f}".format(*scores(model, data)), f"{best:.1f}"]
        for (title, model), best in zip(models.items(), seconds, strict=True)
    ]
    print_table("One fit on banking77", ["", "1-NN error / MAP@R", "Seconds"], rows)


def main() -> None:
    parts = {"scores": print_scores, "unseen": print_unseen, "times": print_times}
    run_parts(arguments(__doc__), parts)


if __name__ == "__main__":
    main()
