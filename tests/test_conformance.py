"""Every registered part passes the plugin checks, and each check catches the fault it is for."""

import itertools
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

from kcml_framework import Miner, Regularizer, Triplets, registered
from kcml_framework.extend import Answer, Box, Quadratic
from kcml_framework.registry import KINDS
from kcml_framework.testing import check_loss, check_part, check_regularizer
from kcml_plugins.bounds import AdaptiveBounds, PercentileBounds
from kcml_plugins.losses import HuberHinge, Logistic, NeighborError, Softmax, SquaredHinge
from kcml_plugins.miners import Impostors, NearestTriplets, RandomDoublets
from kcml_plugins.miners.impostors import ImpostorTriplets
from kcml_plugins.regularizers import L21, Frobenius, LogDet, Pull, Trace
from kcml_plugins.solvers import Cvxpy

REGISTERED = [
    pytest.param(
        entry.part(),
        id=f"{kind}-{name}",
        marks=[pytest.mark.extras] if name.startswith("approximate_") else [],
    )
    for kind in KINDS
    for name, entry in registered(kind).items()
]
CONFIGURED = [
    HuberHinge(delta=2.0),
    NeighborError(floor=0.05),
    Frobenius(weight=3.0, prior="identity") + Pull(weight=0.1),
    LogDet(weight=0.5, prior="covariance"),
    L21(weight=0.3) + Trace(),
    AdaptiveBounds(),
    PercentileBounds(),
]


@pytest.mark.parametrize("part", REGISTERED + CONFIGURED, ids=repr)
@pytest.mark.sampled
def test_the_part_conforms_and_is_left_unchanged(part):
    before = set(vars(part))
    check_part(part)
    assert set(vars(part)) == before


def broken(monkeypatch, part, method, spoil):
    """Return the part, with ``spoil`` applied to what one method of its class returns."""
    original = getattr(type(part), method)
    monkeypatch.setattr(type(part), method, lambda *given: spoil(original(*given)))
    return part


def reversed_triplets(triplets):
    return Triplets(triplets.indices[:, [0, 2, 1]])


FAULTS = [
    (Logistic(), "value", np.negative, "not convex"),
    (Logistic(), "value", np.sum, "must return shape"),
    (Logistic(), "derivative", lambda slopes: slopes * np.nan, "NaN"),
    (Logistic(), "derivative", lambda slopes: 1.01 * slopes, "finite differences"),
    (Logistic(), "conjugate", lambda values: values + 0.01, "Fenchel"),
    (Logistic(), "expression", lambda expression: 2 * expression, "expression disagrees"),
    (Logistic(), "expression", lambda expression: -expression, "cannot see"),
    (Logistic(), "refusal", lambda _: "never", "refuses triplets"),
    (SquaredHinge(), "conjugate", lambda values: np.where(np.isinf(values), 0, values), "Fenchel"),
    (SquaredHinge(), "prox", lambda scores: scores + 0.01, "prox is not"),
    (SquaredHinge(), "box", lambda box: Box(box.upper, 1.0), "box disagrees"),
    (Softmax(), "value", np.negative, "evaluate disagrees"),
    (Softmax(), "evaluate", lambda pair: (-pair[0], -pair[1]), "not convex"),
    (Softmax(), "evaluate", lambda pair: (pair[0], 1.01 * pair[1]), "finite differences"),
    (Softmax(), "evaluate", lambda pair: (pair[0] - pair[0].mean(), pair[1]), "other lists"),
    (Softmax(), "conjugate", lambda values: values - 0.01, "Fenchel"),
    (Softmax(), "conjugate", lambda values: np.where(np.isinf(values), 0, values), "Fenchel"),
    (Softmax(), "expression", lambda expression: 2 * expression, "expression disagrees"),
    (NeighborError(), "evaluate", lambda pair: (pair[0], -pair[1]), "finite differences"),
    (L21(), "value", np.negative, "not convex"),
    (L21(), "prox", lambda Z: 0.99 * Z, "prox is not"),
    (L21(), "dual_bound", lambda _: (1.0, 0.0), "Fenchel"),
    (L21(), "dual_bound", lambda _: (2.0, 0.0), r"outside \[0, 1\]"),
    (L21(), "expression", cp.square, "expression disagrees"),
    (L21(), "bind", lambda _: None, "bind returned None"),
    (LogDet(), "gradient", lambda gradient: 1.01 * gradient, "finite differences"),
    (LogDet(), "dual_bound", lambda bound: (bound[0], bound[1] - 0.01), "Fenchel"),
    (NearestTriplets(), "mine", reversed_triplets, "contradict the labels"),
    (NearestTriplets(), "mine", lambda mined: mined.indices, "not constraints"),
    (NearestTriplets(), "mine", lambda mined: mined[:0], "no constraints"),
    (NearestTriplets(), "mine", lambda mined: Triplets(mined.indices + 1), "does not have"),
    (NearestTriplets(), "mine", lambda mined: Triplets(mined.indices[:, [0, 0, 2]]), "itself"),
    (Cvxpy(), "solve", lambda answer: replace(answer, M=2 * answer.M), "missed the optimum"),
    (Cvxpy(), "solve", lambda answer: replace(answer, M=-answer.M), "not PSD"),
    (Cvxpy(), "solve", lambda answer: replace(answer, M=np.triu(answer.M)), "not symmetric"),
    (Cvxpy(), "solve", lambda answer: Answer(answer.M), "must have the shapes"),
    (Cvxpy(), "solve", lambda answer: answer.M, "must return an Answer"),
    (Cvxpy(), "refusal", lambda _: "never", "refuses every problem"),
    (Cvxpy(), "refusal", lambda _: False, "a reason or None"),
]


