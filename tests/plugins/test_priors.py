"""A prior that must be positive definite is judged whatever the units of its features."""

import numpy as np
import pytest
from scipy.stats import special_ortho_group

from cases import blobs
from kcml_plugins.methods import ITML

X, y = blobs()
UNITS = np.array([1e-6, 1.0, 1e6, 1.0])


def rotated(eigenvalues, seed):
    Q = special_ortho_group.rvs(4, random_state=seed)
    return Q @ np.diag(eigenvalues) @ Q.T


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("units", [np.ones(4), UNITS], ids=["same units", "mixed units"])
def test_a_singular_prior_is_refused_however_it_was_rounded(units, dtype):
    for seed in range(100):
        prior = rotated([0, 1, 2, 3], seed) * np.outer(units, units)
        with pytest.raises(ValueError, match=r"positive definite.*singular.*diagonal"):
            ITML(prior=prior.astype(dtype)).fit(X, y)


@pytest.mark.parametrize(
    "prior",
    [np.diag([0, 1, 2, 3]), np.diag([-1, 1, 2, 3]), np.zeros((4, 4)), rotated([-1, 1, 2, 3], 0)],
)
def test_a_plainly_singular_or_indefinite_prior_is_refused(prior):
    with pytest.raises(ValueError, match="positive definite"):
        ITML(prior=prior).fit(X, y)


def test_the_remedy_works():
    for seed in range(5):
        prior = rotated([0, 1, 2, 3], seed)
        assert ITML(prior=prior + 1e-6 * np.diag(np.diag(prior))).fit(X, y).solution_.converged


@pytest.mark.parametrize("prior", [np.eye(4), rotated([0.5, 1, 2, 3], 0)])
def test_units_do_not_make_a_prior_singular(prior):
    settings = {"scale": "standard", "tol": 1e-8}
    plain = ITML(prior=prior, **settings).fit(X, y)
    mixed = ITML(prior=prior * np.outer(UNITS, UNITS), **settings).fit(X / UNITS, y)
    assert mixed.solution_.objective == pytest.approx(plain.solution_.objective, rel=1e-6)
