"""Programs written for metric-learn's documented interface, with only the import changed."""

import inspect
import pickle
import re

import numpy as np
import pytest
from scipy.linalg import eigh
from sklearn.base import clone
from sklearn.datasets import load_iris, load_wine
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from cases import all_distances
from kcml_plugins import methods, metric_learn
from kcml_plugins.metric_learn import Constraints
from kcml_plugins.metric_learn.constraints import wrap_pairs
from kcml_plugins.metric_learn.exceptions import NonPSDError, PreprocessorError

pytestmark = pytest.mark.filterwarnings(
    "ignore::kcml_framework.NoGainWarning", "ignore:The labels give only"
)

X, y = load_iris(return_X_y=True)
ENDS = Constraints(y).positive_negative_pairs(100, random_state=0)
PAIRS, SIGNS = wrap_pairs(np.arange(150), ENDS)
TUPLES = {
    **dict.fromkeys(["ITML", "MMC", "SDML"], (PAIRS, SIGNS)),
    "LSML": (np.column_stack(ENDS),),
    "SCML": (Constraints(y).generate_knntriplets(X, 2, 2),),
}
_END = "verbose=False preprocessor=None random_state=None"
_SCML = f"n_basis=None gamma=0.005 max_iter=10000 output_iter=500 batch_size=10 {_END}"
_MMC = f"init=identity diagonal=False diagonal_c=1.0 {_END}"
_SDML = "balance_param=0.5 sparsity_param=0.01 prior=identity"
_OLD_N, _OLD_TOL = "num_constraints=deprecated", "convergence_threshold=deprecated"
SIGNATURES = {
    "Covariance": "preprocessor=None",
    "ITML": f"gamma=1.0 max_iter=1000 tol=0.001 prior=identity {_END} {_OLD_TOL}",
    "ITML_Supervised": "gamma=1.0 max_iter=1000 tol=0.001 n_constraints=None prior=identity "
    f"{_END} {_OLD_N} {_OLD_TOL}",
    "LMNN": "init=auto n_neighbors=3 min_iter=50 max_iter=1000 learn_rate=1e-07 regularization=0.5 "
    "convergence_tol=0.001 verbose=False preprocessor=None n_components=None random_state=None "
    "k=deprecated",
    "LSML": f"tol=0.001 max_iter=1000 prior=identity {_END}",
    "LSML_Supervised": "tol=0.001 max_iter=1000 prior=identity n_constraints=None weights=None "
    f"{_END} {_OLD_N}",
    "SDML": f"{_SDML} {_END}",
    "SDML_Supervised": f"{_SDML} n_constraints=None {_END} {_OLD_N}",
    "NCA": f"init=auto n_components=None max_iter=100 tol=None {_END}",
    "LFDA": "n_components=None k=None embedding_type=weighted preprocessor=None",
    "RCA": "n_components=None preprocessor=None",
    "RCA_Supervised": "n_components=None n_chunks=100 chunk_size=2 preprocessor=None "
    "random_state=None num_chunks=deprecated",
    "MLKR": f"n_components=None init=auto tol=None max_iter=1000 {_END}",
    "MMC": f"max_iter=100 max_proj=10000 tol=0.001 {_MMC} {_OLD_TOL}",
    "MMC_Supervised": f"max_iter=100 max_proj=10000 tol=1e-06 n_constraints=None {_MMC} {_OLD_N} "
    f"{_OLD_TOL}",
    "SCML": f"beta=1e-05 basis=triplet_diffs {_SCML}",
    "SCML_Supervised": f"k_genuine=3 k_impostor=10 beta=1e-05 basis=lda {_SCML}",
}
ON_ROWS = [name for name in SIGNATURES if name not in TUPLES]


def made(name, **settings):
    learner = getattr(metric_learn, name)(**settings)
    fixed = {"random_state": 0, "balance_param": 1e-4}
    return learner.set_params(**{key: fixed[key] for key in fixed if hasattr(learner, key)})


def arguments(name, points=X):
    first, *rest = TUPLES.get(name, (np.arange(150), y))
    return first if points is None else points[first], *rest


