"""What a message advises can be done."""

import re

import pytest
from sklearn.datasets import load_iris

from cases import reference_triplets, search, small_wine
from kcml_framework import LinearDiscriminant, UnboundedError
from kcml_plugins.methods import LFDA, SDML, SearchAdapter


@pytest.mark.parametrize("unit", [1e-3, 1.0, 1e3, 1e8])
def test_sdml_has_a_minimum_wherever_it_says_so(unit):
    X, y = load_iris(return_X_y=True)
    expected = SDML(scale=None).fit(X, y).solution_.objective
    assert SDML(scale=None).fit(unit * X, y).solution_.objective == pytest.approx(expected, 1e-3)
    with pytest.raises(UnboundedError) as caught:
        SDML(scale=None, relative=False, C=1 / unit**2).fit(unit * X, y)
    for advised in re.search(r"below (\S+) has one; try `C=(\S+)`\.$", str(caught.value)).groups():
        assert (
            SDML(scale=None, relative=False, C=float(advised)).fit(unit * X, y).solution_.converged
        )


@pytest.mark.parametrize("learner", [SearchAdapter(), LFDA(), LinearDiscriminant()], ids=repr)
def test_a_learner_that_takes_no_constraints_names_the_call_that_works(learner):
    X, y = small_wine()
    with pytest.raises(ValueError, match="not from pairs or triplets") as caught:
        learner.fit_constraints(X, reference_triplets())
    call = re.search(r"Use (\w+\(.*?\))", str(caught.value))[1]
    given = dict(zip(("queries", "documents"), search(30), strict=True), X=X, y=y)
    assert eval(f"learner.{call}", given | {"learner": learner}).metric_
