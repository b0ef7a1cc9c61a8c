"""Checks for plugin authors: does a part do what the solvers will assume?

Each check takes a part, tries every capability that it offers on small fixed inputs, and raises
``AssertionError`` at the first fault. They need no test framework::

    check_loss(MyLoss())
"""

import functools
import itertools
import pickle
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from kcml_framework.learning.solving import solve
from kcml_framework.model.constraints import Constraints, Doublets, LazyConstraints, Triplets
from kcml_framework.model.lists import LazyLists, Lists, PairLists, TargetLists
from kcml_framework.model.loss import ListLoss, Loss
from kcml_framework.model.miner import Miner
from kcml_framework.model.operator import ConstraintOperator
from kcml_framework.model.part import Part, checked
from kcml_framework.model.problem import Problem
from kcml_framework.model.regularizer import Binding, PSDMode, Regularizer
from kcml_framework.model.solution import Answer
from kcml_framework.model.solver import Solver
from kcml_framework.model.space import DiagonalSpace, FullSpace
from kcml_framework.registry import preset, resolve
from kcml_framework.supervision.matches import Matches
from kcml_framework.support.arrays import Indices, Matrix, Vector, positive_part, symmetric_part

__all__ = ["check_loss", "check_miner", "check_part", "check_regularizer", "check_solver"]

# The step of finite differences, and the error that they and conic solvers are allowed.
_STEP = 1e-6
_LOOSE = 1e-4
# The error allowed to closed formulas.
_TIGHT = 1e-8
# A minimiser is compared with points at each of these distances from it.
_NUDGES = (1e-3, 1e-1, 1.0)
# A solver is asked for this gap, and must come within ten times it of the optimum.
_SOLVER_TOL = 1e-4
_MAX_ITER = 20_000
_N_FEATURES = 3
_PSD_MODES: tuple[PSDMode, ...] = ("constrain", "project")


def check_part(part: BaseEstimator) -> None:
    """Run the check for this kind of part. A method or a bound rule must just clone and pickle."""
    if isinstance(part, Loss):
        check_loss(part)
    elif isinstance(part, Regularizer):
        check_regularizer(part)
    elif isinstance(part, Miner):
        check_miner(part)
    elif isinstance(part, Solver):
        check_solver(part)
    else:
        _check_estimator(part, BaseEstimator)


def check_loss(loss: Loss) -> None:
    """Check that a loss is convex, and that each of its methods agrees with its ``value``.

    It is tried on the targets of triplets, doublets and bounded doublets, unless it refuses them.
    A list loss is tried on lists of the kind that it takes. Only a convex one must be convex.
    """
    _check_estimator(loss, Loss)
    if isinstance(loss, ListLoss):
        _check_list_loss(loss)
        return
    accepted = [
        listed
        for listed in _constraint_sets().values()
        if not isinstance(listed, Lists) and not loss.refusal(listed)
    ]
    _require(loss, accepted, "it refuses triplets, doublets and bounded doublets alike")
    levels = np.unique(np.concatenate([listed.targets(1.0) for listed in accepted]))
    targets = np.repeat(levels, 41)
    scores = targets + np.tile(np.linspace(-4.0, 4.0, 41), len(levels))

    def value(points: Vector) -> Vector:
        return _call(loss, "value", targets.shape, points, targets)

    with np.errstate(all="ignore"):
        inside = np.isfinite(value(scores - _NUDGES[0]) + value(scores + _NUDGES[0]))
        _require(loss, inside.any(), "value is infinite at every score tried")
        scores, targets = scores[inside], targets[inside]
        values = value(scores)
        for nudge in _NUDGES if loss.convex else ():
            chord = (value(scores - nudge) + value(scores + nudge)) / 2
            _at_most(loss, "value is not convex", values, chord, _TIGHT)

        slopes = _call(loss, "derivative", scores.shape, scores, targets)
        # One-sided differences, because at a kink anything between them is right.
        fault = "derivative disagrees with finite differences of value"
        _at_most(loss, fault, (values - value(scores - _STEP)) / _STEP, slopes, _LOOSE)
        _at_most(loss, fault, slopes, (value(scores + _STEP) - values) / _STEP, _LOOSE)

        if loss.offers("box"):
            upper, curvature = loss.box()
            shortfalls = targets - scores
            best = np.clip(shortfalls / max(curvature, np.finfo(float).tiny), 0.0, upper)
            boxed = best * shortfalls - curvature * best**2 / 2
            _equal(loss, "box disagrees with value", boxed, values, _TIGHT)
        if loss.offers("prox"):
            steps = np.resize([0.1, 1.0, 5.0], len(scores))
            moved = _call(loss, "prox", scores.shape, scores, targets, steps)
            least = value(moved) + (moved - scores) ** 2 / (2 * steps)
            for nudge in (*_NUDGES, *np.negative(_NUDGES)):
                nearby = value(moved + nudge) + (moved + nudge - scores) ** 2 / (2 * steps)
                _at_most(loss, "prox is not the minimiser", least, nearby, _TIGHT)
        if loss.offers("conjugate"):
            fault = "conjugate breaks the Fenchel–Young relation with value"
            conjugates = _call(loss, "conjugate", scores.shape, slopes, targets)
            _equal(loss, fault, conjugates, slopes * scores - values, _LOOSE)
            for slope, shift in itertools.product((-3.0, -0.5, 0.5), (-100.0, 0.0, 100.0)):
                trial = np.full(len(scores), slope)
                conjugates = _call(loss, "conjugate", scores.shape, trial, targets)
                reached = slope * (scores + shift) - value(scores + shift)
                _at_most(loss, fault, reached, conjugates, _TIGHT)
    if loss.offers("expression"):
        _check_expression(loss, scores, values, targets)