@pytest.mark.parametrize("name", SIGNATURES)
def test_the_arguments_have_the_same_order_and_defaults(name):
    given = inspect.signature(getattr(metric_learn, name)).parameters.values()
    assert " ".join(f"{each.name}={each.default}" for each in given) == SIGNATURES[name]
    assert all(each.kind == each.POSITIONAL_OR_KEYWORD for each in given)


@pytest.mark.parametrize("load", [load_iris, load_wine])
@pytest.mark.parametrize("name", SIGNATURES)
def test_the_defaults_fit_raw_data_or_give_a_setting_that_does(name, load):
    rows, labels = load(return_X_y=True)
    ends = Constraints(labels).positive_negative_pairs(100, random_state=0)
    given = {
        **dict.fromkeys(["ITML", "MMC", "SDML"], wrap_pairs(rows, ends)),
        "LSML": (rows[np.column_stack(ends)],),
        "SCML": (rows[Constraints(labels).generate_knntriplets(rows, 2, 2)],),
    }.get(name, (rows, labels))
    learner = getattr(metric_learn, name)()
    learner.set_params(**({"random_state": 0} if hasattr(learner, "random_state") else {}))
    if name.startswith("SDML"):
        with pytest.raises(RuntimeError, match=r"no minimum at `balance_param=0\.5") as caught:
            learner.fit(*given)
        learner.balance_param = float(
            re.findall(r"try `balance_param=(.*)`\.$", str(caught.value))[0]
        )
    assert learner.fit(*given).learner_.solution_.converged
    assert learner.components_.shape == (rows.shape[1],) * 2
    assert learner.n_features_in_ == rows.shape[1]
    assert learner.components_.any()


@pytest.mark.parametrize("name", SIGNATURES)
@pytest.mark.sampled
def test_every_use_follows_components_and_a_preprocessor_changes_nothing(name):
    with pytest.raises(NotFittedError):
        made(name).transform(X)
    learner = made(name).fit(*arguments(name))
    for preprocessor in (X, X.tolist(), X.__getitem__):
        indexed = clone(made(name, preprocessor=preprocessor)).fit(*arguments(name, None))
        np.testing.assert_array_equal(indexed.transform([3, 1]), learner.transform(X[[3, 1]]))
    np.testing.assert_array_equal(indexed.pair_distance(PAIRS), learner.pair_distance(X[PAIRS]))
    before = pickle.loads(pickle.dumps(learner.get_metric()))
    distance = np.sqrt(all_distances(X[:2], learner.get_mahalanobis_matrix())[0, 1])
    learner.components_ = np.array([[0, 2, 0, 0]])
    assert before(*X[:2]) == pytest.approx(distance)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(learner)).transform(X), 2 * X[:, 1:2])
    assert learner.get_metric()(X[0], X[1], squared=True) == pytest.approx(1.0)
    small = np.array([[[0, 1, 0, 0], [0, 4, 0, 0]]], np.uint8)
    with pytest.warns(FutureWarning):
        assert learner.score_pairs(small) == -learner.pair_score(small) == 6


@pytest.mark.parametrize("name", ON_ROWS)
@pytest.mark.sampled
def test_a_pipeline_is_tuned_from_labels(name):
    pipeline = make_pipeline(made(name), KNeighborsClassifier())
    grid = {"kneighborsclassifier__n_neighbors": [3], f"{name.lower()}__preprocessor": [None]}
    assert GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, y).best_score_ > 0.8


@pytest.mark.parametrize("name", TUPLES)
@pytest.mark.sampled
def test_tuples_are_tuned_and_predicted(name):
    given, learner = arguments(name, None), made(name, preprocessor=X)
    search = GridSearchCV(learner, {"random_state": [0, 1]}, cv=2, error_score="raise").fit(*given)
    assert search.best_score_ > 0.85
    assert np.mean(search.predict(given[0]) == (given[1:] or [1])[0]) > 0.85
    assert search.classes_.tolist() == [-1, 1]
    if len(given) == 2:
        assert cross_val_score(learner, *given, scoring="roc_auc", cv=2).min() > 0.85
    else:
        assert search.predict(0 * given[0][:1]).tolist() == [-1]


