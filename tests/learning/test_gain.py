"""A fit is no worse than its start, or says so; and little supervision moves it little."""

import re
import warnings

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.metrics import roc_auc_score

from cases import all_distances
from kcml_framework import (
    Doublets,
    MetricLearnerCV,
    NoGainWarning,
    PairClassifier,
    QuadrupletClassifier,
    TripletClassifier,
    Triplets,
    knn_error,
    pair_roc_auc,
)
from kcml_framework.extend import ClosedForm
from kcml_framework.supervision.classes import Classes, draw_pairs
from kcml_framework.support.arrays import unit_rows
from kcml_plugins.methods import ITML, LDML, LMNN, MCML, MMC, DoubletSVM, PriorSVM, TripletSVM

pytestmark = pytest.mark.filterwarnings(
    "error::kcml_framework.NoGainWarning", "ignore::kcml_framework.SmallClassWarning"
)

RANDOM = np.random.RandomState(0)
y = np.arange(200) % 2
X = RANDOM.randn(200, 3) + np.outer(y, [5, 0, 0])


class Blind(ClosedForm):
    """Drops the one column that matters."""

    kinds = ("classes", "constraints")

    def takes(self):
        return self.kinds

    def factor(self, task):
        return np.eye(3)[1:]


def leave_one_out(rows, labels):
    distances = all_distances(rows) + np.diag(np.full(len(rows), np.inf))
    return np.mean(labels[distances.argmin(axis=1)] == labels)


def test_the_warning_gives_both_figures_and_a_remedy_that_works():
    with pytest.warns(NoGainWarning, match=r"MetricLearnerCV\(\)") as caught:
        Blind(scale="global").fit(X, y)
    figures = [float(each) for each in re.findall(r"\d\.\d{3}", str(caught[0].message))]
    assert figures == pytest.approx([leave_one_out(X[:, 1:], y), leave_one_out(X, y)], abs=1e-3)
    assert caught[0].filename == __file__
    tuned = MetricLearnerCV([Blind()]).fit(X, y)
    assert leave_one_out(tuned.transform(X), y) > 0.97


def test_targets_and_constraints_are_checked_too():
    learner = Blind()
    with pytest.warns(NoGainWarning, match="agreement.*fit_constraints"):
        learner.fit_constraints(X, Triplets(np.arange(190)[:, None] + [0, 2, 1]))
    learner.kinds = ("target",)
    with pytest.warns(NoGainWarning, match='R².*scoring="r2"'):
        learner.fit(X, X[:, 0] + 0.1)


def test_a_method_that_collapses_classes_of_several_clusters_warns():
    corners = RANDOM.randint(4, size=(300, 2))
    rows, labels = corners + 0.1 * RANDOM.randn(300, 2), corners.sum(axis=1) % 2
    rows = np.column_stack([rows, 0.1 * RANDOM.randn(300) + 0.15 * labels])
    with pytest.warns(NoGainWarning, match="worse than none"):
        MCML(scale="global").fit(rows, labels)


@pytest.mark.filterwarnings("ignore:The constraints are separable")
def test_a_fit_that_gains_is_silent(method):
    if method.__name__ in ("MMC", "Covariance"):
        pytest.skip("It gains nothing on these rows.")
    rows, labels = load_wine(return_X_y=True)
    assert leave_one_out(method().fit(rows, labels).transform(rows), labels) > 0.93


def test_few_columns_are_judged_against_as_many_principal_ones():
    labels = np.arange(240) % 6
    rows = 4 * np.eye(6)[labels] + RANDOM.randn(240, 6) / 2
    mapped = TripletSVM(n_components=1).fit_transform(rows, labels)
    assert leave_one_out(mapped, labels) < leave_one_out(rows, labels) - 0.1


@pytest.mark.parametrize("width", [3, 60])
@pytest.mark.parametrize("settings", [{}, {"structure": "diagonal"}, {"n_components": 2}], ids=str)
@pytest.mark.parametrize("learner", [TripletSVM, LMNN])
def test_a_fit_that_ends_at_zero_keeps_the_starting_metric(learner, settings, width):
    # Each row's one classmate is its mirror image, farther than any other row.
    half = np.random.RandomState(0).randn(24, 3) @ np.eye(3, width)
    rows, labels = np.vstack([half, -half]), np.arange(48) % 24
    with pytest.warns(NoGainWarning, match="M = 0.*starting distance is kept"):
        mapped = learner(scale="global", **settings).fit_transform(rows, labels)
    if "n_components" in settings:
        rows = rows @ np.linalg.svd(rows)[2][:2].T
    ours, plain = all_distances(mapped), all_distances(rows)
    np.testing.assert_allclose(ours / ours.max(), plain / plain.max(), atol=1e-9)