def check_regularizer(regularizer: Regularizer) -> None:
    """Check that a regularizer is convex, and that each of its methods agrees with its ``value``.

    It is first bound to a small data set of three features, so a matrix prior must be 3 × 3.
    """
    _check_estimator(regularizer, Regularizer)
    usable = all(
        any(map(term.offers, ("gradient", "prox", "expression"))) for term in regularizer.terms()
    )
    _require(regularizer, usable, "no solver can use it; give it a gradient or a prox")
    part = regularizer.bind(Binding(_data()[0], _constraint_sets()["triplets"]))
    _require(regularizer, isinstance(part, Regularizer), f"bind returned {part!r}")
    random, identity = np.random.RandomState(0), np.eye(_N_FEATURES)
    directions = [symmetric_part(random.randn(*identity.shape)) for _ in range(6)]
    definite = [positive_part(direction) + identity / 2 for direction in directions]
    points = definite if part.needs_positive_definite() else definite + directions
    points = [M for M in points if np.isfinite(_penalty(part, M))]
    _require(part, points, "value is infinite at every matrix tried")

    for A, B in itertools.combinations(points, 2):
        chord = (_penalty(part, A) + _penalty(part, B)) / 2
        _at_most(part, "value is not convex", _penalty(part, (A + B) / 2), chord, _TIGHT)
    for M in points:
        if part.offers("quadratic"):
            merged = part.quadratic(_N_FEATURES).value(M)
            _equal(part, "quadratic disagrees with value", merged, _penalty(part, M), _TIGHT)
        if part.offers("gradient"):
            gradient = _call(part, "gradient", M.shape, M)
            for D in directions:
                slope = (_penalty(part, M + _STEP * D) - _penalty(part, M - _STEP * D)) / _STEP / 2
                fault = "gradient disagrees with finite differences of value"
                _equal(part, fault, np.vdot(gradient, D), slope, _LOOSE)
        if part.offers("prox"):
            _check_matrix_prox(part, M, directions)
    if part.offers("dual_bound"):
        _check_dual_bound(part, points, directions)
    if part.offers("expression"):
        for M in (points[0], points[-1]):
            _check_expression(part, M, _penalty(part, M))


