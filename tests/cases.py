"""Data and problems that several test files share."""

import json
import os
from pathlib import Path

import numpy as np
from sklearn.datasets import load_wine

from kcml_framework import Doublets, MetricLearner, Triplets, registered
from kcml_framework.extend import PairLists
from kcml_framework.registry import resolve
from kcml_plugins import methods

DATA = Path(__file__).parent / "data"
REFERENCE = json.loads((DATA / "optima.json").read_text())
#: The registered methods, and those that learn from classes; the instances of the model, and those
#: of them that take pairs or triplets as they are, and not as an anchor's lists.
EVERY_METHOD = {name: entry.part for name, entry in registered("method").items()}
del EVERY_METHOD["search_adapter"]  # Its fit takes queries and documents.
METHODS = {name: part for name, part in EVERY_METHOD.items() if "classes" in part().takes()}
ALL_RECIPES = {name: part for name, part in EVERY_METHOD.items() if hasattr(part, "recipe")}
#: Those of them that learn a Mahalanobis distance, and not a cosine.
MAHALANOBIS = {name: part for name, part in ALL_RECIPES.items() if not part().normalize}
RECIPES = {
    name: part
    for name, part in ALL_RECIPES.items()
    if getattr(resolve("loss", part().recipe().loss), "lists", PairLists) is PairLists
}


def blobs():
    """Three classes of ten rows, apart in the first of four columns."""
    y = np.repeat([0, 1, 2], 10)
    X = np.random.RandomState(0).randn(30, 4)
    X[:, 0] += 3 * y
    return X, y


def small_wine():
    X, y = load_wine(return_X_y=True)
    X, y = X[::3, :5], y[::3]
    return (X - X.mean(0)) / X.std(0), y


def reference_doublets(bounds=None):
    return Doublets(REFERENCE["pairs"], REFERENCE["similar"], bounds and REFERENCE[bounds])


def reference_triplets():
    return Triplets(REFERENCE["triplets"])


def fit_reference(name, **settings):
    """Fit one of the twelve formulations whose optimum is on record."""
    X, y = small_wine()
    settings = {"scale": None, "C": 1, **settings}
    if name == "lmnn":
        return methods.LMNN(**settings).fit(X, y)
    if "+" in name:
        return MetricLearner(*name.split("+"), **settings).fit_constraints(X, reference_triplets())
    if name in ("triplet_svm", "frobmetric"):
        return METHODS[name](**settings).fit_constraints(X, reference_triplets())
    bounds = f"{name}_bounds" if name in ("seaml", "itml") else None
    return METHODS[name](**settings).fit_constraints(X, reference_doublets(bounds))


def all_distances(X, M=None):
    """Squared distances of all rows, by brute force."""
    differences = X[:, None] - X[None]
    mapped = differences if M is None else differences @ M
    return (mapped * differences).sum(axis=2)


def search(count, seed=0, size=12):
    """Queries and documents that agree in half of their columns; the rest is offset noise."""
    random, half = np.random.RandomState(seed), size // 2
    shared = random.randn(count, half)
    return tuple(
        np.hstack([shared + 0.15 * random.randn(count, half), 1 + 1.5 * random.randn(count, half)])
        for _ in range(2)
    )


#: The PyTorch device of the tests that need one.
DEVICE = os.environ.get("KCML_TEST_DEVICE", "cpu")
