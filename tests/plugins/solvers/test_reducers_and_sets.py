"""Reducers, sets and spectral regularizers reach the optimum of a model written independently."""

import cvxpy as cp
import numpy as np
import pytest

from cases import reference_doublets, reference_triplets, small_wine
from kcml_framework import MetricLearner, Recipe, Triplets, UnboundedError, UnsupportedError
from kcml_framework.extend import Method, Problem, parameters
from kcml_framework.registry import resolve
from kcml_framework.solving.solve import solve
from kcml_plugins.regularizers import (
    L1,
    L21,
    EigenvalueBox,
    Frobenius,
    LogDet,
    Pull,
    Trace,
    TraceBall,
    VonNeumann,
)
from kcml_plugins.solvers import Factored
from reference_model import LOSSES, REDUCERS, frobenius, optimum, von_neumann

pytestmark = pytest.mark.filterwarnings(
    "ignore::kcml_framework.NoGainWarning", "ignore:Solution may be inaccurate"
)
X, Y = small_wine()
X, EYE, RANDOM = X[:, :4], np.eye(4), np.random.RandomState(0)
PRIOR, NEAR = np.cov(RANDOM.randn(4, 12)), Frobenius(prior="identity")
KINDS = {
    "triplets": reference_triplets()[::2],
    "doublets": reference_doublets()[::2],
    "bounded": reference_doublets("itml_bounds")[::2],
}
for each in KINDS.values():
    each.weights = RANDOM.randint(1, 4, len(each)) / 2
PENALTIES = {
    "prior": (NEAR, lambda M: frobenius(M, 1)),
    "trace": (0.1 * Trace(), lambda M: 0.1 * cp.trace(M)),
    "l21": (L21(0.1), lambda M: 0.1 * cp.sum(cp.norm(M, 2, axis=1))),
    "logdet": (LogDet(), lambda M: cp.trace(M) - cp.log_det(M) - 4),
    "ball": (TraceBall(), lambda M: [cp.trace(M) <= 1]),
    "box": (EigenvalueBox(0.2, 1.5), lambda M: [M >> 0.2 * EYE, M << 1.5 * EYE]),
    "prior + ball": (NEAR + TraceBall(2), lambda M: [frobenius(M, 1), cp.trace(M) <= 2]),
    "l1 + box": (
        0.1 * L1() + EigenvalueBox(),
        lambda M: [0.1 * cp.sum(cp.abs(cp.multiply(M, 1 - EYE))), M << EYE],
    ),
    "logdet + ball": (
        LogDet() + TraceBall(2),
        lambda M: [cp.trace(M) - cp.log_det(M) - 4, cp.trace(M) <= 2],
    ),
    "ball + box": (
        TraceBall(2) + EigenvalueBox(0.1, 1),
        lambda M: [cp.trace(M) <= 2, M >> 0.1 * EYE, M << EYE],
    ),
    "von neumann": (VonNeumann(), von_neumann),
    "from a prior": (VonNeumann(prior=PRIOR), lambda M: von_neumann(M, PRIOR)),
    "scaled sum": (
        0.5 * (VonNeumann() + Frobenius()),
        lambda M: (von_neumann(M) + frobenius(M)) / 2,
    ),
}


def fitted(penalty, loss, reducer, kind, structure, C, **settings):
    """Return the solution, and the reference's optimum."""
    C /= 30 if reducer == "sum" else 1
    learner = MetricLearner(PENALTIES[penalty][0], loss, reducer=reducer, C=C, scale=None)
    learner.set_params(structure=structure, **settings).fit_constraints(X, KINDS[kind])
    best = optimum(X, KINDS[kind], PENALTIES[penalty][1], loss, reducer, C, structure == "diagonal")
    return learner.solution_, best


@pytest.mark.parametrize("reducer", REDUCERS)
@pytest.mark.parametrize("loss", [*LOSSES, "logdet_slack"])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_the_optimum_is_that_of_the_reference(penalty, loss, reducer):
    # The other choices go round, so that each part meets each of them.
    turn = len(penalty) + len(loss) + len(reducer)
    kind = "bounded" if loss == "logdet_slack" else list(KINDS)[turn % 3]
    kind = "triplets" if (loss, kind) == ("linear", "doublets") else kind
    case = penalty, loss, reducer, kind, ("full", "diagonal")[turn % 2], 3.0
    if loss == "linear" and reducer in ("sum", "mean") and penalty in ("trace", "l21", "logdet"):
        with pytest.raises(UnboundedError):
            fitted(*case)
        return
    solution, best = fitted(*case, tol=1e-5)
    assert solution.converged
    assert solution.gap is not None or (loss == "linear" and penalty in ("trace", "l21"))
    assert solution.objective == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize("structure", ["full", "diagonal"])