def check_miner(miner: Miner) -> None:
    """Check that a miner's constraints follow the labels, and repeat for the same seed.

    Lazy constraints must also find every violated triplet.
    """
    _check_estimator(miner, Miner)
    X, y = _data()
    given: Any = y
    if miner.takes == "matches":
        # The first half of the rows are queries, and each matches the documents of its class.
        half = len(y) // 2
        given = Matches.checked(np.argwhere(y[:half, None] == y[half:]), None, half, len(y) - half)
    mined = miner.mine(X, given, np.random.RandomState(0))
    _require(miner, all(map(np.array_equal, (X, y), _data())), "mine changed X or y")
    listed = _listed(miner, mined, X)
    _require(miner, len(listed), "mine returned no constraints")
    _require(miner, listed.indices.max() < len(X), "mine named a row that X does not have")
    pairs, coefficients = listed.terms()
    _require(miner, (pairs[..., 0] != pairs[..., 1]).all(), "mine paired a row with itself")
    # A score falls with the distance of a pair that should be close.
    follows = (y[pairs[..., 0]] == y[pairs[..., 1]]) == (coefficients < 0)
    if isinstance(listed, TargetLists):
        follows = np.isclose(listed.values, y[pairs[..., 1]] - y[pairs[..., 0]])
    _require(miner, follows.all(), "mine returned constraints that contradict the labels")
    again = _listed(miner, miner.mine(X, given, np.random.RandomState(0)), X)
    repeats = np.array_equal(listed.indices, again.indices)
    _require(miner, repeats, "mine differs for the same seed; draw only from its `random` argument")
    if isinstance(mined, LazyConstraints):
        for M in (np.eye(_N_FEATURES), np.diag(np.arange(_N_FEATURES, dtype=float))):
            violated = listed.indices[ConstraintOperator(X, listed).scores(M, None) < 1.0]
            found = mined.find(X, M, 1.0, len(X) ** 3, 0).indices
            missed = set(map(tuple, violated.tolist())) - set(map(tuple, found.tolist()))
            _require(miner, not missed, f"find missed {len(missed)} violated triplets")


def check_solver(solver: Solver) -> None:
    """Check that a solver reaches cvxpy's optimum, cold and warm, on each problem that it accepts.

    The problems are small compositions of the built-in parts, in both PSD modes and in each
    convex structure.
    """
    _check_estimator(solver, Solver)
    n_accepted = 0
    for name, problem in _problems().items():
        if (reason := solver.objection(problem)) is not None:
            _require(solver, reason and isinstance(reason, str), "refusal must be a reason or None")
            continue
        n_accepted += 1
        answer = None
        for case in (name, f"{name}, from a warm start"):
            answer = solver.solve(problem, answer, _SOLVER_TOL, _MAX_ITER)
            _check_answer(solver, problem, answer, _optimum(name), case)
    _require(solver, n_accepted, "it refuses every problem tried, so nothing could be checked")


def _check_estimator(part: Any, kind: type) -> None:
    _require(part, isinstance(part, kind), f"it is not a {kind.__name__} object")
    copiers = {"clone": clone, "pickle": lambda thing: pickle.loads(pickle.dumps(thing))}
    for name, copier in copiers.items():
        try:
            same = repr(copier(part)) == repr(part)
        except Exception as error:
            raise AssertionError(
                f"{type(part).__name__}: it does not survive {name} ({error}). Define it at the "
                "top of a module, and let __init__ only store each argument under its own name."
            ) from error
        _require(part, same, f"{name} changed its parameters")
    if isinstance(part, Part):
        part.validate()


