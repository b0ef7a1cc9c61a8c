"""Supervision that is scant or lopsided. Each case yields a learner's name, and its accuracy and
Euclidean distance's on new rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from kcml_framework import Euclidean, MetricLearnerCV, PairClassifier, TripletClassifier, knn_error
from kcml_framework.extend import Indices, Matrix
from kcml_framework.support.arrays import unit_rows
from kcml_plugins.methods import ITML, KLR, LDML, LMNN, PCML, DoubletSVM, FrobMetric, TripletSVM

Scores = Iterator[tuple[str, float, float]]


def accuracy(model: Any, X: Matrix, y: Indices, X_test: Matrix, y_test: Indices) -> float:
    mapped = (X, X_test) if model is None else map(model.transform, (X, X_test))
    train, test = mapped
    return 1 - knn_error(train, y, test, y_test)


def classes_of_two(random: np.random.RandomState) -> Scores:
    """24 classes of two in 10 dimensions, whose members are no nearer than other rows."""
    y = np.arange(48) // 2
    X, new = random.randn(48, 10), (random.randn(48, 10), y, random.randn(480, 10), y.repeat(10))
    learners = {type(each()).__name__: each() for each in (TripletSVM, DoubletSVM, LMNN, PCML, KLR)}
    learners |= {"FrobMetric": FrobMetric(), "MetricLearnerCV": MetricLearnerCV()}
    for name, learner in (learners | {"map_at_r": MetricLearnerCV(scoring="map_at_r")}).items():
        yield name, accuracy(learner.fit(X, y), *new), accuracy(None, *new)


def noisy_copies(random: np.random.RandomState, count: int) -> tuple[Matrix, Matrix]:
    X = unit_rows(random.randn(count, 128))
    return X, unit_rows(X + 0.1 * random.randn(count, 128))


def few_tuples(random: np.random.RandomState) -> Scores:
    """50 unit vectors in 128 dimensions, each with a noisy copy; top-1 among 1,000 new ones."""
    (X, copies), (gallery, queries) = noisy_copies(random, 50), noisy_copies(random, 1000)
    rows, names = np.arange(50).repeat(5), np.arange(1000)
    others = (rows + random.randint(1, 50, len(rows))) % 50
    triplets = np.stack([X[rows], copies[rows], copies[others]], axis=1)
    learners = {
        "TripletClassifier, five negatives each": TripletClassifier().fit(triplets),
        "PairClassifier, similar pairs alone": PairClassifier().fit(triplets[::5, :2], np.ones(50)),
    }
    for name, learner in learners.items():
        yield name, *(accuracy(each, gallery, names, queries, names) for each in (learner, None))


def catch_all(random: np.random.RandomState) -> Scores:
    """300 scattered rows of one class beside 50 classes of six; new rows of the 50 are named.

    The classes are tight in 10 of 20 dimensions.
    """
    centres, spreads = random.randn(50, 20) * (np.arange(20) < 10), np.repeat([0.3, 1.2], 10)
    y = np.arange(300) // 6
    X, X_test = (centres[y] + spreads * random.randn(300, 20) for _ in range(2))
    X, labels = np.vstack([X, 1.2 * random.randn(300, 20)]), np.append(y, np.full(300, 50))
    for learner in (ITML(), LDML()):
        fitted = learner.fit(X, labels), Euclidean().fit(X, labels)
        yield type(learner).__name__, *(accuracy(each, X, labels, X_test, y) for each in fitted)


CASES = {"Classes of two": classes_of_two, "Fifty vectors": few_tuples, "Catch-all": catch_all}
