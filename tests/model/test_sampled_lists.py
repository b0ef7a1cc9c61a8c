"""Long lists are sampled only for a loss that says, and can show, that this is right."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from cases import all_distances
from kcml_framework import ListLoss, Lists, MetricLearner, TooLargeError, Triplets, UnsupportedError
from kcml_framework.testing import check_loss
from kcml_plugins.losses import Softmax
from kcml_plugins.miners import ClassLists

y = np.arange(90) % 3
X = np.random.RandomState(0).randn(90, 4) + np.eye(3, 4)[y]


class Cooled(ListLoss):
    """A softmax at half the temperature, to which a count of c looks like c²."""

    def value(self, scores, targets):
        return logsumexp(2 * scores, axis=1) - 2 * (targets * scores).sum(axis=1)

    def derivative(self, scores, targets):
        return 2 * (softmax(2 * scores, axis=1) - targets)


class Boastful(Cooled):
    can_be_sampled = True


def test_any_other_loss_is_listed_whole():
    learner = MetricLearner("frobenius", Cooled(), ClassLists(12), scale=None).fit(X, y)
    M, others = learner.solution_.M, ~np.eye(len(y), dtype=bool)
    scores = -all_distances(X, M)[others].reshape(len(y), -1)
    mates = (y[:, None] == y)[others].reshape(len(y), -1)
    losses = Cooled().value(scores, mates / mates.sum(axis=1, keepdims=True))
    assert learner.solution_.objective == pytest.approx((M**2).sum() / 2 + losses.sum())
    assert not learner.solution_.sampled
    assert MetricLearner("frobenius", Softmax(), ClassLists(12)).fit(X, y).solution_.sampled


def test_it_is_refused_if_that_would_not_fit_in_memory():
    labels = np.arange(60_000) % 3
    rows = np.random.RandomState(0).randn(len(labels), 1)
    with pytest.raises(TooLargeError, match="can_be_sampled"):
        MetricLearner("frobenius", Cooled(), "class_lists", scale=None).fit(rows, labels)


@pytest.mark.parametrize(
    "given",
    [
        Lists([[0, 3, 1], [1, 4, 2]], [[1, 0]] * 2, counts=[[1, 5]] * 2),
        Triplets([[0, 3, 1], [0, 3, 2], [1, 4, 2]]),
        Triplets([[0, 3, 1], [1, 4, 2]], weights=[1, 2]),
    ],
)
def test_counts_are_refused_to_it(given):
    with pytest.raises(UnsupportedError, match="count other than 1"):
        MetricLearner("frobenius", Cooled()).fit_constraints(X, given)


def test_the_check_tries_the_claim():
    check_loss(Cooled())
    with pytest.raises(AssertionError, match="can_be_sampled"):
        check_loss(Boastful())
