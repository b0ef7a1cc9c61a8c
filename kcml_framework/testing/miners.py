"""Checking a miner."""

from typing import Any

import numpy as np

from kcml_framework.model.constraints import Constraints, LazyConstraints, Miner
from kcml_framework.model.lists import LazyLists, TargetLists
from kcml_framework.model.operator import ConstraintOperator
from kcml_framework.supervision.judgements import Judgements
from kcml_framework.supervision.matches import Matches
from kcml_framework.support.types import Matrix
from kcml_framework.testing._shared import N_FEATURES, check_estimator, require, sample_data


def check_miner(miner: Miner) -> None:
    """Check that a miner's constraints follow the labels, and repeat for the same seed.

    Lazy constraints must also find every violated triplet.
    """
    check_estimator(miner, Miner)
    X, y = sample_data()
    given: Any = y
    if miner.takes == "matches":
        # The first half of the rows are queries, and each matches the documents of its class.
        half = len(y) // 2
        alike = np.argwhere(y[:half, None] == y[half:])
        given = Matches(Judgements.of(alike, np.ones(len(alike))), half, len(y) - half)
    mined = miner.mine(X, given, np.random.RandomState(0))
    require(miner, all(map(np.array_equal, (X, y), sample_data())), "mine changed X or y")
    listed = _listed(miner, mined, X)
    require(miner, len(listed), "mine returned no constraints")
    require(miner, listed.indices.max() < len(X), "mine named a row that X does not have")
    pairs, coefficients = listed.terms()
    require(miner, (pairs[..., 0] != pairs[..., 1]).all(), "mine paired a row with itself")
    # A score falls with the distance of a pair that should be close.
    follows = (y[pairs[..., 0]] == y[pairs[..., 1]]) == (coefficients < 0)
    if isinstance(listed, TargetLists):
        follows = np.isclose(listed.values, y[pairs[..., 1]] - y[pairs[..., 0]])
    require(miner, follows.all(), "mine returned constraints that contradict the labels")
    again = _listed(miner, miner.mine(X, given, np.random.RandomState(0)), X)
    repeats = np.array_equal(listed.indices, again.indices)
    require(miner, repeats, "mine differs for the same seed; draw only from its `random` argument")
    if isinstance(mined, LazyConstraints):
        for M in (np.eye(N_FEATURES), np.diag(np.arange(N_FEATURES, dtype=float))):
            violated = listed.indices[ConstraintOperator(X, listed).scores(M, None) < 1.0]
            found = mined.find(X, M, 1.0, len(X) ** 3, 0).indices
            missed = set(map(tuple, violated.tolist())) - set(map(tuple, found.tolist()))
            require(miner, not missed, f"find missed {len(missed)} violated triplets")


def _listed(miner: Miner, mined: object, X: Matrix) -> Constraints:
    if isinstance(mined, LazyConstraints):
        return mined.find(X, np.eye(N_FEATURES), np.inf, len(X) ** 3, 0)
    if isinstance(mined, LazyLists):
        return mined.near(X, 0)
    if not isinstance(mined, Constraints):
        raise AssertionError(f"{miner!r}: mine returned {type(mined).__name__}, not constraints.")
    return mined