def _check_list_loss(loss: ListLoss) -> None:
    random, shape = np.random.RandomState(0), (24, 5)
    values: Matrix = random.rand(*shape) * (random.rand(*shape) < 0.5) + np.eye(1, shape[1])
    values *= 1 if loss.lists.holds == Lists.holds else random.choice([-1, 1], shape)
    if loss.lists is PairLists:
        lists: Any = loss.arranged(_constraint_sets()["triplets"])
        shape = (shape[0], lists.values.shape[1])
        targets = np.resize(lists.values, shape)
    else:
        targets = loss.lists(np.zeros((shape[0], shape[1] + 1)), values).targets(1.0)
    scores, directions = -3 * random.rand(*shape) - loss.takes_roots, random.randn(6, *shape)

    def value(points: Matrix) -> Vector:
        return _call(loss, "value", shape[:1], points, targets)

    values, slopes = value(scores), _call(loss, "derivative", shape, scores, targets)
    for found, expected in zip(loss.evaluate(scores, targets), (values, slopes), strict=True):
        _equal(loss, "evaluate disagrees with value and derivative", found, expected, _TIGHT)
    few = _call(loss, "value", (3,), scores[:3], targets[:3])
    _equal(loss, "value of one list depends on the other lists", few, values[:3], _TIGHT)
    for D in directions:
        for nudge in _NUDGES if loss.convex else ():
            chord = (value(scores - nudge * D) + value(scores + nudge * D)) / 2
            _at_most(loss, "value is not convex; set convex = False", values, chord, _TIGHT)
        slope = (value(scores + _STEP * D) - value(scores - _STEP * D)) / _STEP / 2
        fault = "derivative disagrees with finite differences of value"
        _equal(loss, fault, (slopes * D).sum(axis=1), slope, _LOOSE)
    with np.errstate(all="ignore"):
        far = np.isfinite(value(scores - 1e4)).all() and np.isfinite(value(1e3 * scores)).all()
        _require(loss, far, "value overflows for far candidates; take off each list's top score")
        if loss.offers("conjugate"):
            fault = "conjugate breaks the Fenchel–Young relation with value"
            conjugates = _call(loss, "conjugate", shape[:1], slopes, targets)
            _equal(loss, fault, conjugates, (slopes * scores).sum(axis=1) - values, _LOOSE)
            for trial in (slopes / 2, 3 * slopes, -slopes, slopes + 0.01):
                conjugates = _call(loss, "conjugate", shape[:1], trial, targets)
                for point in (scores, scores + 100, scores - 100, *(100 * directions)):
                    reached = (trial * point).sum(axis=1) - value(point)
                    _at_most(loss, fault, reached, conjugates, _TIGHT)
    if loss.offers("expression"):
        _check_expression(loss, scores, values, targets)


def _check_matrix_prox(part: Regularizer, M: Matrix, directions: list[Matrix]) -> None:
    for step in (0.1, 2.0):
        Z = _call(part, "prox", M.shape, M, step)
        least = _penalty(part, Z) + np.sum((Z - M) ** 2) / (2 * step)
        for D, nudge, sign in itertools.product([*directions, M - Z], _NUDGES, (-1, 1)):
            other = Z + sign * nudge * D
            nearby = _penalty(part, other) + np.sum((other - M) ** 2) / (2 * step)
            _at_most(part, "prox is not the minimiser", least, nearby, _TIGHT)


def _check_dual_bound(part: Regularizer, points: list[Matrix], directions: list[Matrix]) -> None:
    # At a gradient the maximum is attained at a known point, which makes the comparison sharp.
    gradients = [part.gradient(M) for M in points] if part.offers("gradient") else []
    trials = [*gradients, *directions, *(10 * D for D in directions)]
    for H, psd in itertools.product(trials, _PSD_MODES):
        if (bound := part.dual_bound(H, psd)) is None:
            continue
        factor, conjugate = bound
        _require(part, 0 <= factor <= 1, f"dual_bound gave the factor {factor}, outside [0, 1]")
        leading = np.linalg.eigh(H)[1][:, -1]
        rays = [H, positive_part(H), np.outer(leading, leading) + _LOOSE * np.eye(len(H))]
        for M in [*points, *(size * ray for size in (0.1, 1.0, 100.0) for ray in rays)]:
            if psd == "project" or np.linalg.eigvalsh(M)[0] >= -_TIGHT:
                reached = factor * np.vdot(H, M) - _penalty(part, M)
                fault = f"dual_bound breaks the Fenchel–Young inequality with psd={psd!r}"
                _at_most(part, fault, reached, conjugate, _LOOSE)


def _check_expression(part: Any, point: Matrix, expected: Any, *arguments: Any) -> None:
    import cvxpy as cp

    variable = cp.Variable(point.shape, symmetric=isinstance(part, Regularizer))
    given = part.expression(variable, *arguments)
    expression, constraints = given if isinstance(given, tuple) else (given, [])
    expression = cp.Constant(0.0) + expression
    program = cp.Problem(cp.Minimize(cp.sum(expression)), [*constraints, variable == point])
    _require(part, program.is_dcp(), "cvxpy cannot see that expression is convex")
    variable.value = point
    if len(program.variables()) > 1:
        program.solve(solver="CLARABEL")
    _require(part, expression.value is not None, f"expression's program is {program.status}")
    _equal(part, "expression disagrees with value", expression.value, expected, _LOOSE)


def _listed(miner: Miner, mined: object, X: Matrix) -> Constraints:
    if isinstance(mined, LazyConstraints):
        return mined.find(X, np.eye(_N_FEATURES), np.inf, len(X) ** 3, 0)
    if isinstance(mined, LazyLists):
        return mined.near(X, 0)
    if not isinstance(mined, Constraints):
        raise AssertionError(f"{miner!r}: mine returned {type(mined).__name__}, not constraints.")
    return mined


