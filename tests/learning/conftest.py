import numpy as np
import pytest
from sklearn.base import clone

from cases import METHODS, RECIPES

# Each solver, on a method of doublets and on one of triplets that it can take.
SOLVED = {
    "dual_cd": ("doublet_svm", "frobmetric"),
    "factored": ("pcml", "frobmetric"),
    "lbfgs": ("doublet_svm", "triplet_svm"),
    "interior_point": ("pcml", "triplet_svm"),
    "cvxpy": ("pcml", "triplet_svm"),
    "libsvm": ("doublet_svm", "triplet_svm"),
}
LEARNERS = {name: method() for name, method in METHODS.items()} | {
    f"{name}-{solver}": METHODS[name](solver=solver)
    for solver, names in SOLVED.items()
    for name in names
}


@pytest.fixture(params=METHODS)
def method(request):
    """Each registered method's class."""
    return METHODS[request.param]


@pytest.fixture(params=RECIPES)
def recipe(request):
    """The class of each method that is an instance of the model."""
    return RECIPES[request.param]


@pytest.fixture(params=LEARNERS)
def learner(request):
    """Each method with its defaults, and then each solver."""
    return clone(LEARNERS[request.param])


@pytest.fixture(params=[name for name in LEARNERS if name.split("-")[0] in RECIPES])
def solving_learner(request):
    """Each instance of the model with its defaults, and then each solver."""
    return clone(LEARNERS[request.param])


@pytest.fixture(scope="session")
def assert_near():
    """Compare two arrays relative to the largest entry, which must not be zero."""

    def check(actual, expected, tolerance=1e-9):
        size = np.abs(expected).max()
        assert size > 0
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * size)

    return check