def copies(count, seed):
    random = np.random.RandomState(seed)
    rows = unit_rows(random.randn(count, 128))
    return rows, unit_rows(rows + 0.1 * random.randn(count, 128))


def top_1(model):
    (gallery, queries), names = copies(300, 1), np.arange(300)
    return 1 - knn_error(model.transform(gallery), names, model.transform(queries), names)


def test_fifty_vectors_do_not_cost_the_other_directions():
    (rows, near), anchors = copies(50, 0), np.arange(50).repeat(5)
    far = near[(anchors + np.tile(np.arange(1, 6), 50)) % 50]
    triplets = np.stack([rows[anchors], near[anchors], far], axis=1)
    pairs = np.concatenate([triplets[::5, :2], triplets[:, ::2]])
    assert top_1(TripletClassifier().fit(triplets)) == 1
    assert top_1(QuadrupletClassifier().fit(triplets[:, [0, 1, 0, 2]])) == 1
    assert top_1(PairClassifier().fit(pairs, np.arange(300) < 50)) == 1
    with pytest.warns(NoGainWarning, match="without most directions.*PriorSVM"):
        assert top_1(TripletClassifier("triplet_svm").fit(triplets)) < 0.95


def people(count, seed):
    """Two views of each person, who differ in three columns; three more are noise."""
    random = np.random.RandomState(seed)
    views = random.randn(count, 2, 6) * [0.2, 0.2, 0.2, 1, 1, 1]
    return views + random.randn(count, 1, 6) * [1, 1, 1, 0, 0, 0]


@pytest.mark.parametrize("learner", [None, "rca", "kissme", "doublet_svm"])
@pytest.mark.parametrize(("yes", "no"), [(1, -1), (True, False)])
def test_similar_pairs_alone_are_enough(learner, yes, no):
    model, same = PairClassifier(learner).fit(people(100, 0), [yes] * 100), people(300, 1)
    pairs = np.concatenate([same, np.stack([same[:, 0], same[::-1, 1]], axis=1)])
    truth, plain = np.repeat([yes, no], 300), np.linalg.norm(pairs[:, 0] - pairs[:, 1], axis=1)
    assert model.score(pairs, truth) > pair_roc_auc(plain, truth) + 0.1
    assert model.classes_.tolist() == [no, yes]
    assert np.mean(model.predict(pairs) == truth) > 0.85


def test_what_cannot_do_with_one_kind_of_pair_says_what_can():
    rows, links = people(20, 0).reshape(40, 6), np.arange(40).reshape(20, 2)
    with pytest.raises(ValueError, match="Similar pairs alone are enough for `PriorSVM`"):
        DoubletSVM().fit_constraints(rows, Doublets(links, np.ones(20)))
    assert PriorSVM().fit_constraints(rows, Doublets(links, np.ones(20))).metric_.decision
    for pairs, labels in ((rows[links], -np.ones(20)), (rows[links[:1]], [1])):
        with pytest.raises(ValueError, match="all of one class"):
            PairClassifier().fit(pairs, labels)


@pytest.mark.parametrize("learner", [ITML, LDML])
def test_a_catch_all_class_does_not_take_over_the_random_pairs(learner):
    random, tight = np.random.RandomState(0), np.arange(300) // 6
    centres, spreads = random.randn(50, 20) * (np.arange(20) < 10), np.repeat([0.3, 1.2], 10)
    rows, new = (centres[tight] + spreads * random.randn(300, 20) for _ in range(2))
    rows, labels = np.vstack([rows, 1.2 * random.randn(300, 20)]), np.append(tight, [50] * 300)
    similar = draw_pairs(labels, 4000, random).similar_pairs()
    assert np.mean(labels[similar] == 50) == pytest.approx(110 / (110 + 50 * 30), abs=0.02)
    fitted = learner().fit(rows, labels)
    learned = knn_error(fitted.transform(rows), labels, fitted.transform(new), tight)
    assert learned < knn_error(rows, labels, new, tight)


def test_a_metric_that_rightly_changes_every_neighbour_gets_no_warning():
    random = np.random.RandomState(0)
    y = random.randint(3, size=600)
    X = np.column_stack([y + 0.2 * random.randn(600), random.randn(600, 12)])
    with warnings.catch_warnings(action="error"):
        fitted = MMC().fit_constraints(X, draw_pairs(y, 600, random))
    assert Classes(y).rate(fitted.transform(X)).value > 0.95


def test_the_agreement_of_pairs_is_their_weighted_roc_auc():
    random = np.random.RandomState(0)
    distances, similar, weights = random.randint(9, size=99), random.rand(99) < 0.3, random.rand(99)
    pairs = Doublets(np.c_[:99, 1:100], similar, weights=weights)
    expected = roc_auc_score(similar, -distances, sample_weight=weights)
    assert pairs.agreement(distances[:, None] * 1.0) == pytest.approx(expected, abs=1e-12)