def test_thresholds():
    strict = {"strategy": "max_tpr", "min_rate": 1.0, "beta": 3}
    learner = metric_learn.ITML().fit(X[PAIRS], SIGNS, None, strict)
    assert (learner.predict(X[PAIRS])[SIGNS < 0] == -1).all()
    assert (
        learner.threshold_ < learner.calibrate_threshold(X[PAIRS], SIGNS, "max_tnr", 1).threshold_
    )
    assert (learner.predict(X[PAIRS])[SIGNS > 0] == 1).all()
    assert (learner.set_threshold(1e9).predict(X[PAIRS]) == 1).all()
    with pytest.raises(ValueError, match="strategy"):
        learner.fit(X[PAIRS], SIGNS, calibration_params={"strategy": "best"})


def test_itml_keeps_the_callers_bounds_and_meets_hard_ones():
    bounds, few = np.array([0.0, 4.0]), X[PAIRS[[0, 1, 100, 101]]]
    assert metric_learn.ITML().fit(few, [1, 1, -1, -1], bounds).bounds_[1] == 4
    assert bounds[0] == 0
    hard = metric_learn.ITML(np.inf).fit(few, [1, 1, -1, -1], [0.01, 50])
    squares = hard.pair_distance(few) ** 2
    assert squares[:2].max() < 0.01 * 1.001 and squares[2:].min() > 50 * 0.999


def test_the_arguments_reach_the_method():
    M = metric_learn.LMNN("pca", 4, regularization=0.8).fit(X, y).get_mahalanobis_matrix()
    expected = methods.LMNN(4, C=(1 - 0.8) / 0.8, scale=None).fit(X, y).get_mahalanobis_matrix()
    np.testing.assert_allclose(M, expected, rtol=1e-6)
    diagonal = metric_learn.MMC(diagonal=True, diagonal_c=6).fit(X[PAIRS], SIGNS)
    assert diagonal.converged_ and np.array_equal(diagonal.A_, np.diag(np.diag(diagonal.A_)))
    assert np.sum(diagonal.pair_distance(X[PAIRS[:100]]) ** 2) == pytest.approx(3, rel=1e-2)
    quadruplets, weights = X[np.column_stack(ENDS)[:, ::-1]], np.arange(100) % 3
    weighted = metric_learn.LSML().fit(quadruplets, weights)
    repeated = metric_learn.LSML().fit(np.repeat(quadruplets, weights, axis=0))
    np.testing.assert_allclose(weighted.components_, repeated.components_, atol=1e-3)
    np.testing.assert_allclose(weighted.w_, weights / 99)
    axes = metric_learn.SCML_Supervised(basis=np.eye(4)[2:]).fit(X, y).get_mahalanobis_matrix()
    assert np.abs(axes[:2]).max() < 1e-12 < axes[2, 2]


@pytest.mark.parametrize("init", ["auto", "pca", "lda", "identity", "random", np.eye(2, 4, 2)])
@pytest.mark.parametrize("name", ["LMNN", "NCA"])
def test_each_init_gives_the_components_asked_for(name, init):
    assert made(name, init=init, n_components=2).fit_transform(X, y).shape == (150, 2)


def test_priors():
    quadruplets = X[[[0, 0, 1, 2], [3, 3, 4, 5], [60, 60, 70, 140]]]
    M = metric_learn.LSML(prior="covariance").fit(quadruplets).get_mahalanobis_matrix()
    distinct = X[[0, 1, 2, 3, 4, 5, 60, 70, 140]]
    np.testing.assert_allclose(M, np.linalg.inv(np.cov(distinct.T)), rtol=1e-3)
    assert made("ITML_Supervised", prior="random").fit(X, y).components_.any()
    for learner in (
        metric_learn.ITML(prior=np.diag([1, 1, 1, 0])),
        metric_learn.MMC(init=-np.eye(4)),
    ):
        with pytest.raises(NonPSDError):
            learner.fit(X[PAIRS], SIGNS)
    assert issubclass(NonPSDError, np.linalg.LinAlgError)


