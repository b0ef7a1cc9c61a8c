"""Bad input is refused with its cause and its remedy; a doubtful result comes with a warning."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from cases import blobs
from kcml_framework import (
    Doublets,
    Loss,
    MetricLearner,
    Miner,
    Regularizer,
    Solver,
    Triplets,
    UnboundedError,
)
from kcml_framework.extend import Answer
from kcml_plugins.methods import ITML, LDML, SEAML, Covariance, DoubletSVM, FrobMetric, TripletSVM

X, y = blobs()


def spoiled(array, place, value):
    array = array.astype(object if value is None else float)
    array[place] = value
    return array


BAD_DATA = [
    (spoiled(X, (3, 2), np.nan), y, "NaN at row 3, column 2.*SimpleImputer"),
    (spoiled(X, (4, 1), -np.inf), y, "infinity at row 4, column 1"),
    (sparse.csr_array(spoiled(X, (3, 2), np.nan)), y, "NaN at row 3, column 2"),
    (pd.DataFrame(spoiled(X, (3, 2), np.nan), columns=list("abcd")), y, r"column 2 \('c'\)"),
    (X, spoiled(y, 5, np.nan), "NaN.* at row 5"),
    (X, spoiled(y, 5, None), "missing value.* at row 5"),
    (X, ["a"] * 15 + [np.nan] + ["b"] * 14, "missing value.* at row 15"),
    (X, ["a"] * 15 + [1] * 15, "mixes text and numbers"),
    (X, np.zeros(30), "only one class"),
    (X, X[:, 0], "continuous.*Bin it"),
    (X, np.arange(30), "class of its own"),
    (X[:0], y[:0], "0 sample"),
    (X, y[:-1], "30 rows but y has 29"),
    (X, None, "y is None"),
]


def test_bad_data_is_refused(method):
    # Covariance needs no labels, and so ignores those that it cannot use.
    for rows, labels, message in BAD_DATA[: 4 if method is Covariance else None]:
        if "target" in method().takes() and message in ("continuous.*Bin it", "class of its own"):
            assert method().fit(rows, labels).metric_.provenance["supervision"] == "target"
            continue
        with pytest.raises(ValueError, match=message):
            method().fit(rows, labels)


def test_bad_parameter_values_are_refused_by_name(method):
    bad = {
        "C": [0, -1.0, np.nan, np.inf, "1"],
        "tol": [0, None],
        "max_iter": [0, 1.5],
        "n_components": [0, 5, 1.5],
        "scale": ["standardise", True],
        "normalize": ["yes"],
        "n_jobs": [0, "2"],
        "verbose": [-1, "loud"],
        "random_state": ["seed"],
        "solver": ["dualcd", 3],
        "n_similar": [0, 2.5],
        "n_dissimilar": [-1],
        "n_neighbors": [0],
        "n_pairs": [0],
        "n_quadruplets": [0],
        "n_basis": [0],
        "basis": ["pca", np.eye(3)],
        "sparsity": [-1],
        "ridge": [-1],
        "relative": ["yes"],
        "embedding": ["orthonormal"],
        "prior": ["identify", np.eye(3), -np.eye(4)],
        "bounds": [(1.0,), (-1.0, 2.0)],
    }
    for name in bad.keys() & method().get_params().keys():
        for value in bad[name]:
            with pytest.raises(ValueError, match=name):
                method(**{name: value}).fit(X, y)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Triplets([[0, 1, 30]]), "row 30, which is out of range"),
        (lambda: Triplets([[0, 1, 2], [0, -1, 2]]), "not negative, but constraint 1 has -1"),
        (lambda: Triplets([[0, 1.5, 2]]), "whole.*1.5"),
        (lambda: Triplets([[0, np.nan, 2]]), "whole.*nan"),
        (lambda: Triplets([[0, 1]]), r"shape \(N, 3\)"),
        (lambda: Triplets([[0, 1, 2], [0, 1]]), r"shape \(N, 3\)"),
        (lambda: Triplets([]), "no constraints"),
        (lambda: Triplets([[0, 1, 2]], [0]), "weight above zero"),
        (lambda: Triplets([[0, 1, 2]], [-1]), "weights must be finite and not negative"),
        (lambda: Triplets([[0, 1, 2]], ["heavy"]), "weights must be"),
        (lambda: Triplets([[0, 1, 2]], [1, 1]), "lengths must be the same"),
        (lambda: Doublets([[0, 1], [0, 10]], [1, 0]), "pair 1 has 0.*y == 1"),
        (lambda: Doublets([[0, 1], [0, 10]], ["yes", "no"]), "Pair labels must be"),
        (lambda: Doublets([[0, 1], [0, 10]], [1]), "lengths must be the same"),
        (lambda: Doublets([[0, 1], [0, 10]], [1, -1], [1, np.inf]), "bounds must be finite"),
        (lambda: np.array([[0, 1, 2]]), "must be Doublets"),
    ],
)
def test_bad_constraints_are_refused(method, make, message):
    with pytest.raises(ValueError, match=message):
        method().fit_constraints(X, make())


@pytest.mark.parametrize(
    ("kind", "typed", "meant", "other"),
    [
        ("regularizer", "frobenious", "frobenius", "logdet"),
        ("loss", "hinje", "hinge", "logistic"),
        ("miner", "imposters", "impostors", "random_doublets"),
        ("solver", "dualcd", "dual_cd", "cvxpy"),
    ],
)
def test_an_unknown_part_gets_the_nearest_name_and_the_list(kind, typed, meant, other):
    with pytest.raises(ValueError, match=f"Did you mean '{meant}'.*'{other}'"):
        MetricLearner(**{kind: typed}).fit(X, y)


def test_parts_that_cannot_go_together_are_refused():
    with pytest.raises(ValueError, match=r"'dual_cd' cannot.*Frobenius.*can: .*'factored'"):
        ITML(solver="dual_cd").fit(X, y)
    with pytest.raises(ValueError, match="does not go with these constraints"):
        MetricLearner(loss="logdet_slack").fit(X, y)
    with pytest.raises(ValueError, match="needs doublets"):
        SEAML().fit_constraints(X, Triplets([[0, 1, 10]]))
    with pytest.raises(ValueError, match="all of one class"):
        DoubletSVM().fit_constraints(X, Doublets([[0, 1], [2, 3]], [1, 1]))


def test_a_failed_fit_leaves_no_old_metric_behind():
    learner = TripletSVM().fit(X, y)
    with pytest.raises(ValueError, match="one class"):
        learner.fit(X[:, :2], np.zeros(30))
    with pytest.raises(NotFittedError):
        learner.transform(X[:, :2])


class Faulty:
    def __init__(self, place=None, fault=None):
        self.place, self.fault = place, fault

    def given(self, place, result):
        if place != self.place:
            return result
        return result * np.nan if self.fault == "NaN" else np.append(result, 0.0)


class FaultyLoss(Faulty, Loss):
    def value(self, scores, targets):
        return self.given("value", np.maximum(targets - scores, 0.0) ** 2)

    def derivative(self, scores, targets):
        return self.given("derivative", -2 * np.maximum(targets - scores, 0.0))


class FaultySmooth(Faulty, Regularizer):
    def value(self, M):
        return self.given("value", (M**2).sum() / 2)

    def gradient(self, M):
        return self.given("gradient", M)


class FaultyProx(Faulty, Regularizer):
    def value(self, M):
        return (M**2).sum() / 2

    def prox(self, M, step):
        return self.given("prox", M / (1 + step))


class FaultySolver(Faulty, Solver):
    def refusal(self, problem):
        return None

    def solve(self, problem, start, tol, max_iter):
        return Answer(self.given("solve", np.eye(problem.n_features)))


class FaultyMiner(Faulty, Miner):
    def mine(self, X, y, random):
        return {"array": np.array([[0, 1, 10]]), "range": Triplets([[0, 1, 99]])}[self.fault]


@pytest.mark.parametrize("psd", ["constrain", "project"])
@pytest.mark.parametrize("fault", ["NaN", "shape"])
@pytest.mark.parametrize(
    ("kind", "part", "place"),
    [
        ("loss", FaultyLoss, "value"),
        ("loss", FaultyLoss, "derivative"),
        ("regularizer", FaultySmooth, "value"),
        ("regularizer", FaultySmooth, "gradient"),
        ("regularizer", FaultyProx, "prox"),
        ("solver", FaultySolver, "solve"),
    ],
)
def test_a_plugin_that_returns_nonsense_is_named(kind, part, place, fault, psd):
    with pytest.raises(ValueError, match=rf"(?s){part.__name__}.*returned.*{fault}"):
        MetricLearner(psd=psd, **{kind: part(place, fault)}).fit(X, y)


@pytest.mark.parametrize("fault", ["array", "range"])
def test_a_miner_that_returns_nonsense_is_named(fault):
    with pytest.raises(ValueError, match=r"FaultyMiner.*mine returned"):
        MetricLearner(miner=FaultyMiner(fault=fault)).fit(X, y)


@pytest.mark.parametrize("solver", ["auto", "lbfgs", "cvxpy"])
def test_an_unbounded_objective_is_refused_with_the_remedy(solver):
    with pytest.raises(UnboundedError, match='psd="constrain"'):
        MetricLearner("trace", psd="project", C=1e-3, solver=solver).fit(X, y)


@pytest.mark.parametrize("shape", [{}, {"structure": "low_rank", "n_components": 2}], ids=str)
def test_so_is_one_that_falls_only_as_a_logarithm(shape):
    with pytest.raises(UnboundedError, match="no minimum"):
        MetricLearner("none", "log_spread", **shape).fit(X, y)


def test_ldml_on_separable_pairs_is_finite_and_suggests_klr():
    with pytest.warns(ConvergenceWarning, match="separable.*KLR"):
        fitted = LDML().fit(X + 100.0 * y[:, None], y)
    assert np.isfinite(fitted.components_).all()
    assert fitted.components_.any()
    assert not fitted.solution_.converged


@pytest.mark.parametrize("solver", ["auto", "factored", "interior_point", "cvxpy"])
def test_a_fit_that_ends_at_zero_says_what_to_change(solver):
    with pytest.warns(UserWarning, match="M = 0.*Raise `C`") as caught:
        MetricLearner("trace", C=1e-4, solver=solver).fit(X, y)
    assert len(caught) == 1


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_rows_that_are_all_equal_end_at_zero_with_a_warning(method):
    with pytest.warns(UserWarning, match="M = 0"):
        assert not method().fit(np.ones((30, 4)), y).components_.any()


def test_running_out_of_iterations_says_what_to_change():
    with pytest.warns(ConvergenceWarning, match="proven gap.*Raise `max_iter`"):
        assert not FrobMetric(max_iter=1, tol=1e-9, C=100.0).fit(X, y).solution_.converged
