"""Reading metric-learn's arguments."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from kcml_framework.extend import (
    Matrix,
    check_choice,
    check_count,
    eigenvalues_of,
    tolerances,
    warn,
)
from kcml_framework.support.types import Seed
from kcml_framework.support.validation import check_rows
from kcml_plugins import methods
from kcml_plugins.metric_learn.exceptions import NonPSDError
from kcml_plugins.regularizers._bases import check_prior

#: The default of an argument that has a newer name.
DEPRECATED = "deprecated"
#: The gap to solve to. metric-learn's own ``tol`` measures steps, and bounds no error.
TOL = 1e-5


def is_given(value: object) -> bool:
    """Say whether an argument that has a newer name was given."""
    return not (isinstance(value, str) and value == DEPRECATED)


def renamed(old: str, given: object, new: str, value: object) -> Any:
    """Return the value of the argument ``new``, unless it was given under its ``old`` name."""
    if not is_given(given):
        return value
    warn(f"{old} is now called {new}.", FutureWarning)
    return given


def prior_of(name: str, value: Any, X: Matrix, random_state: Seed, definite: bool = True) -> Any:
    """Return ``"identity"``, or the matrix that a ``prior`` or an ``init`` stands for."""
    size = X.shape[1]
    if isinstance(value, str):
        check_choice(name, value, ("identity", "covariance", "random"))
        if value == "identity":
            return value
        if value == "random":
            from sklearn.datasets import make_spd_matrix

            return make_spd_matrix(size, random_state=check_random_state(random_state))
        M = methods.Covariance(scale=None).fit(np.unique(X, axis=0)).get_mahalanobis_matrix()
    else:
        M = check_rows(value)
        if M.shape != (size, size):
            raise ValueError(f"{name} must have shape {(size, size)}, and has {M.shape}.")
    check_prior(M, definite=False)
    if not definite and eigenvalues_of(M)[0] < -tolerances.FACTOR_ROUNDING * np.abs(M).max():
        raise NonPSDError(f"{name} must be positive semidefinite, and has a negative eigenvalue.")
    try:
        check_prior(M, definite)
    except ValueError as error:
        hint = ' The covariance of these points is singular, so use prior="identity".'
        raise NonPSDError(f"{error}{hint if isinstance(value, str) else ''}") from None
    return M


def init_of(
    init: str | ArrayLike, X: Matrix, n_components: Any, n_classes: int | None, random_state: Seed
) -> Any:
    """Return the name of a first map, or the map. ``n_classes`` is None for a numeric target."""
    check_count("n_components", n_components, optional=True)
    shape = (n_components or X.shape[1], X.shape[1])
    if not isinstance(init, str):
        L = check_rows(init)
        if L.shape != shape:
            raise ValueError(
                f"init must have n_components rows and a column for each feature, {shape}; it has "
                f"shape {L.shape}."
            )
        return L
    check_choice(
        "init", init, ("auto", "pca", "identity", "random", *(["lda"] if n_classes else []))
    )
    if init == "auto" and n_classes and shape[0] <= min(shape[1], n_classes - 1):
        return "lda"
    if init == "auto":
        return "pca" if shape[0] < min(X.shape) else "identity"
    return check_random_state(random_state).randn(*shape) if init == "random" else init
