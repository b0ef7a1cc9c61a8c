"""The inputs and the comparisons that all the checks use."""

import itertools
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from kcml_framework.model.constraints import Constraints, Doublets, Triplets
from kcml_framework.model.lists import Lists
from kcml_framework.model.part import Part, checked, with_constraints
from kcml_framework.model.regularizer import Regularizer
from kcml_framework.model.scalar import has_jump
from kcml_framework.support.types import Indices, Matrix, Vector

# The step of finite differences, and the error that they and conic solvers are allowed.
STEP = 1e-6
LOOSE = 1e-4
# The error allowed to closed formulas.
TIGHT = 1e-8
# A minimiser is compared with points at each of these distances from it.
NUDGES = (1e-3, 1e-1, 1.0)
N_FEATURES = 3


def check_estimator(part: object, kind: type) -> None:
    require(part, isinstance(part, kind), f"it is not a {kind.__name__} object")
    copiers = {"clone": clone, "pickle": lambda thing: pickle.loads(pickle.dumps(thing))}
    for name, copier in copiers.items():
        try:
            same = repr(copier(part)) == repr(part)
        except Exception as error:
            raise AssertionError(
                f"{type(part).__name__}: it does not survive {name} ({error}). Define it at the "
                "top of a module, and let __init__ only store each argument under its own name."
            ) from error
        require(part, same, f"{name} changed its parameters")
    if isinstance(part, Part):
        part.validate()


def check_expression(part: Any, point: Matrix, expected: ArrayLike, *arguments: Any) -> None:
    import cvxpy as cp

    variable = cp.Variable(point.shape, symmetric=isinstance(part, Regularizer))
    expression, constraints = with_constraints(part.expression(variable, *arguments))
    expression = cp.Constant(0.0) + expression
    program = cp.Problem(cp.Minimize(cp.sum(expression)), [*constraints, variable == point])
    require(part, program.is_dcp(), "cvxpy cannot see that expression is convex")
    variable.value = point
    if len(program.variables()) > 1 or constraints:
        program.solve(solver="CLARABEL")
    require(
        part,
        variable.value is not None and expression.value is not None,
        f"expression's program is {program.status}",
    )
    equal(part, "expression disagrees with value", expression.value, expected, LOOSE)


def sample_data() -> tuple[Matrix, Indices]:
    """Three classes that overlap, so that no metric satisfies every constraint."""
    y = np.arange(36) % 3
    X = np.random.RandomState(0).randn(len(y), N_FEATURES) / 2
    X[:, 0] += y
    return X, y


def constraint_sets() -> dict[str, Constraints]:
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


def call(part: Part, method: str, shape: tuple[int, ...], *arguments: Any) -> Matrix:
    copies = [np.copy(given) if isinstance(given, np.ndarray) else given for given in arguments]
    result = getattr(part, method)(*copies)
    require(part, all(map(np.array_equal, arguments, copies)), f"{method} changed its arguments")
    try:
        return checked(part, method, result, shape)
    except ValueError as error:
        raise AssertionError(str(error)) from None


def check_convex(part: Any, value: Any, point: Matrix, direction: Any) -> None:
    """Check that the value lies below its chords, unless the part says that it is not convex."""
    fault = "value is not convex" + "; set convex = False" * hasattr(part, "convex")
    for nudge in NUDGES if getattr(part, "convex", True) else ():
        chord = (value(point - nudge * direction) + value(point + nudge * direction)) / 2
        at_most(part, fault, value(point), chord, TIGHT)


def check_prox(part: object, cost: Callable[[Any], Any], found: Matrix, moves: Any) -> None:
    """Check that no step along one of these ``moves`` costs less than what the prox found."""
    least = cost(found)
    for move, nudge, sign in itertools.product(moves, NUDGES, (-1, 1)):
        nearby = cost(found + sign * nudge * move)
        at_most(part, "prox is not the minimiser", least, nearby, TIGHT)


def slope_along(value: Any, point: Matrix, direction: Matrix) -> Any:
    return (value(point + STEP * direction) - value(point - STEP * direction)) / STEP / 2


def has_kink_along(gradient: Callable[[Matrix], Matrix], point: Matrix, direction: Matrix) -> bool:
    """Say whether the slope jumps anywhere near the point, along this direction."""

    def slopes(lengths: Vector) -> Vector:
        return np.array(
            [np.vdot(gradient(point + each * direction), direction) for each in lengths]
        )

    edges = np.linspace(-1.01, 1.0, 17)
    return has_jump(slopes, edges[:-1], edges[1:])


def require(part: object, condition: object, fault: str) -> None:
    if not condition:
        raise AssertionError(f"{part!r}: {fault}.")


def at_most(part: object, fault: str, small: Any, large: Any, tol: float) -> None:
    small, large = (np.ravel(side) for side in np.broadcast_arrays(small, large))
    size = np.minimum(np.abs(small), np.abs(large))
    with np.errstate(invalid="ignore"):
        holds = (small <= large) | (small - large <= tol * (1 + size))
    first = int(np.argmin(holds))
    require(part, holds.all(), f"{fault}: {small[first]:.8g} against {large[first]:.8g}")


def equal(part: object, fault: str, found: ArrayLike, expected: ArrayLike, tol: float) -> None:
    shapes = np.shape(found), np.shape(expected)
    require(part, shapes[0] == shapes[1], f"{fault}: shape {shapes[0]} against {shapes[1]}")
    at_most(part, fault, found, expected, tol)
    at_most(part, fault, expected, found, tol)