def _check_answer(solver: Solver, problem: Problem, answer: Any, optimum: float, case: str) -> None:
    _require(solver, isinstance(answer, Answer), f"solve must return an Answer ({case})")
    shapes = problem.space.shape, (problem.operator.n_biases,)
    fits = (np.shape(answer.M), np.shape(answer.bias)) == shapes
    _require(solver, fits, f"M and bias must have the shapes {shapes} ({case})")
    _equal(solver, f"M is not symmetric ({case})", answer.M, answer.M.T, _TIGHT)
    if problem.constrained:
        _at_most(
            solver,
            f"M is not PSD ({case})",
            0.0,
            np.linalg.eigvalsh(problem.space.matrix(answer.M))[0],
            _STEP,
        )
    objective = problem.objective(answer.M, answer.bias)
    _equal(solver, f"solve missed the optimum ({case})", objective, optimum, 10 * _SOLVER_TOL)


def _data() -> tuple[Matrix, Indices]:
    """Three classes that overlap, so that no metric satisfies every constraint."""
    y = np.arange(36) % 3
    X = np.random.RandomState(0).randn(len(y), _N_FEATURES) / 2
    X[:, 0] += y
    return X, y


def _constraint_sets() -> dict[str, Constraints]:
    rows = np.arange(32)
    triplets = np.column_stack([rows, rows + 3, rows + 1])
    pairs = np.concatenate([triplets[:, :2], triplets[:, ::2]])
    similar = np.arange(len(pairs)) < len(rows)
    return {
        "triplets": Triplets(triplets, weights=1 + rows % 2),
        "doublets": Doublets(pairs, similar),
        "bounded doublets": Doublets(pairs, similar, np.where(similar, 0.5, 2.5)),
        "lists": Lists(np.column_stack([triplets, rows + 2]), np.tile([1, 0, 0], (len(rows), 1))),
    }


def _problems() -> dict[str, Problem]:
    X, sets = _data()[0], _constraint_sets()
    return {
        f"{regularizer} and {loss} on {kind}, psd={psd!r}, structure={space.structure!r}": Problem(
            X,
            sets[kind],
            resolve("regularizer", regularizer),
            resolve("loss", loss),
            psd=psd,
            space=space,
        )
        for regularizer, loss, kind, psd in preset("solver_checks")
        for space in (FullSpace(_N_FEATURES), DiagonalSpace(_N_FEATURES))
    }


@functools.cache
def _optimum(name: str) -> float:
    return solve(_problems()[name], preset("reference_solver")[0], tol=_SOLVER_TOL).objective


def _penalty(part: Regularizer, M: Matrix) -> float:
    return float(_call(part, "value", (), M))


def _call(part: Part, method: str, shape: tuple[int, ...], *arguments: Any) -> Matrix:
    copies = [np.copy(given) if isinstance(given, np.ndarray) else given for given in arguments]
    result = getattr(part, method)(*copies)
    _require(part, all(map(np.array_equal, arguments, copies)), f"{method} changed its arguments")
    try:
        return checked(part, method, result, shape)
    except ValueError as error:
        raise AssertionError(str(error)) from None


def _require(part: object, condition: object, fault: str) -> None:
    if not condition:
        raise AssertionError(f"{part!r}: {fault}.")


def _at_most(part: object, fault: str, small: Any, large: Any, tol: float) -> None:
    small, large = (np.ravel(side) for side in np.broadcast_arrays(small, large))
    size = np.minimum(np.abs(small), np.abs(large))
    with np.errstate(invalid="ignore"):
        holds = (small <= large) | (small - large <= tol * (1 + size))
    first = int(np.argmin(holds))
    _require(part, holds.all(), f"{fault}: {small[first]:.8g} against {large[first]:.8g}")


def _equal(part: object, fault: str, found: Any, expected: Any, tol: float) -> None:
    shapes = np.shape(found), np.shape(expected)
    _require(part, shapes[0] == shapes[1], f"{fault}: shape {shapes[0]} against {shapes[1]}")
    _at_most(part, fault, found, expected, tol)
    _at_most(part, fault, expected, found, tol)
