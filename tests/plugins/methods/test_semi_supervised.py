import cvxpy as cp
import numpy as np
import pytest

from cases import all_distances, small_wine
from kcml_framework import Metric
from kcml_plugins.methods import FrobMetric, SemiSupervisedMetric
from kcml_plugins.miners import NearestTriplets

X, Y = small_wine()
KNOWN = np.arange(len(Y)) % 3 == 0
PARTLY = np.where(KNOWN, Y, -1)


def test_it_matches_the_problem_written_out_for_cvxpy():
    anchors, near, far = X[KNOWN][NearestTriplets().mine(X[KNOWN], Y[KNOWN], None).indices.T]
    edges = (X[:, None] - X[np.argsort(all_distances(X), axis=1)[:, 1:6]]).reshape(-1, 5)
    # Not PSD=True, with which cvxpy 1.9.0 and earlier get sum_squares wrong.
    M = cp.Variable((5, 5))

    def distances(z):
        return cp.sum(cp.multiply(z @ M, z), axis=1)

    loss = cp.sum(cp.pos(1 + distances(anchors - near) - distances(anchors - far)))
    graph = 0.1 * len(anchors) / len(edges) * cp.sum(distances(edges))
    objective = cp.Minimize(cp.sum_squares(M) / 2 + 2 * (graph + loss))
    optimum = cp.Problem(objective, [M >> 0]).solve("CLARABEL")
    solution = SemiSupervisedMetric(C=2.0, scale=None, tol=1e-7).fit(X, PARTLY).solution_
    assert solution.objective == pytest.approx(optimum, rel=1e-6)


def test_without_smoothness_the_unlabelled_rows_change_nothing():
    ours = SemiSupervisedMetric(smoothness=0, scale=None, tol=1e-9).fit(X, PARTLY)
    plain = FrobMetric(scale=None, tol=1e-9).fit(X[KNOWN], Y[KNOWN])
    np.testing.assert_allclose(ours.solution_.M, plain.solution_.M, atol=1e-4)


def test_text_labels_take_the_same_mark_and_the_metric_saves(tmp_path):
    names = [f"class {label}" if label >= 0 else -1 for label in PARTLY]
    SemiSupervisedMetric().fit(X, names).metric_.save(tmp_path / "model.npz")
    expected = SemiSupervisedMetric().fit(X, PARTLY).transform(X)
    np.testing.assert_array_equal(Metric.load(tmp_path / "model.npz").transform(X), expected)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.full(len(Y), -1), "Every label is -1"),
        (np.where(Y == 0, 0, -1), "one class"),
        (np.where(np.arange(len(Y)) == 9, np.nan, PARTLY), "row 9"),
        (PARTLY[1:], "lengths"),
    ],
)
def test_unusable_labels_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        SemiSupervisedMetric().fit(X, y)
