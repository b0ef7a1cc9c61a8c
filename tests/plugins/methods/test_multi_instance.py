import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

from cases import reference_doublets, small_wine
from kcml_framework import Metric
from kcml_plugins.methods import DoubletSVM, MultiInstanceMetric


def make_bags(seed):
    """Bags of rows from 40 classes, which differ in two columns of six."""
    random = np.random.RandomState(seed)
    centres = np.column_stack([*np.divmod(np.arange(40), 8), np.zeros((40, 4))])
    labels = [random.choice(40, random.randint(2, 5), replace=False) for _ in range(120)]
    noise = np.array([0.05, 0.05, 1, 1, 1, 1])
    bags = [centres[own] + noise * random.randn(len(own), 6) for own in labels]
    pairs = np.array([random.choice(120, 2, replace=False) for _ in range(600)])
    return bags, pairs, np.array([np.isin(labels[a], labels[b]).any() for a, b in pairs]), labels


def test_bags_of_one_row_give_doublet_svm():
    X, pairs = small_wine()[0], reference_doublets()
    bagged = MultiInstanceMetric(tol=1e-9).fit(X[:, None], pairs.indices, pairs.similar)
    plain = DoubletSVM(tol=1e-9).fit_constraints(X, pairs)
    assert bagged.solution_.objective == pytest.approx(plain.solution_.objective, rel=1e-8)
    np.testing.assert_allclose(
        bagged.get_mahalanobis_matrix(), plain.get_mahalanobis_matrix(), atol=1e-4
    )


def test_it_finds_the_matching_rows_and_says_that_it_is_not_convex(tmp_path):
    bags, pairs, similar, labels = make_bags(0)
    fitted = MultiInstanceMetric(C=100).fit(bags, pairs, similar)
    matches = zip(pairs[similar], fitted.matches_[similar], strict=True)
    assert np.mean([labels[a][i] == labels[b][j] for (a, b), (i, j) in matches]) > 0.95
    assert (fitted.solution_.convex, fitted.solution_.gap) == (False, None)
    bags, pairs, similar, _ = make_bags(1)
    assert np.mean((fitted.predict(bags, pairs) == 1) == similar) > 0.95
    fitted.metric_.save(tmp_path / "model.npz")
    mapped = list(map(Metric.load(tmp_path / "model.npz").transform, bags))
    closest = [cdist(mapped[a], mapped[b]).min() for a, b in pairs]
    np.testing.assert_allclose(fitted.bag_distance(bags, pairs), closest)


def test_too_few_rounds_warn():
    with pytest.warns(ConvergenceWarning, match="Raise max_rounds"):
        fitted = MultiInstanceMetric(max_rounds=1).fit(*make_bags(0)[:3])
    assert not fitted.solution_.converged


@pytest.mark.parametrize(
    ("bags", "pairs", "similar", "message"),
    [
        ([], [[0, 1]], [1], "no bags"),
        ([[[1.0]], np.zeros((0, 1))], [[0, 1]], [1], "In bag 1"),
        ([[[1.0]], [[np.nan]]], [[0, 1]], [1], "In bag 1.*NaN"),
        ([[[1.0]], [[1.0, 2.0]]], [[0, 1]], [1], "In bag 1.*2 features"),
        ([[[1.0]], [[2.0]]], [[0, 2]], [1], "bag numbers from 0 to 1"),
        ([[[1.0]], [[2.0]]], [[0, 1]], [0], "Pair labels"),
        ([[[1.0]], [[2.0]]], [[0, 1]], [1], "one class"),
    ],
)
def test_bad_input_is_refused(bags, pairs, similar, message):
    with pytest.raises(ValueError, match=message):
        MultiInstanceMetric().fit(bags, pairs, similar)