@pytest.mark.parametrize("rank", [None, 2])
def test_rca_whitens_its_chunks_and_skips_the_other_rows(rank):
    chunks = Constraints(y).chunks(20, 3, 0)
    chunks[np.flatnonzero(chunks < 0)[0]] = 77
    rows, numbers = X[chunks >= 0], chunks[chunks >= 0]
    residuals = rows - [rows[numbers == number].mean(axis=0) for number in numbers]
    L = eigh(np.cov(rows.T), residuals.T @ residuals / len(rows))[1].T[::-1][:rank]
    found = metric_learn.RCA(rank).fit(X, chunks).get_mahalanobis_matrix()
    np.testing.assert_allclose(found, L.T @ L, rtol=1e-9)
    with pytest.warns(UserWarning, match="do not vary in every direction"):
        assert np.isfinite(metric_learn.RCA().fit(X[:4], [0, 0, 1, 1]).components_).all()


@pytest.mark.parametrize("name", [name for name in ON_ROWS if name.endswith("_Supervised")])
def test_a_negative_label_means_none_and_text_labels_work(name):
    rows, labels = np.vstack([100 * X[:9], X]), np.append(np.tile([-1, -2, -1], 3), y)
    expected = made(name).fit(X, np.array(["a", "b", "c"])[y]).components_
    np.testing.assert_array_equal(made(name).fit(rows, labels).components_, expected)


def test_constraints_follow_the_labels_and_number_all_rows():
    labels = np.where(np.arange(150) % 5 == 0, -1, y)
    a, b, c, d = Constraints(labels).positive_negative_pairs(500, random_state=0)
    assert len(set(zip(a, b, strict=True))) == len(set(zip(c, d, strict=True))) == 500
    assert (a != b).all() and (y[a] == y[b]).all() and (y[c] != y[d]).all()
    anchor, near, far = labels[Constraints(labels).generate_knntriplets(X, 2, 3)].T
    assert len(anchor) == 120 * 6 and (anchor == near).all() and (anchor != far).all()
    assert min(labels[np.concatenate([a, b, c, d])].min(), anchor.min(), far.min()) == 0
    chunks = Constraints(labels).chunks(30, 2, 0)
    assert np.bincount(chunks + 1).tolist() == [90] + [2] * 30
    assert all(np.ptp(labels[chunks == number]) == 0 for number in range(30))
    assert np.bincount(labels[chunks >= 0]).min() >= 10
    with pytest.raises(ValueError, match="60 chunks"):
        Constraints(labels).chunks(61)
    with pytest.warns(UserWarning, match="Only 4 similar and 8 dissimilar"):
        ends = Constraints([0, 0, 1, 1]).positive_negative_pairs(50, True, 0)
    assert list(map(len, ends)) == [4] * 4


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("LMNN", "k", "n_neighbors"),
        ("RCA_Supervised", "num_chunks", "n_chunks"),
        ("LSML_Supervised", "num_constraints", "n_constraints"),
        ("ITML_Supervised", "num_constraints", "n_constraints"),
        ("MMC_Supervised", "convergence_threshold", "tol"),
    ],
)
def test_an_old_name_warns_and_acts_as_the_new_one(name, old, new):
    with pytest.warns(FutureWarning, match=f"{old} is now called {new}"):
        learner = clone(made(name, **{old: 12})).fit(X, y)
    np.testing.assert_array_equal(
        learner.components_, made(name, **{new: 12}).fit(X, y).components_
    )


@pytest.mark.parametrize(
    ("learner", "given", "error", "message"),
    [
        (metric_learn.LMNN(), (X, 0 * y), ValueError, "one class"),
        (metric_learn.ITML_Supervised(), (X, 0 * y), ValueError, "one class"),
        (metric_learn.ITML_Supervised(), (X, y[1:]), ValueError, "lengths"),
        (metric_learn.LMNN(regularization=1), (X, y), ValueError, "regularization"),
        (metric_learn.NCA(np.eye(3)), (X, y), ValueError, "init must have"),
        (metric_learn.MLKR(init="lda"), (X, y), ValueError, "Unknown init"),
        (metric_learn.SCML(basis="lda"), arguments("SCML"), ValueError, "Unknown basis"),
        (metric_learn.MMC(), (PAIRS, SIGNS), ValueError, "row numbers"),
        (metric_learn.MMC(preprocessor=X[:9]), (PAIRS, SIGNS), PreprocessorError, "IndexError"),
        (metric_learn.MMC(preprocessor=3), (PAIRS, SIGNS), ValueError, "preprocessor"),
    ],
)
def test_a_mistake_is_named(learner, given, error, message):
    with pytest.raises(error, match=message):
        learner.fit(*given)
