"""Checks for plugin authors: does a part do what the solvers will assume?

Each check takes a part, tries every capability that it offers on small fixed inputs, and raises
``AssertionError`` at the first fault. They need no test framework::

    check_loss(MyLoss())
"""

from typing import Any

from sklearn.base import BaseEstimator

from kcml_framework.model.constraints import Miner
from kcml_framework.model.loss import Loss
from kcml_framework.model.reducer import Reducer
from kcml_framework.model.regularizer import Regularizer
from kcml_framework.model.solver import Solver
from kcml_framework.testing._shared import check_estimator
from kcml_framework.testing.losses import check_loss
from kcml_framework.testing.miners import check_miner
from kcml_framework.testing.reducers import check_reducer
from kcml_framework.testing.regularizers import check_regularizer
from kcml_framework.testing.solvers import check_solver

__all__ = [
    "check_loss",
    "check_miner",
    "check_part",
    "check_reducer",
    "check_regularizer",
    "check_solver",
]

_CHECKS: dict[type, Any] = {
    Loss: check_loss,
    Regularizer: check_regularizer,
    Reducer: check_reducer,
    Miner: check_miner,
    Solver: check_solver,
}


def check_part(part: BaseEstimator) -> None:
    """Run the check for this kind of part. Any other must just clone and pickle."""
    for kind, check in _CHECKS.items():
        if isinstance(part, kind):
            return check(part)
    return check_estimator(part, BaseEstimator)