@pytest.mark.parametrize(("part", "method", "spoil", "message"), FAULTS)
def test_a_wrong_method_is_caught_and_the_part_named(monkeypatch, part, method, spoil, message):
    if isinstance(part, Cvxpy):
        # The reference optima come from this class, and must be found before it is broken.
        check_part(part)
    with pytest.raises(AssertionError, match=f"{type(part).__name__}.*{message}"):
        check_part(broken(monkeypatch, part, method, spoil))


class WrongQuadratic(L21):
    def quadratic(self, n_features):
        return Quadratic(1.0, np.eye(n_features), np.eye(n_features))


class OnlyValue(Regularizer):
    def value(self, M):
        return np.trace(M)


class InPlace(Logistic):
    def value(self, scores, targets):
        scores -= targets
        return np.logaddexp(0.0, -scores)


class Unseeded(Miner):
    seeds = itertools.count()

    def mine(self, X, y, random):
        return RandomDoublets().mine(X, y, np.random.RandomState(next(self.seeds)))


class HalfFound(ImpostorTriplets):
    def find(self, X, M, margin, size, seed):
        return super().find(X, M, margin, size, seed)[:: 1 if np.isinf(margin) else 2]


class HalfFinder(Impostors):
    def mine(self, X, y, random):
        return HalfFound(super().mine(X, y, random).targets, y)


class Converting(HuberHinge):
    def __init__(self, delta=0.5):
        self.delta = delta / 2


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (WrongQuadratic(), "quadratic disagrees"),
        (OnlyValue(), "a gradient or a prox"),
        (InPlace(), "changed its arguments"),
        (Unseeded(), "same seed"),
        (HalfFinder(), "find missed"),
        (Converting(), "survive clone"),
        (AdaptiveBounds(shrink=lambda distances: distances / 2), "survive pickle"),
    ],
)
def test_a_wrong_part_is_caught_and_named(part, message):
    with pytest.raises(AssertionError, match=f"{type(part).__name__}.*{message}"):
        check_part(part)


def test_a_class_or_a_part_of_another_kind_is_refused():
    with pytest.raises(AssertionError, match="not a Loss object"):
        check_loss(Logistic)
    with pytest.raises(AssertionError, match="not a Regularizer object"):
        check_regularizer(Logistic())


class SmallestEigenvalues(Regularizer):
    convex = False

    def __init__(self, count=1):
        self.count = count

    def value(self, M):
        return float(np.linalg.eigvalsh(M)[: self.count].sum())

    def gradient(self, M):
        vectors = np.linalg.eigh(M)[1][:, : self.count]
        return vectors @ vectors.T


@pytest.mark.parametrize("count", [1, 2])
def test_a_penalty_with_a_kink_at_equal_eigenvalues_is_accepted(count):
    check_regularizer(SmallestEigenvalues(count))
