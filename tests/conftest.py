"""Fixtures for every method, and the rule for which cases of a cross-product `make test` runs."""

import gc
from collections import defaultdict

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

#: One method of each kind: each other one shares its base class, miner and solver with one of
#: these.
REPRESENTATIVES = (
    *("triplet_svm", "doublet_svm", "lmnn", "itml", "scml", "nca"),
    *(
        "lfda",
        "rca",
        "kernel_classifier",
        "multi_task",
        "triplet_svm-libsvm",
        "pcml-interior_point",
    ),
)
# A smaller cross-product is run whole.
MOST_CASES = 8


def thinned(names):
    slow = pytest.mark.exhaustive
    return [pytest.param(name, marks=() if name in REPRESENTATIVES else slow) for name in names]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of a large cross-product, mark all as exhaustive but a few cases that have every value.

    Of a test marked ``sampled``, whose cases are slow and much alike, keep every fourth.
    """
    products = defaultdict(list)
    for item in items:
        whole = item.path.parent.name in ("released", "extras")
        thin = item.get_closest_marker("sampled") or not whole
        if thin and hasattr(item, "callspec") and not item.get_closest_marker("exhaustive"):
            products[item.function].append(item)
    for cases in products.values():
        if cases[0].get_closest_marker("sampled"):
            for case in set(cases) - set(cases[::4]):
                case.add_marker("exhaustive")
            continue
        # An argument's values differ if their parts of the test's ID do.
        left = {case: set(enumerate(case.callspec._idlist)) for case in cases}
        unseen = set().union(*left.values())
        while unseen and len(cases) > MOST_CASES:
            unseen -= left.pop(max(left, key=lambda case: len(left[case] & unseen)))
        for case in () if unseen else left:
            case.add_marker("exhaustive")


@pytest.fixture(params=["plain", "compiled"])
def either_size(request, monkeypatch):
    """Run a test twice: as it is, and with the compiled loops that its small data would not get."""
    if request.param == "compiled":
        monkeypatch.setattr("kcml_framework.compute.small.MOST_ENTRIES", 0)
        monkeypatch.setattr("kcml_plugins.solvers.dual_cd._FEW_CONSTRAINTS", 0)


def pytest_collection_finish():
    """Spare the garbage collector from going through the thousands of cases again and again."""
    gc.freeze()


@pytest.fixture(params=thinned(METHODS))
def method(request):
    """Each registered method's class."""
    return METHODS[request.param]


@pytest.fixture(params=thinned(RECIPES))
def recipe(request):
    """The class of each method that is an instance of the model."""
    return RECIPES[request.param]


@pytest.fixture(params=thinned(LEARNERS))
def learner(request):
    """Each method with its defaults, and then each solver."""
    return clone(LEARNERS[request.param])


@pytest.fixture(params=thinned([name for name in LEARNERS if name.split("-")[0] in RECIPES]))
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