@pytest.mark.parametrize("reducer", REDUCERS)
@pytest.mark.parametrize("penalty", PENALTIES)
def test_cvxpy_reaches_it_too(penalty, reducer, structure):
    solution, best = fitted(penalty, "hinge", reducer, "doublets", structure, 3.0, solver="cvxpy")
    assert solution.objective == pytest.approx(best, rel=1e-4)
    assert solution.gap <= 1e-3


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.sampled
@pytest.mark.parametrize("seed", range(40))
def test_a_random_composition_never_understates_its_gap_however_early_it_stops(seed):
    random = np.random.RandomState(seed)
    axes = PENALTIES, list(LOSSES)[:-1], REDUCERS, KINDS, ("full", "diagonal")
    case = [str(random.choice(list(each))) for each in axes]
    solution, best = fitted(*case, 10 ** random.uniform(-1, 2), max_iter=random.randint(1, 40))
    assert best - 1e-6 * best <= solution.objective < np.inf
    assert solution.objective - solution.gap * solution.objective <= best + 1e-6 * best


@pytest.mark.parametrize("reducer", list(REDUCERS)[2:])
def test_a_reducer_goes_with_a_projection_and_with_a_low_rank(reducer):
    learner, triplets = (
        MetricLearner(NEAR, reducer=reducer, C=1, scale=None, tol=1e-5),
        KINDS["triplets"],
    )
    free, psd = (
        optimum(X, triplets, PENALTIES["prior"][1], "hinge", reducer, 1, psd=each)
        for each in (False, True)
    )
    found = learner.set_params(psd="project").fit_constraints(X, triplets).solution_
    assert found.objective == pytest.approx(free, rel=1e-4)
    learner.set_params(psd="constrain", structure="low_rank", n_components=4)
    assert learner.fit_constraints(X, triplets).solution_.objective == pytest.approx(psd, rel=2e-3)


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
@pytest.mark.parametrize("reducer", list(REDUCERS)[1:])
def test_over_impostors_every_triplet_counts(reducer, loss):
    rows, y = X[::2], Y[::2]
    learner = MetricLearner(NEAR, loss, "impostors", reducer=reducer, C=5, scale=None, tol=1e-5)
    targets = learner._prepare(rows, y).constraints.fixed.indices
    every = Triplets([(i, j, k) for i, j in targets for k in np.flatnonzero(y != y[i])])
    best = optimum(rows, every, PENALTIES["prior"][1], loss, reducer, 5)
    solution = learner.fit(rows, y).solution_
    assert solution.gap <= 1e-5
    assert solution.objective == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize("miner", ["nearest_triplets", "nearest_doublets"])
def test_solving_over_the_worst_first_gives_the_optimum_over_all(miner):
    y = np.arange(2000) % 3
    rows = np.random.RandomState(0).randn(2000, 4) + 2 * np.eye(3, 4)[y]
    learner = MetricLearner(NEAR, miner=miner, reducer="max", tol=1e-5)
    problem = learner.make_problem(learner._prepare(rows, y))
    solution, whole = solve(problem, tol=1e-5), Factored().solve(problem, None, 1e-5, 5000)
    assert solution.gap <= 1e-5
    assert solution.objective == pytest.approx(problem.objective(whole.M, whole.bias), rel=2e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("max_iter", "structure"), [(1, "full"), (500, "full"), (1, "diagonal"), (500, "diagonal")]
)
def test_the_solution_lies_inside_every_set(max_iter, structure):
    parts = Pull(0.1) + TraceBall(1.5) + EigenvalueBox(0.1, 0.8)
    M = MetricLearner(parts, structure=structure, max_iter=max_iter).fit(X, Y).solution_.M
    values = np.linalg.eigvalsh(M)
    assert 0.1 - 1e-9 <= values[0] <= values[-1] <= 0.8 + 1e-9
    assert values.sum() <= 1.5 + 1e-9


def test_a_recipe_and_a_problem_take_the_mean_as_a_learner_does():
    @parameters
    class Averaged(Method):
        """The mean hinge loss."""

        def recipe(self):
            return Recipe("frobenius", "hinge", "nearest_triplets", reducer="mean")

    named, spelled = MetricLearner(reducer="mean", C=50).fit(X, Y), Averaged(C=50).fit(X, Y)
    np.testing.assert_array_equal(named.components_, spelled.components_)
    parts = KINDS["triplets"], Frobenius(), resolve("loss", "hinge")
    posed = Problem(X, *parts, reducer=resolve("reducer", "mean"))
    assert posed.costs.sum() == pytest.approx(1.0)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"regularizer": "trace_ball", "psd": "project"}, 'psd="constrain"'),
        ({"regularizer": "trace_ball", "structure": "low_rank", "n_components": 2}, "low-rank"),
        ({"regularizer": "von_neumann", "structure": "low_rank", "n_components": 2}, "singular"),
        ({"reducer": "max", "loss": "softmax", "miner": "class_lists"}, "single scores"),
        ({"reducer": "max", "solver": "dual_cd"}, "the sum or the mean"),
        ({"regularizer": "capped_trace", "solver": "interior_point"}, "convex regularizer"),
    ],
)
def test_what_cannot_be_solved_is_refused_with_the_reason(settings, reason):
    with pytest.raises(UnsupportedError, match=reason):
        MetricLearner(**settings).fit(X, Y)


def test_sets_with_no_common_point_are_refused():
    with pytest.raises(ValueError, match=r"No PSD matrix of 4 features"):
        MetricLearner(TraceBall(1) + EigenvalueBox(1, 2)).fit(X, Y)
